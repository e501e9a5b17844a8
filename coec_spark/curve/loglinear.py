"""One fit for every curve: within a group, actions fall on cells in proportion to the curve.

That is Poisson regression with a free level for each group. The curve is a starting curve times
the exponent of a sum of terms, and each term's spread is learnt, so unsupported terms fade.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coec_spark.curve.counts import Cells, Comparisons, Floats, Ints, codes, sum_by

MAX_COEFFICIENTS = 1200  # the fit solves dense systems of this size
MAX_STEPS = 60
LEARNING_STEPS = 6  # after these the spreads stay fixed
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Term:
    """One coefficient for each level, times `value`, with a normal prior of deviation `spread`."""

    level: Ints
    spread: float
    value: Floats | float = 1.0
    learnt: bool = True

    @property
    def size(self) -> int:
        return int(self.level.max()) + 1


@dataclass(frozen=True)
class Fitted:
    rate: Floats  # up to a common factor
    converged: bool


def interactions(cells: Cells, trend: Floats, spread: float) -> list[Term]:
    """The ways in which a context bends the curve, the coarsest first."""
    terms = [Term(column, spread, trend) for column in cells.context]
    if len(cells.context) > 1:
        terms += [Term(cells.whole_context, spread), Term(cells.whole_context, spread / 2, trend)]
    return terms + [Term(codes(cells.slot, column), spread / 2) for column in cells.context]


def affordable(terms: list[Term]) -> list[Term]:
    kept: list[Term] = []
    for term in terms:
        if sum(other.size for other in kept) + term.size <= MAX_COEFFICIENTS:
            kept.append(term)
    return kept


def fit(rows: Comparisons, start: Floats, terms: list[Term]) -> Fitted:
    """Newton's method on the posterior; `rows.actual` is in units of the action's dispersion."""
    terms = affordable(terms)
    design = _design(terms)
    term_of = np.repeat(np.arange(len(terms)), [term.size for term in terms])
    variance = np.array([term.spread**2 for term in terms])
    coefficients, rate, change = np.zeros(len(term_of)), start, np.inf
    for step in range(MAX_STEPS):
        shares = rows.shares(rate)
        gradient = design.T @ surplus(rows, shares, len(start))
        if change > 0.1:  # near the answer the last one serves
            curvature = information(rows, shares, design)
        if step < LEARNING_STEPS:
            pull = gradient + curvature @ coefficients
            variance = _learn(terms, term_of, variance, curvature, pull)
        precision = 1 / variance[term_of]
        move = np.linalg.solve(curvature + np.diag(precision), gradient - precision * coefficients)
        change = np.abs(design @ move).max()
        coefficients += move / max(change, 1)
        rate = start * np.exp(design @ coefficients)
        if step >= LEARNING_STEPS and change < TOLERANCE:
            return Fitted(rate, converged=True)
    return Fitted(rate, converged=False)


def surplus(rows: Comparisons, shares: Floats, cells: int) -> Floats:
    """The actions of each cell beyond those that the curve gives it."""
    totals = sum_by(rows.group, rows.actual)
    return sum_by(rows.cell, rows.actual - shares * totals[rows.group], cells)


def information(rows: Comparisons, shares: Floats, design: sparse.csr_array) -> Floats:
    """The Fisher information about the coefficients of `design`."""
    cells, width = design.shape
    totals = sum_by(rows.group, rows.actual)
    fitted = sum_by(rows.cell, shares * totals[rows.group], cells)
    matrix = (design.T @ design.multiply(fitted[:, None])).toarray()
    spent = sparse.csr_array(
        (shares * np.sqrt(totals)[rows.group], (rows.group, rows.cell)), (len(totals), cells)
    )
    if cells <= MAX_COEFFICIENTS:
        return np.asarray(matrix - (design.T @ (spent.T @ spent) @ design).toarray())
    batch = 10**7 // width
    for first in range(0, len(totals), batch):
        block = (spent[first : first + batch] @ design).toarray()
        matrix -= block.T @ block
    return np.asarray(matrix)


def _design(terms: list[Term]) -> sparse.csr_array:
    cell = np.arange(len(terms[0].level))
    blocks = [sparse.csr_array((t.value * np.ones(len(cell)), (cell, t.level))) for t in terms]
    return sparse.csr_array(sparse.hstack(blocks))


def _learn(
    terms: list[Term], term_of: Ints, variance: Floats, curvature: Floats, pull: Floats
) -> Floats:
    """MacKay's evidence update, held near the stated spread by one pseudo-coefficient."""
    precision = 1 / variance[term_of]
    covariance = np.linalg.inv(curvature + np.diag(precision))
    squares = sum_by(term_of, np.square(covariance @ pull))
    freedom = sum_by(term_of, 1 - precision * covariance.diagonal())
    stated = np.array([term.spread**2 for term in terms])
    return np.where([term.learnt for term in terms], (squares + stated) / (freedom + 1), stated)
