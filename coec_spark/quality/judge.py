"""A day is broken if a measure is unlike that of its neighbours, by far and beyond chance.

Being like one of them is enough to pass. That lets through a weekend, and the days after a change
that was accepted. Hours follow the rhythm of a day, so the neighbours of one are the same hour on
other days.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from coec_spark.curve.counts import Floats
from coec_spark.quality.measure import Daily, Measure

NEIGHBOURS = 7  # days on a side
MIN_NEIGHBOURS = 3  # in a whole log, where none of them is known to be right
# Standard deviations from one neighbour, and from all together. Hundreds of measures are tried
# on each day, so chance must be very unlikely.
_Z_FROM_ONE, _Z_FROM_ALL = 3.0, 5.5
_THIN = 0.2  # a neighbour with less than this share of the usual rows says too little
_RARE = 1e-6  # a rate is treated as the odds of so rare an outcome
_MOST_FINDINGS = 4

Findings = dict[int, list[str]]  # by broken day: what moved, the clearest first
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Comparison:
    """A day against some others. Arrays are by direction (up, down), other day and measure."""

    others: list[int]
    like: Flags
    unlike: Flags

    def on(self, flags: Flags, days: Collection[int]) -> NDArray[np.int64]:
        """How many of these days are flagged, by direction and measure."""
        return np.asarray(flags[:, np.isin(self.others, list(days))].sum(axis=1))


class Judge:
    def __init__(self, measures: Sequence[Measure], days: Iterable[int], per_day: int = 1) -> None:
        self.measures, self.days, self.per_day = measures, sorted(days), per_day
        self._rows = {day: row for row, day in enumerate(self.days)}
        self.part = self._table(each.part for each in measures)
        self.whole = self._table(each.whole for each in measures)
        self.total_part = self._table((each.total or each).part for each in measures)
        self.total_whole = self._table((each.total or each).whole for each in measures)
        self.is_share = np.array([each.is_share for each in measures])
        self.is_slice = np.array([each.total is not None for each in measures])
        self.cluster = np.array([each.cluster for each in measures])
        self.min_change = np.array([each.min_change for each in measures])
        self.min_count = np.array([each.min_count for each in measures])
        self.floor = np.array([each.floor for each in measures])
        self.limits = np.array([(each.max_rise, each.max_fall) for each in measures]).T[:, None]

    def new_days(self, days: Collection[int], trusted: Collection[int]) -> Findings:
        """Judges days in their order against the trusted ones, which a day joins if it passes."""
        found, sound = {}, set(trusted)
        for day in sorted(days):
            before, after = self._sides(day, sound)
            # An hour also passes if it is like those next to it, as after an accepted change.
            nearest = (day - 2, day - 1, day + 1) if self.per_day > 1 and before + after else ()
            compared = self._compare(day, before + after + [d for d in nearest if d in sound])
            if findings := self._findings(day, compared, compared.on(compared.like, sound) == 0):
                found[day] = findings
            else:
                sound.add(day)
        return found

    def whole_log(self, accepted: Collection[int]) -> Findings:
        """The days that break from those before and after them. A lasting change does not."""
        days = set(self.days)
        found = {day: self._among(day, days, accepted) for day in days - set(accepted)}
        # The ends of a short outage are like its middle, so they stand out only without it.
        if len(rest := {day for day in days if not found.get(day)}) < len(days):
            inner = set(sorted(rest)[1:-1]) - set(accepted)
            found |= {day: self._among(day, rest, accepted) for day in inner}
        return {day: findings for day, findings in sorted(found.items()) if findings}

    def _among(self, day: int, days: set[int], accepted: Collection[int]) -> list[str]:
        sides = self._sides(day, days)
        compared = self._compare(day, sides[0] + sides[1])
        like, measured = compared.like, compared.like | compared.unlike
        sizes = [compared.on(measured, side) for side in sides]
        breaks = sum(sizes) >= MIN_NEIGHBOURS
        for side, size, other_size in zip(sides, sizes, sizes[::-1], strict=True):
            # One like day among several may be broken too. At the log's ends there is no telling.
            breaks &= compared.on(like, side) <= ((size > MIN_NEIGHBOURS) & (other_size > 0))
        weekdays = (day - 7 * self.per_day, day + 7 * self.per_day)
        like_weekdays, unlike_weekdays = (compared.on(f, weekdays) for f in (like, compared.unlike))
        breaks &= (like_weekdays == 0) | (unlike_weekdays > 0)
        return self._findings(day, compared, breaks & (compared.on(like, accepted) == 0))

    def _sides(self, day: int, days: Collection[int]) -> tuple[list[int], list[int]]:
        alike = sorted(other for other in days if (other - day) % self.per_day == 0)
        before, after = [d for d in alike if d < day], [d for d in alike if d > day]
        return before[-NEIGHBOURS:], after[:NEIGHBOURS]

    def _compare(self, day: int, others: list[int]) -> Comparison:
        own, rows = self._rows[day], [self._rows[other] for other in others]
        part, whole = self.part[rows], self.whole[rows]
        usual = np.median(whole, axis=0) if others else 0
        measured = (self.whole[own] > 0) & (whole > _THIN * usual)
        odds = self.part, self._rest(self.part, self.whole)
        remainder = self.total_part - self.part, self.total_whole - self.whole
        with np.errstate(divide="ignore", invalid="ignore"):
            moved, remainder_moved = (
                (a[own] / b[own]) / (a[rows] / b[rows]) for a, b in (odds, remainder)
            )
            factors = np.stack([moved, 1 / moved])
            against_rest = np.stack([moved / remainder_moved, remainder_moved / moved])
        far = (factors > self.limits) & (~self.is_slice | (against_rest > self.limits))
        unlike = measured & far & (self._z(own, part, whole) > _Z_FROM_ONE)
        return Comparison(others, measured & ~unlike, unlike)

    def _findings(self, day: int, compared: Comparison, breaks: Flags) -> list[str]:
        own, rows = self._rows[day], [self._rows[other] for other in compared.others]
        part, whole, total_part, total_whole = (
            (table[rows] * compared.unlike).sum(axis=1)
            for table in (self.part, self.whole, self.total_part, self.total_whole)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            now, before = self.part[own] / self.whole[own], part / whole
            expected_total = self.total_whole[own] * total_part / total_whole
            count = np.abs(now - before) * self.whole[own]
            change = count / np.where(self.is_slice, expected_total, self.whole[own])
        matters = (change >= self.min_change) & (count >= self.min_count) & (now >= self.floor)
        z = self._z(own, part, whole)
        broken = breaks & matters & (z > _Z_FROM_ALL)
        clearest = sorted(zip(*np.nonzero(broken), strict=True), key=lambda at: -z[at])
        return [self.measures[at[1]].describe(day, before[at]) for at in clearest[:_MOST_FINDINGS]]

    def _z(self, own: int, part: Floats, whole: Floats) -> Floats:
        """The root of the deviance of a two-by-two table: this day or others, by part or rest."""
        a, b = self.part[own], self._rest(self.part[own], self.whole[own])
        c, d = part, self._rest(part, whole)
        cells = ((a, a + b, a + c), (b, a + b, b + d), (c, c + d, a + c), (d, c + d, b + d))
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = (xlogy(n, n * (a + b + c + d) / (row * column)) for n, row, column in cells)
            deviance = 2 * np.sum(np.broadcast_arrays(*terms), axis=0)
        return np.asarray(np.sqrt(np.maximum(np.nan_to_num(deviance), 0) / self.cluster))

    def _rest(self, part: Floats, whole: Floats) -> Floats:
        return np.where(self.is_share, np.maximum(whole - part, 0), whole / _RARE)

    def _table(self, columns: Iterable[Daily]) -> Floats:
        """By day and measure."""
        return np.array([each.reindex(self.days).fillna(0) for each in columns], float).T
