"""Gives each fact what the curve expects of it."""

from collections.abc import Sequence

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.spark import from_pandas

PLACED = "_placed"  # impressions times the prominence of their position
_LOOKUP = "_lookup"


def epoch(models: Sequence[Model], day: str) -> str:
    """SQL for the index of the newest model not later than the day, else of the first."""
    later = [(f"{day} >= {model.day}", str(index)) for index, model in enumerate(models)]
    return sql.case(reversed(later[1:]), "0")


def in_force(models: Sequence[Model], since: int | None) -> Sequence[Model]:
    """The models that value some day from `since` on."""
    superseded = sum(since is not None and model.day <= since for model in models[1:])
    return models[superseded:]


def value(
    facts: DataFrame, cells: pd.DataFrame, models: Sequence[Model], config: Config
) -> DataFrame:
    """Adds PLACED and each action's expectation, as if all its events had arrived.

    `cells` lists every cell of the facts, so back-off is settled here and one join serves.
    """
    tables = [
        pd.DataFrame(
            {_LOOKUP: cells.index.to_numpy() ^ index, PLACED: model.prominences(cells)}
            | {c.expected(action): model.rates(cells, action) for action in config.actions}
        )
        for index, model in enumerate(models)
    ]
    rates = pd.concat(tables, ignore_index=True)
    schema = ", ".join(f"{n} {'bigint' if n == _LOOKUP else 'double'}" for n in rates.columns)
    table = from_pandas(facts.sparkSession, rates, schema).hint("broadcast")
    joined = facts.join(
        table, F.expr(f"({c.CELL} ^ cast({epoch(models, c.DAY)} as bigint)) = {_LOOKUP}")
    )
    totals = {PLACED: f"{PLACED} * {c.SHOWN}"}
    for name, action in config.actions.items():
        logged = f"{c.unpredicted(name)} + {c.predicted(name)}"
        totals[c.expected(name)] = f"{c.expected(name)} * {logged if action.expected else c.SHOWN}"
    return joined.selectExpr(*facts.columns, *(f"{v} as {name}" for name, v in totals.items()))


def ripe(shares: list[float], age: str) -> str:
    """SQL for the share of an action's events that have arrived by an age."""
    if not shares:
        return "1e0"
    listed = ", ".join(map(sql.real, [*shares, 1.0]))
    return f"element_at(array({listed}), least(greatest({age}, 0), {len(shares)}) + 1)"
