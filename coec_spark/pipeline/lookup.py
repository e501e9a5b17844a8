"""Gives rows the features of a snapshot, as a server would."""

from collections.abc import Callable

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.facts.clean import Logs
from coec_spark.facts.labelled import read_labelled
from coec_spark.features.serving import first_found, served_columns, with_features
from coec_spark.pipeline.snapshot import Snapshot


def lookup(
    rows: DataFrame, snapshot: Snapshot, config: Config, open_logs: Callable[[], Logs]
) -> DataFrame:
    """The logs are opened only if the rows need a lookup for their keys."""
    labelled = read_labelled(open_logs, config, rows, None, "0h")
    types = {c.key(n): kind for table in snapshot.features.values() for n, kind in table.dtypes}

    def features_of(key: str, asked: DataFrame) -> DataFrame:
        return materialize(_served(asked, snapshot, config, key))

    joined, _ = with_features(labelled.typed_like(types), config, features_of)
    return joined.selectExpr(*labelled.given, *served_columns(config))


def _served(asked: DataFrame, snapshot: Snapshot, config: Config, key: str) -> DataFrame:
    """`asked` has the columns of the key and of its ancestors. It gains SEEN and the features."""
    tables = {key: snapshot.features[key]} | {
        ancestor: snapshot.fallback[name]
        for name, ancestor in config.fallbacks(key).items()
        if name in snapshot.fallback
    }
    for owner, table in tables.items():
        keys = (f"{sql.name(label)} as {c.key(label)}" for label in config.keys[owner].columns)
        tables[owner] = table.selectExpr(*keys, *c.features(config))
    values = snapshot.defaults.set_index(["key", "feature"])["value"]
    defaults = {name: sql.real(values[key, name]) for name in c.features(config)}
    return first_found(asked, tables, defaults, config)
