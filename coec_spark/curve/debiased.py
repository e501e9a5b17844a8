"""The curve with the appeal of what was shown held constant."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from coec_spark.curve import loglinear
from coec_spark.curve.counts import Cells, Comparisons, Floats, share, sum_by
from coec_spark.curve.grades import CLEANER, FREE_OF_TASTE, WITHIN_DAY, WITHIN_SCORE, Grade
from coec_spark.curve.loglinear import Fitted, Term
from coec_spark.curve.sample import Sample
from coec_spark.curve.shifts import Tilt, tilt_by_shifts
from coec_spark.curve.verdict import BELIEF_ERROR, IDENTIFIED, CurveError, Finding

RANKER_SHARE = 0.3  # before any evidence, this much of the fall by position is the ranker's doing
CONTRADICTION = 3.0  # standard errors by which cleaner evidence overrules more plentiful evidence
ENOUGH_ACTIONS = 10  # compared with other positions, for a position to count as identified
_POSITION_ERROR = 0.05  # of a position beside its neighbours, where nothing is compared
_RANDOM_ORDER = 0.02  # the most of the variance in prominence that may lie between units


@dataclass(frozen=True)
class Debiased(Fitted):
    finding: Finding
    unidentified_positions: list[int]
    error: CurveError


def prominence(cells: Cells, shown: Floats, rate: Floats) -> Floats:
    """How good each cell's position is within its context: a log ratio, 0 on average."""
    if not rate.any():
        return np.zeros(len(rate))
    usual = share(sum_by(cells.whole_context, rate * shown), sum_by(cells.whole_context, shown))
    ratio = share(
        sum_by(cells.slot, rate * shown), sum_by(cells.slot, usual[cells.whole_context] * shown)
    )
    logs = np.log(np.maximum(ratio, 1e-3))[cells.slot]
    return np.asarray(logs - np.average(logs, weights=shown))


@dataclass(frozen=True)
class Debiaser:
    """Corrects one action's starting curve."""

    cells: Cells
    start: Floats
    trend: Floats  # each cell's prominence
    sample: Sample
    randomized: Comparisons  # grouped by context

    def lead(self) -> Debiased:
        """By the most plentiful evidence that no cleaner evidence contradicts."""
        for grade in (each for each in CLEANER if each in self._evidence):
            rows = self._evidence[grade]
            fitted = self._fit(rows)
            tests = {g: self._test(self._evidence.get(g), fitted.rate) for g in CLEANER[grade]}
            if all(abs(test.z) <= CONTRADICTION for test in tests.values()):
                break
        error = self._test(rows, fitted.rate).error
        shifts = Tilt()
        if grade not in FREE_OF_TASTE:
            shifts = tilt_by_shifts(self.sample, fitted.rate, self.trend)
        checks = [shifts, *(test for each, test in tests.items() if each in FREE_OF_TASTE)]
        finding = Finding(
            grade=grade,
            error=error,
            rules_out_taste=any(each.slope - 2 * each.error > -RANKER_SHARE for each in checks),
            tilt=_with_belief(shifts) if shifts.z < -CONTRADICTION else None,
            compares_scores=error > IDENTIFIED >= self._test(self._by_band, self.start).error,
            is_order_random=self._is_order_random(),
            has_score=bool(self.sample.band.any()),
        )
        corrected = self._corrected(finding, None if finding.compares_scores else fitted)
        if grade == Grade.UNIT and not finding.tilt:
            return corrected
        return replace(corrected, finding=self._with_biases(finding, corrected.rate))

    def follow(self, finding: Finding) -> Debiased:
        """As a commoner action was. `start` holds that one's correction, with its tilt."""
        if finding.tilt:  # the rows share the bias that the tilt takes out
            start = self.start * np.exp(-finding.tilt.slope * self.trend)
            return replace(self, start=start)._corrected(finding)
        return self._corrected(finding)

    def _with_biases(self, finding: Finding, rate: Floats) -> Finding:
        """Each is shrunk by its standard error, so that thin evidence shows none."""

        def slope(grade: Grade, otherwise: float) -> float:
            test = self._test(self._evidence[grade], rate)
            return otherwise + _trust(test) * (test.slope - otherwise)

        across = slope(Grade.UNIT, 0)
        within = slope(Grade.UNIT_DAY, across)
        return replace(finding, taste_bias=within, feedback_bias=within - across)

    def _corrected(self, finding: Finding, fitted: Fitted | None = None) -> Debiased:
        rows = self._rows(finding.grade)
        if finding.compares_scores:
            rows = rows.beside(self._by_band)
        fitted = fitted or self._fit(rows)
        rate = fitted.rate * np.exp((finding.tilt or Tilt()).slope * self.trend)
        positions, compared = np.unique(self.cells.position), _compared(self.cells, rows, rate)
        unidentified = positions[compared < ENOUGH_ACTIONS].tolist()
        by_chance = (self._test(rows, rate).error ** -2 + BELIEF_ERROR**-2) ** -0.5
        by_position = (compared + _POSITION_ERROR**-2) ** -0.5
        error = CurveError(
            max(by_chance, finding.verdict.slope_error),
            dict(zip(positions.tolist(), by_position.tolist(), strict=True)),
        )
        return Debiased(rate, fitted.converged, finding, unidentified, error)

    @cached_property
    def _evidence(self) -> dict[Grade, Comparisons]:
        has_score = self.sample.band.any()
        return {g: self._rows(g) for g in CLEANER if has_score or g not in WITHIN_SCORE}

    def _rows(self, grade: Grade) -> Comparisons:
        """Randomized rows never mislead, so every grade has them."""
        randomized = self.randomized.informative()
        if grade == Grade.RANDOMIZED:
            return randomized
        ranked = self.sample.by_unit(
            within_day=grade in WITHIN_DAY, within_band=grade in WITHIN_SCORE
        )
        return ranked.beside(randomized)

    @cached_property
    def _by_band(self) -> Comparisons:
        return self.sample.by_band(self.start)

    def _fit(self, rows: Comparisons) -> Fitted:
        cells = self.cells
        terms = [
            Term(np.zeros_like(cells.slot), BELIEF_ERROR, self.trend, learnt=False),
            Term(cells.slot, 0.03),
            *(Term(column, 0.05) for column in cells.context),
            *loglinear.interactions(cells, self.trend, 0.02),
        ]
        return loglinear.fit(rows, self.start, terms)

    def _test(self, rows: Comparisons | None, rate: Floats) -> Tilt:
        """A score test for a steeper or flatter curve."""
        if rows is None:
            return Tilt()
        shares = rows.shares(rate)
        pull = float(loglinear.surplus(rows, shares, len(rate)) @ self.trend)
        design = sparse.csr_array(self.trend[:, None])
        if (information := loglinear.information(rows, shares, design).item()) < 1e-6:
            return Tilt()
        return Tilt(pull / information, information**-0.5, pull / information**0.5)

    def _is_order_random(self) -> bool:
        """Whether a unit's position on one page says next to nothing of that on another."""
        unit, shown = self.sample.unit, self.sample.shown
        own, pages = self.trend[self.sample.cell], sum_by(unit, shown)
        if not (repeated := pages > 1).any():
            return False
        own = own - np.average(own, weights=shown)
        squares = sum_by(unit, shown * own**2)
        products = share(sum_by(unit, shown * own) ** 2 - squares, pages - 1)
        return bool(products[repeated].sum() < _RANDOM_ORDER * squares[repeated].sum())


def _with_belief(tilt: Tilt) -> Tilt:
    """A noisy tilt is drawn toward what the ranker is believed to add."""
    return replace(tilt, slope=-RANKER_SHARE + _trust(tilt) * (tilt.slope + RANKER_SHARE))


def _trust(tilt: Tilt) -> float:
    return 1 / (1 + (tilt.error / BELIEF_ERROR) ** 2)


def _compared(cells: Cells, rows: Comparisons, rate: Floats) -> Floats:
    """For each position, the actions that are compared with those of others."""
    slots = sparse.csr_array((np.ones(len(rate)), (np.arange(len(rate)), cells.slot)))
    return np.maximum(loglinear.information(rows, rows.shares(rate), slots).diagonal(), 0)
