"""The ledger: the totals of some facts by day, small enough for the driver."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.engine.settings import FEW_GROUPS, overridden
from coec_spark.facts import reasons
from coec_spark.facts.tally import NO_DAY, USED
from coec_spark.frames import aggregate

_FINGERPRINT = "_fingerprint"
_STRAYS = 0.025  # of a typical day's impressions

ByDay = dict[int, dict[str, float]]


@dataclass(frozen=True)
class Ledger:
    config: Config
    entries: pd.DataFrame  # the `summed_columns`, by the facts' days, REASON and any PARTITION

    @classmethod
    def of(cls, facts: DataFrame, config: Config, fingerprints_from: int | None = None) -> Self:
        """`facts` are `with_quality_sums`, and may be summed already if not fingerprinted."""
        by = [c.REASON, *c.days(config), *([c.PARTITION] if c.PARTITION in facts.columns else [])]
        sums = [f"coalesce(sum({n}), 0) as {n}" for n in summed_columns(facts, config)]
        if fingerprints_from is not None:
            hashed = f"if({c.DAY} < {fingerprints_from}, 0, {_row_hash(config)})"
            sums.append(f"coalesce(sum({hashed}), 0) as {_FINGERPRINT}")
        with overridden(facts.sparkSession, {FEW_GROUPS: "true"}):
            entries = aggregate(facts, by, sums).toPandas()
        days = c.days(config)
        entries[days] = (
            entries[days].astype(float).ffill(axis="columns").fillna(NO_DAY).astype(np.int64)
        )
        return cls(config, entries.sort_values([*days, c.REASON]))

    def usable(self, since: int | None, as_of: int) -> pd.DataFrame:
        entries = self.entries
        within = (entries[c.KNOWN] < as_of) & (entries[c.DAY] >= (since or 0))
        return entries[(entries[c.REASON] == USED) & within]

    def without(self, days: Collection[int]) -> Self:
        return replace(self, entries=self.entries[~self.entries[c.DAY].isin(list(days))])

    def totals(self, since: int | None, as_of: int) -> ByDay:
        """The usable impressions and actions of each day that has impressions."""
        return self._by_day(since, as_of, {c.actual(name): name for name in self.config.actions})

    def occurrences(self, as_of: int) -> ByDay:
        """As `totals`, with how often each action was taken in place of how much."""
        config = self.config
        return self._by_day(None, as_of, {c.occurrences(n, config): n for n in config.actions})

    def fingerprints(self, as_of: int) -> dict[int, int]:
        """A number for each day that changes with any of its usable facts, but not their order."""
        sums = self.usable(None, as_of).groupby(c.DAY)[_FINGERPRINT].sum()
        return dict(zip(sums.index.tolist(), sums.tolist(), strict=True))

    def rows_by_reason(self, first: int | None, as_of: int) -> Iterator[tuple[int, str, int]]:
        """Counts of the rows read, with their day and reason."""
        columns = [c.DAY, c.KNOWN, c.REASON, c.ROWS]
        for day, known, reason, rows in self.entries[columns].itertuples(index=False):
            if reason == USED and known >= as_of:
                reason = reasons.TOO_NEW
            elif reason == USED and first is not None and day < first:
                reason = reasons.SETTLED
            if rows:
                yield day, reason, int(rows)

    def partitions(self, days: Collection[int]) -> list[Any]:
        """The partitions that hold rows of these days, which need not be named after them."""
        holding = self.entries[self.entries[c.DAY].isin(list(days))]
        return list(set(holding[c.PARTITION].dropna().tolist()))

    def _by_day(self, since: int | None, as_of: int, actions: dict[str, str]) -> ByDay:
        names = {c.SHOWN: "impressions"} | actions
        sums = self.usable(since, as_of).groupby(c.DAY)[list(names)].sum()
        rows = zip(sums.index.tolist(), sums.to_numpy().tolist(), strict=True)
        return {day: dict(zip(names.values(), row, strict=True)) for day, row in rows if row[0]}


def as_usable(facts: DataFrame) -> DataFrame:
    """Stored FACTS, with REASON and ROWS."""
    rows = f"if({c.SHOWN} > 0, 1, 0) as {c.ROWS}"
    return facts.selectExpr("*", f"cast(null as string) as {c.REASON}", rows)


def with_quality_sums(facts: DataFrame, config: Config) -> DataFrame:
    """FACTS with REASON and ROWS, made ready to be summed.

    A usable row gets USED in place of null, as a null key keeps a row out of the fast hash map.
    """
    columns = c.quality_sums(config) | {c.REASON: f"coalesce({c.REASON}, '{USED}')"}
    return facts.withColumns({name: F.expr(value) for name, value in columns.items()})


def summed_columns(facts: DataFrame, config: Config) -> list[str]:
    blanks = (name for name in facts.columns if name.startswith(c.blank("")))
    return [c.ROWS, *c.measures(config), *c.quality_sums(config), *blanks]


def end_of_traffic(totals: ByDay) -> int:
    """The day after the last impression, but for a few strays after a gap: their clock is wrong."""
    if not (days := sorted(totals)):
        return NO_DAY
    shown = np.array([totals[day]["impressions"] for day in days])
    typical = shown @ shown / shown.sum()  # the size of a random impression's day
    later = shown[::-1].cumsum()[::-1] - shown
    ends = (day for day, rest in zip(days, later, strict=True) if rest <= _STRAYS * typical)
    return next(day + 1 for day in ends if day + 1 not in totals)


def _row_hash(config: Config) -> str:
    """32 bits, so that sums of it cannot overflow. xxhash64 skips nulls, so they are marked."""
    columns = sorted(c.facts(config))
    never_null = {*c.days(config), c.POSITION, c.RANDOMIZED, *c.measures(config)}
    nulls = (f"{column} is null" for column in columns if column not in never_null)
    return f"shiftright(xxhash64({', '.join([*columns, *nulls])}), 32)"
