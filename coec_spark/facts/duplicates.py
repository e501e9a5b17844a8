"""Rows with the same id are one row: the first to be known, and then the earliest."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.engine.materialize import materialize
from coec_spark.facts import reasons
from coec_spark.frames import broadcast_if_small


def mark_duplicates(rows: DataFrame) -> DataFrame:
    """Only hashes of ids are shuffled for every row; whole rows only where a hash repeats."""
    ids = [column for column in rows.columns if column.startswith(c.ID)]
    if not ids:
        return rows
    eligible = f"{c.REASON} is null and {sql.all_present(ids)}"
    hashed = rows.withColumn(c.ID, F.expr(f"if({eligible}, {sql.hash_as_text(ids)}, null)"))
    # Ids hardly repeat, so counting before the shuffle would only cost.
    hashes = hashed.select(c.ID).where(f"{c.ID} is not null").repartition(c.ID)
    repeated = materialize(hashes.groupBy(c.ID).count().where("count > 1").select(c.ID))
    if not (count := repeated.count()):
        return rows.drop(*ids)
    candidates = hashed.join(broadcast_if_small(repeated, count), c.ID, "left_semi")
    actions = [f"{column} desc" for column in rows.columns if column.startswith(c.actual(""))]
    content = sql.hash_as_text(
        column for column in rows.columns if column not in (c.ROW, c.GIVEN, c.PARTITION)
    )
    first = (name for name in (c.KNOWN, c.ARRIVAL, c.TIME, c.POSITION) if name in rows.columns)
    order = [*first, *actions, content]
    rank = f"row_number() {sql.running_window(ids, ', '.join(order))}"
    marked = candidates.withColumn(c.REASON, F.expr(f"if({rank} > 1, '{reasons.DUPLICATE}', null)"))
    others = hashed.join(broadcast_if_small(repeated, count), c.ID, "left_anti")
    return others.unionByName(materialize(marked)).drop(c.ID, *ids)
