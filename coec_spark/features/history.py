"""Sums as they stood on each of many days, from one sort of each key's daily totals."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.features.sums import Sum
from coec_spark.spark import union

# A running sum weighs later days up, not earlier ones down. Squared weights must fit a double.
MAX_HALF_LIVES = 900
_HEADROOM = 620  # the weights run from exp(-620) to exp(+630)


def as_they_stood(
    daily: DataFrame, wanted: DataFrame, by: list[str], sums: Sequence[Sum], first: int
) -> DataFrame:
    """For each row of `wanted` (`by` and AS_OF, from `first` on), the sums of what was known."""

    def grown(each: Sum, day: str, sign: str) -> str:
        if not each.decay:
            return "1e0"
        return f"exp({sign}({sql.real(each.decay)} * ({day} - {first}) - {_HEADROOM}e0))"

    entries = daily.selectExpr(
        *by,
        f"{c.KNOWN} + 1 as _from",
        *(f"{s.of} * {grown(s, c.DAY, '+')} as {s.name}" for s in sums),
    )
    timeline = union([entries, wanted.selectExpr(*by, c.AS_OF, f"{c.AS_OF} as _from")])
    before = sql.so_far(by, f"_from, {c.AS_OF} nulls first")
    running = timeline.selectExpr(*by, c.AS_OF, *(f"sum({s.name}) {before} {s.name}" for s in sums))
    return running.where(F.col(c.AS_OF).isNotNull()).selectExpr(
        *by,
        c.AS_OF,
        *(f"coalesce({s.name}, 0e0) * {grown(s, f'{c.AS_OF} - 1', '-')} as {s.name}" for s in sums),
    )
