"""Pairs each event with the latest impression of its match columns that was eligible by then."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.facts.repeats import Repeats
from coec_spark.frames import union

EVENT_TIME, EVENT_DAY, EVENT_KNOWN = "_event_time", "_event_day", "_event_known"
ELIGIBLE_FROM = "_eligible_from"  # the time from which an impression may take an event
RANK = "_rank"  # of an impression, among those of its match columns
_WHEN = f"coalesce({EVENT_TIME}, {2**62})"  # an event with no time follows every impression


def running_total(value: str) -> str:
    """The column with a value's total on an impression, up to and including this event."""
    return f"_running_total{value}"


def pair(
    impressions: DataFrame, events: DataFrame, keys: list[str], values: list[str]
) -> DataFrame:
    """Every event with its impression's columns, and the `running_total` of each of its values.

    RANK is null if it has no impression.
    """
    impressions = impressions.where(sql.all_present(keys))
    repeats = Repeats.of(sql.hash_as_text(keys), impressions, events)
    parts = [_one_to_one(repeats.all_but(impressions), repeats.all_but(events), keys, values)]
    if repeats.count:
        parts.append(_by_sort(repeats.among(impressions), repeats.among(events), keys, values))
    return union(parts)


def _one_to_one(
    impressions: DataFrame, events: DataFrame, keys: list[str], values: list[str]
) -> DataFrame:
    """Where neither side repeats a key there is nothing to choose, and nothing to add up."""
    renamed = {key: f"_impression{key}" for key in keys}
    own = impressions.selectExpr("*", f"1 as {RANK}").withColumnsRenamed(renamed)
    conditions = [f"{key} = {other}" for key, other in renamed.items()]
    conditions.append(f"coalesce({ELIGIBLE_FROM} <= {_WHEN}, true)")
    paired = events.join(own, F.expr(" and ".join(conditions)), "left")
    totals = (f"{value} as {running_total(value)}" for value in values)
    return paired.drop(ELIGIBLE_FROM, *renamed.values()).selectExpr("*", *totals)


def _by_sort(
    impressions: DataFrame, events: DataFrame, keys: list[str], values: list[str]
) -> DataFrame:
    """Both sides on one timeline, as a join would be quadratic."""
    content = sql.hash_as_text(column for column in impressions.columns if column != c.PARTITION)
    order = f"{c.TIME}, {c.POSITION} desc, {content}"
    ranked = impressions.selectExpr("*", f"row_number() {sql.running_window(keys, order)} {RANK}")
    timeline = union(
        [
            ranked.select(*keys, ELIGIBLE_FROM, RANK),
            events.selectExpr("*", f"{_WHEN} as {ELIGIBLE_FROM}"),
        ]
    )
    so_far = sql.running_window(keys, f"{ELIGIBLE_FROM} nulls first, {RANK} nulls last")
    chosen = timeline.selectExpr("*", f"max({RANK}) {so_far} as _best").where(f"{RANK} is null")
    paired = chosen.selectExpr(*events.columns, f"_best as {RANK}").join(
        ranked.drop(ELIGIBLE_FROM), [*keys, RANK], "left"
    )
    as_known = sql.running_window([*keys, RANK], f"{EVENT_KNOWN}, {EVENT_TIME}")
    return paired.selectExpr("*", *(f"sum({v}) {as_known} as {running_total(v)}" for v in values))
