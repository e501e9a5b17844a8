"""A key's rows in order, each with the stats that explain its place."""

from typing import Any

import duckdb
import numpy as np

from coec_spark.errors import ConfigError
from coec_spark.evaluation.reorder import cautiously
from coec_spark.report.published import FeatureTable, quoted, records, text


def ranked_rows(
    table: FeatureTable, where: str | None, candidates: list[str], top: int, cautious: bool
) -> list[dict[str, Any]]:
    """`candidates` are values of the key's last column; all of them come back."""
    if cautious and not candidates:
        raise ConfigError("--cautious: give --candidates, in the order that your ranker has them")
    if cautious and not (
        table.by == table.stats.get("score") and {"low", "high"} <= {*table.stats}
    ):
        raise ConfigError(
            "--cautious: it orders by score, and needs low and high or actual in features.stats"
        )
    try:
        rows = table.rows.filter(where) if where else table.rows
    except duckdb.Error as error:
        raise ConfigError(f"--where: {str(error).splitlines()[0]}") from None
    order = next((stat for stat, name in table.stats.items() if name == table.by), table.by)
    stats = table.select_stats(**{order: table.by})
    keys = list(map(quoted, table.columns))
    if not candidates:
        best = rows.order(f"{table.by} desc nulls last, {', '.join(keys)}").limit(top)
        return records(best.project(", ".join([*keys, stats])))

    wanted = list(dict.fromkeys(candidates))
    *fixed, last = table.columns
    found = _rows_for(rows, table.columns, {last: wanted}, stats)
    if len({tuple(row[column] for column in fixed) for row in found}) > 1:
        raise ConfigError(f"--candidates: choose one {' and '.join(fixed)} with --where")
    shared = {column: found[0][column] if found else None for column in table.columns}
    explained = {str(row[last]): row for row in found}
    for columns, fallback in table.fallbacks:
        if set(columns) <= set(table.columns):
            chosen = _chosen_by(fallback, [n for n in columns if n != last], shared, where)
            for row in _rows_for(chosen, columns, {last: wanted} if last in columns else {}, stats):
                for value in [str(row[last])] if last in columns else wanted:
                    explained.setdefault(value, shared | {last: value} | row)
    unseen = shared | records(table.unseen(stats))[0]
    ranked = [explained.get(value, unseen | {last: value}) for value in wanted]
    if cautious:
        return in_cautious_order(ranked)
    return sorted(ranked, key=lambda row: -(row[order] or 0))


def in_cautious_order(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of one page, in the ranker's order."""
    values = (np.array([row[stat] for row in rows], float) for stat in ("score", "low", "high"))
    return [rows[index] for index in cautiously(np.zeros(len(rows), np.int64), *values)]


def _rows_for(
    rows: duckdb.DuckDBPyRelation, columns: list[str], values: dict[str, list[str]], stats: str
) -> list[dict[str, Any]]:
    for column, listed in values.items():
        rows = rows.filter(f"cast({quoted(column)} as varchar) in ({', '.join(map(text, listed))})")
    return records(rows.project(", ".join([*map(quoted, columns), stats])))


def _chosen_by(
    fallback: duckdb.DuckDBPyRelation, columns: list[str], found: dict[str, Any], where: str | None
) -> duckdb.DuckDBPyRelation:
    """Its rows with one value of some columns: that of the key's rows, else that of `where`."""
    if all(found[column] is not None for column in columns):
        for column in columns:
            fallback = fallback.filter(
                duckdb.SQLExpression(quoted(column)) == duckdb.ConstantExpression(found[column])
            )
        return fallback
    try:
        chosen = fallback.filter(where or "true")
    except duckdb.BinderException:  # it names a column that the ancestor lacks
        return fallback.limit(0)
    is_one = chosen.project(", ".join(map(quoted, columns))).distinct().shape[0] == 1
    return chosen if is_one else fallback.limit(0)
