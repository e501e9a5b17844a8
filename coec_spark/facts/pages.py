"""Which impressions were shown together, and which of a log with no time are held out."""

from dataclasses import replace

from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.facts.clean import Logs
from coec_spark.facts.rows import Rows

HELD_OUT = 5  # one part in five
_AS_READ = "_as_read"


def numbered(logs: Logs, config: Config) -> Logs:
    """With a hash of each row as read, where that must stand for its page."""
    source = config.impressions
    if source.page or (config.timed and not source.list):
        return logs
    names = sorted(logs.impressions.columns)  # each engine has its own order for JSON's
    own = ", ".join(sql.name(name) for name in names if name != c.FILE)
    rows = logs.impressions.selectExpr("*", f"to_json(struct({own})) as {_AS_READ}")
    copy = (
        "1" if config.timed else f"row_number() over (partition by {_AS_READ} order by {_AS_READ})"
    )
    hashed = F.expr(f"xxhash64({_AS_READ}, cast({copy} as bigint))")
    return replace(logs, impressions=rows.withColumn(_AS_READ, hashed))


def take_pages(rows: Rows, config: Config) -> None:
    """PAGE, null if unknown, and DIVERSITY. With no time, whole pages go to day 1 or day 2."""
    source, unknown = config.impressions, "cast(null as bigint)"
    page, group = _AS_READ if source.list else unknown, _AS_READ
    if fields := [field.as_text for label in source.page if (field := rows.field("page", label))]:
        group = sql.hash_as_text(fields)
        page = f"if({sql.all_present(fields)}, {group}, {unknown})"
    rows.outputs[c.PAGE] = page
    rows.take_text("evaluate.diversity", filter(None, [config.evaluate.diversity]), [c.DIVERSITY])
    if not config.timed:
        rows.outputs[c.DAY] = f"if(pmod({group}, {HELD_OUT}) = 0, 2, 1)"
