"""Finds each fact's next wanted date, by one join with a bit mask of its key's dates."""

from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.engine.materialize import materialize
from coec_spark.frames import aggregate, broadcast_if_small, null_safe_join

_BLOCK, _MASK = "_block", "_mask"
_BLOCK_DAYS = 62  # a bit for each, and one that says that a later block is wanted, fit a bigint


@dataclass(frozen=True)
class WantedDates:
    masks: DataFrame  # for each value of `by` and each BLOCK of days from `first` on
    by: list[str]
    first: int

    @classmethod
    def of(cls, wanted: DataFrame, by: list[str], first: int, last: int) -> Self:
        """`wanted` holds `by` and AS_OF. No fact starts to count after `last`."""
        own_block, bit = _block_and_bit(c.AS_OF, first)
        last_block = f"least({own_block}, {max(last - first, 0) // _BLOCK_DAYS})"
        blocks = wanted.selectExpr("*", f"explode(sequence(0, {last_block})) as {_BLOCK}")
        bits = f"shiftleft(cast(1 as bigint), if({_BLOCK} = {own_block}, {bit}, {_BLOCK_DAYS}))"
        masks = materialize(aggregate(blocks, [*by, _BLOCK], [f"bit_or({bits}) as {_MASK}"]))
        return cls(broadcast_if_small(masks, masks.count()), by, first)

    def with_next(self, rows: DataFrame, date: str) -> DataFrame:
        """Adds AS_OF: the next wanted date from `date` on, or the first day of the next block.

        Rows that no later date wants are dropped.
        """
        block, bit = _block_and_bit(date, self.first)
        in_blocks = rows.selectExpr("*", f"{block} as {_BLOCK}")
        joined = null_safe_join(in_blocks, self.masks, [*self.by, _BLOCK], "inner")
        later = f"shiftright({_MASK}, {bit})"
        trailing_zeros = f"bit_count(({later} - 1) & ~{later})"
        next_date = f"cast({date} + {trailing_zeros} as int) as {c.AS_OF}"
        return joined.where(f"{later} > 0").selectExpr("*", next_date)


def _block_and_bit(date: str, first: int) -> tuple[str, str]:
    days = f"({date} - {first})"
    return f"cast({days} div {_BLOCK_DAYS} as int)", f"cast({days} % {_BLOCK_DAYS} as int)"
