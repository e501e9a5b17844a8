"""What position does when a whole day moves a unit, which no single user's taste can cause.

The instrument is the unit's prominence on the day's other pages, less that on earlier days. It
is set against the row's actions beyond what the unit earns on later days. So it also holds for a
ranker that learns from clicks: no click that it is set against has yet moved the unit.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from coec_spark.curve.counts import Floats, share, sum_by
from coec_spark.curve.sample import Sample

_NOISY_PAGES = 10  # a mean position over so many pages is half noise
_FLATTEST = -1.0  # the tilt that leaves position no effect
_STEP = 0.01


@dataclass(frozen=True)
class Tilt:
    """A correction to a curve: times exp(slope * prominence)."""

    slope: float = 0
    error: float = np.inf  # its standard error
    z: float = 0  # of the test that no correction is needed


def tilt_by_shifts(sample: Sample, rate: Floats, trend: Floats) -> Tilt:
    """Only a flatter curve is looked for: a ranker that follows changing appeal steepens this."""
    if not sample.actual.any():
        return Tilt()
    row_day = sample.unit_day
    unit = np.zeros(row_day.max() + 1, np.int64)
    unit[row_day] = sample.unit

    def daily(values: Floats) -> Floats:
        return sum_by(row_day, values)

    def earlier(values: Floats) -> Floats:
        return np.asarray(pd.Series(values).groupby(unit).cumsum() - values)

    def later(values: Floats) -> Floats:
        return np.asarray(pd.Series(values[::-1]).groupby(unit[::-1]).cumsum() - values[::-1])[::-1]

    own = trend[sample.cell]
    shown, placed = daily(sample.shown), daily(sample.shown * own)
    others, before = np.maximum(shown[row_day] - 1, 0), earlier(shown)[row_day]
    usual = share(earlier(placed)[row_day], before)
    pages = share(others * before, others + before)
    shift = share(placed[row_day] - own, others) - usual
    # A unit near the page's end is shown only to those who like it, so its shifts say less.
    instrument = shift * pages / (pages + _NOISY_PAGES) * np.exp(usual)
    actual_now, actual_later = daily(instrument * sample.actual), later(daily(sample.actual))

    def moments(slope: float) -> Floats:
        """One for each unit. They average 0 under the true curve."""
        expected = sample.shown * (rate * np.exp(slope * trend))[sample.cell]
        now, then = daily(expected), later(daily(expected))
        surplus = actual_now * then - daily(instrument * expected) * actual_later
        return sum_by(unit, share(surplus, now + then))

    def total(slope: float) -> float:
        return float(moments(slope).sum())

    at_zero = moments(0)
    spread, gradient = np.linalg.norm(at_zero), (at_zero.sum() - total(_STEP)) / _STEP
    if min(spread, gradient) < 1e-6:
        return Tilt()
    slope = 0.0
    if at_zero.sum() < 0:
        slope = brentq(total, _FLATTEST, 0) if total(_FLATTEST) > 0 else _FLATTEST
    return Tilt(slope, float(spread / gradient), float(at_zero.sum() / spread))
