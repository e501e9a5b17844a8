"""The curve with the appeal of what was shown held constant."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coec_spark.curve import loglinear
from coec_spark.curve.counts import Cells, Comparisons, Floats, share, sum_by
from coec_spark.curve.loglinear import Term

RANKER_SHARE = 0.3  # before any evidence, this much of the fall by position is the ranker's doing
CONTRADICTION = 3.0  # standard errors by which cleaner evidence overrules more plentiful evidence
ENOUGH_ACTIONS = 10  # compared with other positions, for a position to count as identified


@dataclass(frozen=True)
class Debiased:
    rate: Floats  # up to a common factor
    converged: bool
    evidence: str
    unidentified_positions: list[int]


def prominence(cells: Cells, shown: Floats, rate: Floats) -> Floats:
    """How good each cell's position is within its context: a log ratio, 0 on average."""
    if not rate.any():
        return np.zeros(len(rate))
    usual = share(sum_by(cells.setting, rate * shown), sum_by(cells.setting, shown))
    ratio = share(
        sum_by(cells.slot, rate * shown), sum_by(cells.slot, usual[cells.setting] * shown)
    )
    logs = np.log(np.maximum(ratio, 1e-3))[cells.slot]
    return np.asarray(logs - np.average(logs, weights=shown))


def fit_debiased(
    cells: Cells,
    start: Floats,
    trend: Floats,
    units: Comparisons,
    unit_days: Comparisons,
    randomized: Comparisons,
) -> Debiased:
    """Corrects `start` by the most plentiful evidence that cleaner evidence does not contradict.

    A unit across days is the most plentiful, but misleads if the ranker reacts to clicks. A unit
    within a day misleads only if the ranker is personalised. Randomized rows never mislead.
    """
    terms = [
        Term(np.zeros_like(cells.slot), 0.2, trend, learnt=False),
        Term(cells.slot, 0.03),
        *(Term(column, 0.05) for column in cells.context),
        *loglinear.interactions(cells, trend, 0.02),
    ]
    randomized = randomized.informative()
    rows, evidence = units.informative().beside(randomized), "units across days"
    fitted = loglinear.fit(rows, start, terms)
    for name, cleaner in (
        ("units within days", unit_days.informative().beside(randomized)),
        ("randomized rows", randomized),
    ):
        if _contradicts(cleaner, fitted.rate, trend):
            rows, evidence = cleaner, name
            fitted = loglinear.fit(rows, fitted.rate, terms)
    return Debiased(
        fitted.rate, fitted.converged, evidence, _unidentified(cells, rows, fitted.rate)
    )


def _contradicts(rows: Comparisons, rate: Floats, trend: Floats) -> bool:
    """A score test for a steeper or flatter curve."""
    shares = rows.shares(rate)
    pull = loglinear.surplus(rows, shares, len(rate)) @ trend
    variance = loglinear.information(rows, shares, sparse.csr_array(trend[:, None])).item()
    return bool(variance > 1e-6 and pull**2 > CONTRADICTION**2 * variance)


def _unidentified(cells: Cells, rows: Comparisons, rate: Floats) -> list[int]:
    slots = sparse.csr_array((np.ones(len(rate)), (np.arange(len(rate)), cells.slot)))
    compared = loglinear.information(rows, rows.shares(rate), slots).diagonal()
    return [int(position) for position in np.unique(cells.position)[compared < ENOUGH_ACTIONS]]
