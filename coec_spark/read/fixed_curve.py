"""A curve that the user brings, read like any log."""

import pandas as pd
from pyspark.sql import SparkSession

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.config.sections import Source
from coec_spark.engine.settings import READING, overridden
from coec_spark.errors import ConfigError, raise_faults
from coec_spark.facts.cells import MAX_CELLS, normalize
from coec_spark.facts.rows import Rows
from coec_spark.read.sources import read_source


def read_fixed_curve(spark: SparkSession, config: Config) -> pd.DataFrame:
    """Position, the context columns, `action` and `rate`."""
    with overridden(spark, READING):
        return _read(spark, config)


def _read(spark: SparkSession, config: Config) -> pd.DataFrame:
    source, faults = Source(path=[str(config.curve.path)]), list[str]()
    names = {name.casefold() for name in ("position", "action", "rate", *config.context)}
    rows = Rows("curve.path", source, read_source(spark, "curve", source, names), faults)
    cell = [c.POSITION, *c.contexts(config)]
    rows.take_where()
    rows.take_number("curve.path", "position", c.POSITION)
    rows.take_number("curve.path", "rate", "rate")
    rows.take_text("curve.path", [*config.context, "action"], [*cell[1:], "action"])
    rows.reject(f"{c.POSITION} is null or rate is null", "no position or no rate")
    rows.reject(rows.is_fraction("position", c.POSITION), "position is not a whole number")
    raise_faults(faults)
    limit = MAX_CELLS * len(config.actions)
    curve = rows.finish().limit(limit + 1).toPandas()
    if len(curve) > limit:
        raise ConfigError(f"curve.path: a curve has at most {MAX_CELLS:,} cells")
    for column in [*cell[1:], "action"]:
        curve[column] = normalize(curve[column])
    # Other configs' actions are passed over, but a damaged name would lose its rate unseen.
    is_name = curve["action"].fillna("").map(str.isidentifier).astype(bool)
    curve.loc[~is_name & curve[c.REASON].isna(), c.REASON] = "the action is missing, or is no name"
    curve["action"] = curve["action"].map({name.lower(): name for name in config.actions})
    curve.loc[curve.duplicated([*cell, "action"]) & curve["action"].notna(), c.REASON] = (
        "a second rate for one cell"
    )
    bad = curve[curve[c.REASON].notna()].head(10)
    faults += [
        f"curve.path: {why}: data row {index + 1} of {config.curve.path}"
        for index, why in zip(bad.index, bad[c.REASON], strict=True)
    ]
    faults += [
        f"curve.path: no rate for the action {name!r}"
        for name, action in config.actions.items()
        if name not in set(curve["action"]) and not action.expected
    ]
    raise_faults(faults)
    return curve.dropna(subset="action")[[*cell, "action", "rate"]].astype({c.POSITION: "int64"})
