"""Tells a log that has moved from another shop's, which must not be mixed into the same output."""

from collections.abc import Collection, Iterable

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.errors import ConfigError
from coec_spark.facts.field import Field
from coec_spark.frames import aggregate, union
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.meaning import changed_settings
from coec_spark.pipeline.state import State
from coec_spark.pipeline.storage import read_all

_MIN_SAME_DAYS = 1 / 3  # the others may have gained late rows
_MAX_GROWTH = 2  # of an open day, by late rows
_MIN_KNOWN_ITEMS = 0.05


def refuse_another_log(
    state: State | None, log: CheckedLog, features: Iterable[DataFrame] = ()
) -> None:
    """A log at a new location must have some of the days and the items that were counted.

    So must one whose location the state does not know. A DataFrame has none, and is trusted.
    `features` are the output's published tables.
    """
    source = log.config.impressions
    locations = set(source.location_hashes)
    if not (state and state.models and locations) or locations & set(state.location_hashes):
        return
    if not (_has_same_days(state, log) and _has_known_items(state, log, features)):
        raise ConfigError(
            f"output.path: {log.config.output.path} holds features that were not counted from "
            f"{source.table or source.path[0]}, which is another log. Give each log an output of "
            "its own, or replace what is there with `coec update --rebuild --forget`."
        )


def _has_same_days(state: State, log: CheckedLog) -> bool:
    config = log.config
    names = {"impressions", *(name for name, action in config.actions.items() if not action.source)}
    has_same_meaning = not changed_settings(state.meaning, config)
    stored, found = (
        (state.occurrences, log.occurrences) if has_same_meaning else (state.rows, log.rows)
    )

    def gains(day: int) -> dict[str, float]:
        return {
            name: found[day].get(name, 0) - stored[day][name] for name in names & {*stored[day]}
        }

    def are_same(days: Collection[int]) -> bool:
        return sum(not any(gains(day).values()) for day in days) >= _MIN_SAME_DAYS * len(days)

    def has_only_late_rows(day: int) -> bool:
        """The newest day may have been counted while it was still landing."""
        before, now = (counts[day].get("impressions", 0) for counts in (stored, found))
        is_plausible = day == max(stored) or now <= _MAX_GROWTH * before
        return is_plausible and all(gain >= 0 for gain in gains(day).values())

    shared = set(stored) & set(found)
    if not config.timed or are_same(shared):
        return True
    open_days = {day for day in shared if day >= state.settled_before}
    if settled := shared - open_days - {min(found)}:  # retention may cut into the oldest day
        return are_same(settled)
    return all(map(has_only_late_rows, open_days or shared))


def _has_known_items(state: State, log: CheckedLog, features: Iterable[DataFrame]) -> bool:
    """Compares the items: the last column of the curve's unit."""
    label, published = log.config.item, list(features)
    item = c.key(label)
    newest_tile = (state.tiles[day].table for day in sorted(state.tiles)[-1:])
    newest = (*state.checkpoints[-1].sums.values(), *newest_tile)
    tables = [table for table in newest if item in table.types and not table.damage()]
    counted = [_values(rows, item) for rows in read_all(tables)]
    counted += [_values(rows, label) for rows in published if label in rows.columns]
    if not counted or not log.totals:
        # With no days to compare either, nothing ties the log to tables of other columns.
        return log.config.timed or not published
    sides = union(
        [
            union(counted).selectExpr("value", "1 as known", "0 as shown"),
            _values(log.facts_of(log.totals), item).selectExpr("value", "0 as known", "1 as shown"),
        ]
    )
    items = aggregate(sides, ["value"], ["max(known) as known", "max(shown) as shown"])
    counts = items.selectExpr("sum(known * shown)", "least(sum(known), sum(shown))").collect()[0]
    shared, fewer = (count or 0 for count in counts)
    return shared >= _MIN_KNOWN_ITEMS * fewer


def _values(rows: DataFrame, column: str) -> DataFrame:
    """A column's values, or those of its lists, as text."""
    is_list = dict(rows.dtypes)[column].startswith("array")
    values = rows.selectExpr(f"{'explode' if is_list else ''}({sql.name(column)}) as value")
    text = Field(column, "value", values.dtypes[0][1]).as_text
    return values.where("value is not null").selectExpr(f"{text} as value")
