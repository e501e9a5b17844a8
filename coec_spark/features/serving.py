"""Gives rows a key's features: its own row's, else those of its nearest ancestor's fallback."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.facts.keys import list_columns
from coec_spark.features.evidence import ModelNumber, evidence_columns
from coec_spark.features.fallback import evidence_of_unseen
from coec_spark.features.score import publishable
from coec_spark.frames import aggregate, broadcast_if_small, null_safe_join

SEEN, ROW_COUNT = "_seen", "_row_count"
_ASKED = "_asked"
_JOINS_IN_A_PLAN = 12  # a plan's depth is limited


def first_found(
    asked: DataFrame,
    tables: Mapping[str, DataFrame],
    defaults: Mapping[str, str],
    config: Config,
    by: Sequence[str] = (),
) -> DataFrame:
    """`asked` with the columns of `defaults`, from the first of the tables that has its row.

    Each table is named after the key whose columns it has. SEEN says that the first one did.
    """
    joined = asked
    for index, (key, table) in enumerate(tables.items()):
        shared = [*c.keys(config.keys[key].columns), *by]
        renamed = (f"{name} as _{index}_{name}" for name in defaults)
        found = table.selectExpr(*shared, f"true as _found_{index}", *renamed)
        joined = joined.join(found, shared, "left")

    def first(name: str) -> str:
        cases = ((f"_found_{index}", f"_{index}_{name}") for index in range(len(tables)))
        return f"{sql.case(cases, defaults[name])} as {name}"

    seen = f"_found_0 is not null as {SEEN}"
    return joined.selectExpr(*asked.columns, seen, *map(first, defaults))


def with_evidence(
    asked: DataFrame,
    by_key: Mapping[str, DataFrame],
    config: Config,
    key: str,
    from_model: ModelNumber,
    by: Sequence[str] = (),
) -> DataFrame:
    """`asked` with SEEN and the EVIDENCE that serves it, from that of the key and its ancestors."""
    tables = {key: publishable(by_key[key], config, key)}
    for ancestor in config.ancestors(key):
        rows = publishable(by_key[ancestor], config, ancestor)
        tables[ancestor] = evidence_of_unseen(rows, config, key, ancestor, from_model, by)
    zeros = dict.fromkeys(evidence_columns(config, key), "0e0")
    return first_found(asked, tables, zeros, config, by)


def with_features(
    rows: DataFrame,
    config: Config,
    features_of: Callable[[str, DataFrame], DataFrame],
    by: Sequence[str] = (),
    keys: Sequence[str] = (),
    names: Sequence[str] = (),
) -> tuple[DataFrame, dict[str, int]]:
    """The rows with the columns of `served_columns`, and how many of them found each key.

    `features_of` gets a key, and the distinct values of `by` and of the columns of that key and
    its ancestors. It adds SEEN and the features, and materializes them. A list gets the mean over
    its elements. `keys` and `names` choose other than all the keys and features.
    """
    names = names or c.features(config)
    found = {
        key: _Found.of(rows, config, key, features_of, by, names) for key in keys or config.keys
    }
    joined = rows
    # The largest tables come first: their joins shuffle the rows, which each join makes wider.
    for done, each in enumerate(sorted(found.values(), key=lambda each: -each.size)):
        if done and not done % _JOINS_IN_A_PLAN:
            joined = materialize(joined)
        table = broadcast_if_small(each.table, each.size)
        joined = null_safe_join(joined, table, each.columns, "left")
    return joined, {key: each.matched for key, each in found.items()}


@dataclass(frozen=True)
class _Found:
    """One key's features for the distinct values of some rows."""

    columns: list[str]  # those that the rows and the table share
    table: DataFrame
    size: int  # the table's rows, or more where a list has several elements
    matched: int  # the rows whose key was seen

    @classmethod
    def of(
        cls,
        rows: DataFrame,
        config: Config,
        key: str,
        features_of: Callable[[str, DataFrame], DataFrame],
        by: Sequence[str],
        names: Sequence[str],
    ) -> Self:
        columns = [*c.keys(config.columns_of_line(key)), *by]
        as_asked = [_ASKED + column for column in columns]
        asked = aggregate(rows, columns, [f"count(*) as {ROW_COUNT}"])
        asked = asked.selectExpr("*", *(f"{column} as {_ASKED}{column}" for column in columns))
        for column in (lists := list_columns(rows, config.keys[key].columns)):
            elements = F.explode_outer(F.array_distinct(F.array_compact(column)))
            asked = asked.withColumn(column, elements)
        found = features_of(key, materialize(asked))
        seen = found.where(SEEN).select(*as_asked, ROW_COUNT)
        if lists:
            means = (f"avg({name}) as {key}_{name}" for name in names)
            table, seen = aggregate(found, as_asked, means), seen.distinct()
        else:
            table = found.selectExpr(*as_asked, *(f"{n} as {key}_{n}" for n in names))
        matched = seen.selectExpr(f"sum({ROW_COUNT})").collect()[0][0] or 0
        table = table.withColumnsRenamed(dict(zip(as_asked, columns, strict=True)))
        return cls(columns, table, found.count(), matched)


def served_columns(config: Config) -> list[str]:
    return [f"{key}_{name}" for key, name in product(config.keys, c.features(config))]
