"""What the curve expects of each impression, for those who weight their training rows."""

import math

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.counts import Floats, share
from coec_spark.curve.model import Model
from coec_spark.errors import raise_faults
from coec_spark.facts.clean import Logs, clean
from coec_spark.facts.rows import Rows
from coec_spark.facts.tally import Tally
from coec_spark.features.value import value
from coec_spark.pipeline.whole_log import facts_and_users


def propensities(logs: Logs, config: Config, model: Model) -> DataFrame:
    """Every usable impression, whatever its day, with the columns that it came with."""
    model.refuse_other_config(config)
    config = config.replace(quality={"skip_days": [], "max_per_user": math.inf})
    now = config.clock.now()
    cleaned = clean(logs, config, None, str(now), take_more=_take_given)
    facts, _ = facts_and_users(cleaned, config)
    tally = Tally.of("impressions", cleaned.impressions, facts.ledger.rows_by_reason(None, now + 1))
    tally.refuse_bad_rows(config.quality.max_rejected)

    added = {f"{name}_expected": c.expected(name) for name in config.actions}
    added |= {f"{name}_propensity": f"_propensity_{name}" for name in config.actions}
    given = facts.rows.select(f"{c.GIVEN}.*").columns
    raise_faults(
        [
            f"impressions: the column {name!r} would be added twice"
            for name in given
            if name.casefold() in map(str.casefold, added)
        ]
    )
    valued = value(facts.rows.where(f"{c.SHOWN} > 0"), facts.cells, [model], config)
    by_cell = pd.DataFrame(
        {c.CELL: facts.cells.index}
        | {f"_propensity_{n}": _against_the_best(facts.cells, model, n) for n in config.actions}
    )
    schema = ", ".join(f"{name} {'bigint' if name == c.CELL else 'double'}" for name in by_cell)
    table = logs.spark.createDataFrame(by_cell, schema).hint("broadcast")
    named = (f"{column} as {name}" for name, column in added.items())
    return valued.join(table, c.CELL).selectExpr(f"{c.GIVEN}.*", *named)


def _take_given(rows: Rows) -> None:
    rows.outputs[c.GIVEN] = f"struct({', '.join(map(sql.name, rows.columns))})"


def _against_the_best(cells: pd.DataFrame, model: Model, action: str) -> Floats:
    """Each cell's rate over that of the best position in its context."""
    known = model.cells.loc[model.cells["action"] == action, list(cells.columns)]
    contexts = list(cells.columns.drop(c.POSITION))
    # A context that the model never saw has no positions of its own, so it tries the most seen.
    best = max(model.prominence, key=lambda position: model.prominence[position])
    rivals = pd.concat([cells, known, cells.assign(**{c.POSITION: best})], ignore_index=True)
    rates = pd.Series(model.rates(rivals, action))
    highest = rates.groupby([rivals[name] for name in contexts] or [rates * 0]).transform("max")
    return share(np.asarray(rates, np.float64), np.asarray(highest, np.float64))[: len(cells)]
