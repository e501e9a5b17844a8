"""What held-out pages would have earned in another order, and what they would have shown."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from coec_spark.curve.counts import Floats, Ints, share, sum_by
from coec_spark.curve.interval import Z
from coec_spark.curve.verdict import CurveError
from coec_spark.evaluation.reorder import place_on_page

TOP = 5  # slots
MOST_SHOWN = 0.1  # of the items


@dataclass(frozen=True)
class Pages:
    """One row for each slot, in the logged order. An order gives the row that takes each slot."""

    page: Ints
    position: Ints
    prominence: Floats
    rate: Floats  # the curve's, in the slot's cell
    actual: Floats

    def only(self, rows: Ints) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def rows_of_acted_pages(self) -> Ints:
        """The other pages add nothing to a lift."""
        return np.flatnonzero((sum_by(self.page, self.actual) > 0)[self.page])

    def lift(self, order: Ints, error: CurveError) -> dict[str, float]:
        """Each action is weighted by the curve at its new slot over the curve at its old one."""
        total = self.actual.sum()
        earned = self.actual[order] * share(self.rate, self.rate[order])
        ratio = earned.sum() / total
        by_chance = np.square(sum_by(self.page, earned - ratio * self.actual)).sum()
        positions, slot = np.unique(self.position, return_inverse=True)
        moved = sum_by(slot, earned) - sum_by(slot[order], earned)
        by_shape = np.square(moved * error.at(positions)).sum()
        margin = Z * np.sqrt(by_chance + by_shape) / total
        # What the curve's slope would change, at each end of its own interval.
        tilt = Z * error.slope * (self.prominence - self.prominence[order])
        by_slope = [0.0, *(earned @ np.exp(sign * tilt) / total - ratio for sign in (-1, 1))]
        down, up = (float(np.hypot(margin, end(by_slope))) for end in (min, max))
        lift = float(ratio - 1)
        return {"lift": lift, "low": lift - down, "high": lift + up}

    def distinct_at_top(self, order: Ints, values: "pd.Series[str]") -> float:
        """The mean number of distinct values in a page's first slots."""
        top = place_on_page(self.page) < TOP
        return float(values.iloc[order[top]].groupby(self.page[top]).nunique().mean())

    def exposure_of_most_shown(self, order: Ints, item: Ints) -> float:
        """The share of all exposure that goes to the items which the log exposed most."""
        logged = sum_by(item, self.rate)
        most = np.argsort(-logged, kind="stable")[: max(round(MOST_SHOWN * len(logged)), 1)]
        return float(sum_by(item[order], self.rate)[most].sum() / logged.sum())
