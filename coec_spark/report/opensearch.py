"""Judgment lists and bulk updates for OpenSearch, in parts that it accepts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from coec_spark.report.published import FeatureTable, quoted, run_sql, streamed

MAX_NESTED = 10_000  # index.mapping.nested_objects.limit: a list's queries and ratings
MAX_BYTES = 100_000_000  # within http.max_content_length
_GRADES = (1, 1.5, 2)  # the least value of grades 1 to 3, over its query's mean
_SMALLEST_FEATURE = 1e-9  # a rank feature must be above 0
# A partial document would be merged into the old one, and keep queries that have expired.
_REPLACE_FIELDS = "ctx._source.putAll(params)"

Part = tuple[str, int]  # a request's body, and the rows that it holds


def judgments(table: FeatureTable) -> Iterator[Part]:
    """Precision counts any rating above 0, so what is below its query's mean gets 0."""
    query, document = map(quoted, table.columns)
    value, shown = f"coalesce({table.by}, 1)", table.stats["impressions"]
    mean = f"sum({value} * {shown}) over of_query / nullif(sum({shown}) over of_query, 0)"
    mean = f"coalesce({mean}, 1) * (1 - 1e-9)"  # so that a query's only document reaches it
    grade = " + ".join(f"({value} > 0 and {value} >= {least} * {mean})::int" for least in _GRADES)
    graded = run_sql(
        table.rows,
        f"""select {query}::varchar, {document}::varchar, {grade} from rows
            window of_query as (partition by {query})
            qualify row_number() over (of_query order by {shown} desc, {document}) < {MAX_NESTED}
            order by all""",
    )

    def queries() -> Iterator[tuple[Any, int, int]]:
        for text, rows in groupby(streamed(graded), lambda row: row[0]):
            ratings = [{"docId": document, "rating": f"{grade}.0"} for _, document, grade in rows]
            yield {"query": text, "ratings": ratings}, len(ratings), 1 + len(ratings)

    for number, (rated, rows) in enumerate(_packed(queries(), MAX_NESTED), 1):
        name = f"{table.by} {table.as_of}" + f", part {number}" * (number > 1)
        body = {"name": name, "type": "IMPORT_JUDGMENT", "judgmentRatings": rated}
        yield json.dumps(body) + "\n", rows


def bulk(table: FeatureTable, features: Sequence[str], index: str | None) -> Iterator[Part]:
    """One update for each document. With a query, each field maps queries to values."""
    *query, document = (f"{quoted(name)}::varchar" for name in table.columns)
    values = (f"greatest(coalesce({name}, 1), {_SMALLEST_FEATURE})" for name in features)
    ordered = table.rows.project(", ".join([document, *query, *values])).order("all")

    def updates() -> Iterator[tuple[str, int, int]]:
        for identifier, group in groupby(streamed(ordered), lambda row: row[0]):
            rows, target = list(group), {"_id": identifier} | ({"_index": index} if index else {})
            change: dict[str, Any] = {"doc": dict(zip(features, rows[0][1:], strict=False))}
            if query:
                fields = {
                    f"{table.key}_{name}": {_feature_name(row[1]): row[at] for row in rows}
                    for at, name in enumerate(features, 2)
                }
                change = {"script": {"source": _REPLACE_FIELDS, "params": fields}}
            lines = f"{json.dumps({'update': target})}\n{json.dumps(change)}\n"
            yield lines, len(rows), len(lines)

    return (("".join(lines), rows) for lines, rows in _packed(updates(), MAX_BYTES))


def _feature_name(query: str) -> str:
    """A name in `rank_features` holds no dot, and is not blank."""
    escaped = query.replace("%", "%25").replace(".", "%2E")
    return escaped if escaped.strip() else f"%{escaped}"


def _packed(pieces: Iterable[tuple[Any, int, int]], limit: int) -> Iterator[tuple[list[Any], int]]:
    """From pieces with their rows and sizes: at least one part, with its rows."""
    part, rows, size = list[Any](), 0, 0
    for piece, its_rows, its_size in pieces:
        if part and size + its_size > limit:
            yield part, rows
            part, rows, size = [], 0, 0
        part.append(piece)
        rows, size = rows + its_rows, size + its_size
    yield part, rows
