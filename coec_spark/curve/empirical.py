"""The plain rate per cell, with thin cells borrowing from position and context taken apart."""

import numpy as np

from coec_spark.curve import loglinear
from coec_spark.curve.counts import Cells, Comparisons, Floats, Ints, share, sum_by
from coec_spark.curve.loglinear import Fitted, Term
from coec_spark.curve.prior import fit_strength


def fit_empirical(cells: Cells, shown: Floats, actual: Floats, shrinkage: float | None) -> Fitted:
    """`shrinkage` is in pseudo-actions for each cell; None learns it."""
    if shrinkage == 0 or not actual.any():
        return Fitted(share(actual, shown), converged=True)
    everything = np.zeros_like(cells.slot)
    depth = np.log1p(cells.position - cells.position.min())
    trend = depth - np.average(depth, weights=shown)
    apart = [Term(cells.slot, 0.2), *(Term(column, 0.4) for column in cells.context)]
    terms = [Term(everything, 2.0, trend, learnt=False), *apart]
    if shrinkage is None:
        terms += loglinear.interactions(cells, trend, 0.1)
    rows = Comparisons.within(everything, shown, actual)
    fitted = loglinear.fit(rows, np.ones(len(shown)), terms)
    rate = fitted.rate * actual.sum() / (fitted.rate @ shown)
    solved = [id(term) for term in loglinear.affordable(terms)]
    for term in apart:
        if id(term) not in solved:
            rate = refine(rate, term.level, shown, actual)
    rate = refine(rate, np.arange(len(rate)), shown, actual, shrinkage)
    return Fitted(rate, fitted.converged)


def refine(
    rate: Floats, level: Ints, shown: Floats, actual: Floats, strength: float | None = None
) -> Floats:
    """Moves each level toward its own rate, as far as its counts allow."""
    seen, expected = sum_by(level, actual), sum_by(level, rate * shown)
    strength = strength or fit_strength(seen, expected, typical=200)
    return rate * ((seen + strength) / (expected + strength))[level]
