"""Sums on each of many dates, from one sort of what each key gains between those dates."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.engine.materialize import materialize
from coec_spark.features.sums import Ripeness, Sum, contributions
from coec_spark.features.wanted_dates import WantedDates
from coec_spark.frames import null_safe_join, total, union

# A running sum cannot decay its earlier terms, so later ones are scaled up instead. The scale of
# a squared weight must fit a double, and runs from exp(-620) to exp(+630).
MAX_HALF_LIVES = 900
_LOG_SCALE = 620
_IS_WANTED = "_is_wanted"


def sums_by_date(
    valued: DataFrame,
    wanted: DataFrame,
    by: list[str],
    sums: Sequence[Sum],
    ripeness: Ripeness,
    first: int,
    last_known: int,
) -> DataFrame:
    """`wanted` (`by` and AS_OF, from `first` on), with the sums as of each row's date.

    `valued` holds `by`, DAY, KNOWN, SHOWN and what the sums are of. A parent's column may be null.
    """
    delay = max((len(shares) for each in ripeness.values() for shares in each.values()), default=0)
    wanted = materialize(wanted.select(*by, c.AS_OF))
    dates = WantedDates.of(wanted, by, first, last_known + delay + 1)

    def decaying_from(date: str, rows: DataFrame) -> DataFrame:
        dated = dates.with_next(rows, date)
        added = contributions(dated, [*by, c.AS_OF], sums, c.AS_OF, ripeness)
        gains = total(added, [*by, c.AS_OF], (each.name for each in sums))
        return running_sums(gains, wanted, by, sums, first)

    counts_from = f"greatest({c.KNOWN} + 1, {first})"
    if not delay:
        return decaying_from(counts_from, valued)

    # Until a day is ripe, it adds something else on each date. From then on it only decays.
    ripe_on = f"greatest({counts_from}, if({c.SHOWN} > 0, {c.DAY} + {delay} + 1, 0))"
    daily = materialize(daily_totals(valued, by, sums))
    dated = daily.selectExpr("*", f"explode(sequence({counts_from}, {ripe_on})) as {c.AS_OF}")
    asked = null_safe_join(dated.where(f"{c.AS_OF} < {ripe_on}"), wanted, [*by, c.AS_OF], "semi")
    unripe = contributions(asked, [*by, c.AS_OF], sums, c.AS_OF, ripeness)
    both = union([decaying_from(ripe_on, daily), unripe])
    return total(both, [*by, c.AS_OF], (each.name for each in sums))


def daily_totals(valued: DataFrame, by: list[str], sums: Sequence[Sum]) -> DataFrame:
    return total(valued, [*by, c.DAY, c.KNOWN], dict.fromkeys(each.of for each in sums))


def running_sums(
    added: DataFrame, wanted: DataFrame, by: list[str], sums: Sequence[Sum], first: int
) -> DataFrame:
    """As `sums_by_date`. Each row of `added` counts from its AS_OF on, and decays from there."""
    scaled_up = (
        f"{each.name} * {each.weight(f'{first} - {c.AS_OF}', -_LOG_SCALE)} as {each.name}"
        for each in sums
    )
    both = union(
        [
            added.selectExpr(*by, c.AS_OF, *scaled_up),
            wanted.selectExpr("*", f"1 as {_IS_WANTED}"),
        ]
    )
    timeline = total(both.repartition(*by), [*by, c.AS_OF], [_IS_WANTED, *(s.name for s in sums)])
    so_far = sql.running_window(by, c.AS_OF)
    running = timeline.selectExpr(
        *by, c.AS_OF, _IS_WANTED, *(f"sum({each.name}) {so_far} {each.name}" for each in sums)
    )
    elapsed = f"{c.AS_OF} - {first}"
    scaled_down = (
        f"coalesce({each.name}, 0e0) * {each.weight(elapsed, _LOG_SCALE)} as {each.name}"
        for each in sums
    )
    return running.where(f"{_IS_WANTED} > 0").selectExpr(*by, c.AS_OF, *scaled_down)
