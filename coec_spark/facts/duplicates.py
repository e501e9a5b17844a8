"""Rows with the same id are one row: the first to be known, and then the earliest."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.engine.materialize import materialize
from coec_spark.facts import reasons
from coec_spark.facts.repeats import Repeats


def mark_duplicates(rows: DataFrame) -> DataFrame:
    ids = [column for column in rows.columns if column.startswith(c.ID)]
    if not ids:
        return rows
    eligible = f"{c.REASON} is null and {sql.all_present(ids)}"
    repeats = Repeats.of(f"if({eligible}, {sql.hash_as_text(ids)}, null)", rows)
    if not repeats.count:
        return rows.drop(*ids)
    actions = [f"{column} desc" for column in rows.columns if column.startswith(c.actual(""))]
    content = sql.hash_as_text(
        column for column in rows.columns if column not in (c.ROW, c.GIVEN, c.PARTITION)
    )
    first = (name for name in (c.KNOWN, c.ARRIVAL, c.TIME, c.POSITION) if name in rows.columns)
    order = [*first, *actions, content]
    rank = f"row_number() {sql.running_window(ids, ', '.join(order))}"
    reason = F.expr(f"if({rank} > 1, '{reasons.DUPLICATE}', null)")
    marked = materialize(repeats.among(rows).withColumn(c.REASON, reason))
    return repeats.all_but(rows).unionByName(marked).drop(*ids)
