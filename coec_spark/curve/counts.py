"""The bounded counts that the estimators work on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def sum_by(group: Ints, values: Floats, size: int = 0) -> Floats:
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def share(part: Floats, whole: Floats) -> Floats:
    """part / whole, and 0 where there is no whole."""
    return np.asarray(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0))


def codes(*columns: Ints) -> Ints:
    """Numbers the distinct combinations of non-negative columns from 0."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        widened = combined * (column.max(initial=0) + 1) + column
        _, combined = np.unique(widened, return_inverse=True)
    return combined


@dataclass(frozen=True)
class Cells:
    """The position of each cell, and each of its context columns as codes from 0."""

    position: Ints
    context: list[Ints]

    @cached_property
    def slot(self) -> Ints:
        return codes(self.position)

    @cached_property
    def whole_context(self) -> Ints:
        """One code for each combination of the context columns."""
        return codes(np.zeros_like(self.position), *self.context)


@dataclass(frozen=True)
class Comparisons:
    """Counts by group and cell. Whatever a group shows is taken to be equally appealing."""

    group: Ints
    cell: Ints
    shown: Floats
    actual: Floats

    @classmethod
    def within(cls, group: Ints, shown: Floats, actual: Floats) -> Self:
        """One row for each cell."""
        return cls(group, np.arange(len(group)), shown, actual)

    def informative(self) -> Self:
        """Only groups with an action and more than one cell say anything about the curve."""
        acted = (sum_by(self.group, self.actual) > 0)[self.group] & (self.shown > 0)
        if not acted.any():
            return self._take(acted)
        rows = self._take(acted)
        width = rows.cell.max() + 1
        pairs, pair = np.unique(rows.group * width + rows.cell, return_inverse=True)
        group, cell = np.divmod(pairs, width)
        merged = type(self)(group, cell, sum_by(pair, rows.shown), sum_by(pair, rows.actual))
        return merged._take((np.bincount(group) > 1)[group])

    def beside(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.group, other.group + self.group.max(initial=-1) + 1]),
            np.concatenate([self.cell, other.cell]),
            np.concatenate([self.shown, other.shown]),
            np.concatenate([self.actual, other.actual]),
        )

    def shares(self, rate: Floats) -> Floats:
        """The part of its group's actions that each row should get under a curve."""
        expected = self.shown * rate[self.cell]
        return share(expected, sum_by(self.group, expected)[self.group])

    def _take(self, rows: NDArray[np.bool_]) -> Self:
        group = np.unique(self.group[rows], return_inverse=True)[1]
        return type(self)(group, self.cell[rows], self.shown[rows], self.actual[rows])


def binary_dispersion(shown: Floats, rate: Floats) -> float:
    """Variance over mean of a sum of coin tosses: a little under 1."""
    return max(1 - float(np.average(rate, weights=rate * shown)), 0.1) if rate.any() else 1.0


def dispersion(units: Comparisons, rate: Floats) -> float:
    """Variance over mean of a count or an amount: for money, about the size of an order.

    It is measured between the rows of one unit, so differences between units do not count, and
    mostly on thin rows, as in thick ones the curve's small faults outweigh chance.
    """
    if not units.actual.any():
        return 1.0
    shares = units.shares(rate)
    fitted = shares * sum_by(units.group, units.actual)[units.group]
    # Where no unit has two rows, the typical row stands in, with the weight of one action.
    weight = 1 / np.maximum(units.shown, 1)
    typical = (weight @ np.square(units.actual)) / (weight @ units.actual)
    spread = weight @ np.square(units.actual - fitted) + typical**2
    return float(spread / (weight @ (fitted * (1 - shares)) + typical))
