"""One action's counts in the sampled units, and the ways of grouping them for comparison."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from coec_spark.curve.counts import Comparisons, Floats, Ints, codes, sum_by

NO_SCORE = 0
_BANDS_PER_DEVIATION = 8
_DEVIATIONS = 4  # scores further out share the last band
_HETEROGENEITY = 8  # actions at which a unit's own appeal is as noisy as its count


@dataclass(frozen=True)
class Sample:
    """Rows that the ranker placed."""

    unit: Ints
    day: Ints
    band: Ints  # of the ranker's score
    cell: Ints
    shown: Floats
    actual: Floats

    @cached_property
    def unit_day(self) -> Ints:
        """Rises with the unit, and then with the day."""
        return codes(self.unit, self.day)

    def by_unit(self, *, within_day: bool, within_band: bool) -> Comparisons:
        group = self.unit_day if within_day else self.unit
        if not within_band:
            return Comparisons(group, self.cell, self.shown, self.actual).informative()
        return self._scored(codes(group, self.band) if self.band.any() else group, 1.0)

    def by_band(self, rate: Floats) -> Comparisons:
        """Different units with the same score. No popular unit may speak for its whole band."""
        expected = sum_by(self.unit, self.shown * rate[self.cell])[self.unit]
        return self._scored(self.band, _HETEROGENEITY / (_HETEROGENEITY + expected))

    def _scored(self, group: Ints, weight: Floats | float) -> Comparisons:
        weight = weight * (self.band != NO_SCORE)
        rows = Comparisons(group, self.cell, self.shown * weight, self.actual * weight)
        return rows.informative()


def score_bands(score: Floats, day: Ints) -> Ints:
    """Narrow bands of each day's scores by rank, so that a new model may bring a new scale."""
    by_day = pd.Series(score).groupby(day)
    quantile = ((by_day.rank() - 0.5) / by_day.transform("count")).to_numpy()
    deviations = np.clip(ndtri(quantile), -_DEVIATIONS, _DEVIATIONS) + _DEVIATIONS
    bands = np.floor(deviations * _BANDS_PER_DEVIATION) + 1
    return np.asarray(np.nan_to_num(bands, nan=NO_SCORE), np.int64)
