"""The newest complete snapshot, opened with DuckDB."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, get_args

import duckdb
import pyarrow.dataset

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import Stat
from coec_spark.curve import interval
from coec_spark.curve.model import Model, Prior
from coec_spark.errors import ConfigError, suggest
from coec_spark.store import snapshots as s
from coec_spark.store.snapshots import Snapshots, snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    """A DuckDB literal."""
    return "'" + value.replace("'", "''") + "'"


def run_sql(rows: Any, statement: str) -> Any:
    """The statement knows the relation as `rows`."""
    return rows.query("rows", statement)


def records(relation: duckdb.DuckDBPyRelation) -> list[dict[str, Any]]:
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def streamed(relation: duckdb.DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in pyarrow.RecordBatchReader.from_stream(relation):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


@dataclass(frozen=True)
class FeatureTable:
    """One key's features, seen through one action and half-life."""

    key: str
    columns: list[str]
    as_of: date
    rows: duckdb.DuckDBPyRelation
    fallbacks: list[tuple[list[str], duckdb.DuckDBPyRelation]]  # each with its key columns
    defaults: dict[str, float]
    stats: dict[str, str]  # SQL for impressions, and for each stat that is stored or can be derived
    by: str  # the feature to order by

    def unseen(self, values: str) -> Any:
        """One row: SQL `values`, on the defaults of a key that has no evidence."""
        defaults = (f"{sql.real(value)} as {name}" for name, value in self.defaults.items())
        return run_sql(self.rows, f"select {values} from (select {', '.join(defaults)})")

    def select_stats(self, **more: str) -> str:
        """SQL that selects the stats under their short names, and any `more` that they lack."""
        lacking = {name: value for name, value in more.items() if name not in self.stats}
        return ", ".join(f"{value} as {name}" for name, value in (self.stats | lacking).items())


class Published:
    def __init__(self, config: Config, spark: "SparkSession | None" = None) -> None:
        """A session only lends its settings and its client for the file store."""
        self.config, self.store = config, Snapshots(config.output.path, spark)
        self.as_of = self.store.newest(s.DEFAULTS)  # it is put in place after the feature tables
        self.model = Model.from_json(
            self.store.read_json(snapshot(s.DEFAULTS, self.as_of), s.MODEL_FILE)
        )
        self._database = duckdb.connect()

    def summary(self) -> Any:
        folder = snapshot(s.SUMMARY, self.store.newest(s.SUMMARY, self.as_of))
        return self.store.read_json(folder, s.SUMMARY_FILE)

    def evaluation(self) -> Any:
        """What the last `coec evaluate` found, or None."""
        exists = self.store.exists(s.EVALUATION_FILE)
        return self.store.read_json(s.EVALUATION_FILE) if exists else None

    def table(
        self,
        key: str,
        action: str | None = None,
        half_life: str | None = None,
        by: str | None = None,
    ) -> FeatureTable:
        config = self.config
        key = _chosen("--key", key, list(config.keys))
        action = _chosen("--action", action, list(config.actions))
        half_life = _chosen("--half-life", half_life, config.half_lives[::-1])
        as_of = self.store.newest(s.features(key), self.as_of)
        rows, columns = self._open(s.features(key), as_of), config.keys[key].columns
        names = {stat: c.feature(action, stat, half_life) for stat in get_args(Stat)}
        names = {"impressions": c.impressions(half_life), **names}
        if not {names["impressions"], *columns} <= set(rows.columns):
            raise ConfigError(
                f"the {key} table of {as_of} was built with another config; run again"
            )
        stats = {stat: name for stat, name in names.items() if name in rows.columns}
        if {"score", "actual"} <= stats.keys():
            shape = _shape(
                self.model, self.model.prior(config, key, action, half_life), action, stats
            )
            stats.setdefault("low", interval.low(names["score"], shape))
            stats.setdefault("high", interval.high(names["score"], shape))
        stored = {stat: name for stat, name in names.items() if name in rows.columns}
        stored |= {name: name for name in rows.columns if name not in columns}
        usual = [stat for stat in ("score", "coec") if stat in stored]
        by = stored[_chosen("--by", by, usual + list(stored))]
        rows_of_defaults = records(self._open(s.DEFAULTS, self.as_of))
        defaults = {row["feature"]: row["value"] for row in rows_of_defaults if row["key"] == key}
        fallbacks = [
            (config.keys[ancestor].columns, self._open(s.fallback(name), as_of))
            for name, ancestor in config.fallbacks(key).items()
            if self.store.is_complete(s.fallback(name), as_of)
        ]
        return FeatureTable(key, columns, as_of, rows, fallbacks, defaults, stats, by)

    def _open(self, table: str, as_of: date) -> duckdb.DuckDBPyRelation:
        folder = self.store.path(snapshot(table, as_of))
        return self._database.from_arrow(
            pyarrow.dataset.dataset(folder, filesystem=self.store.files)
        )


def _shape(model: Model, prior: Prior, action: str, stats: dict[str, str]) -> str:
    """SQL for the posterior's shape, as far as the published sums tell it."""
    actual, expected = stats["actual"], stats.get("expected", stats["actual"])
    noise = (
        f"{sql.real(model.occurrence(action) / prior.scale)} + {sql.real(model.doubt)} * {expected}"
    )
    counts, widening = f"{actual} / ({noise})", sql.real(model.confounding)
    if action in model.orders:  # a large sum may be many orders or a few costly ones: take fewer
        counts = f"least({actual}, {expected}) / ({noise})"
        spread, within = (
            sql.real(prior.size.between + prior.size.unknown),
            sql.real(prior.size.within),
        )
        orders = f"greatest({counts}, sign({actual}))"
        widening += f" + (exp({spread} * {within} / ({orders} * {spread} + {within})) - 1)"
    return interval.widened(f"{sql.real(prior.shape)} + {counts}", widening)


def _chosen(option: str, given: str | None, known: list[str]) -> str:
    if given is not None and given not in known:
        raise ConfigError(f"{option}: there is no {given!r}; {suggest(given, known)}")
    return given or known[0]
