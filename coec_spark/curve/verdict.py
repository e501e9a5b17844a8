"""How far a curve can be trusted, why, and what would make it better."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from coec_spark.curve.counts import Floats
from coec_spark.curve.grades import FREE_OF_TASTE, Grade
from coec_spark.curve.shifts import Tilt

BELIEF_ERROR = 0.2  # of the slope that is believed before any evidence
IDENTIFIED = 0.1  # a slope with a larger standard error rests mostly on that belief
_PRECISE = 0.15  # a correction with a larger one is doubtful
_SHIFTS_BIAS = 0.1  # by which the day-to-day shifts tend to over-correct

_LOG_SCORE = (
    "log the score that the ranker sorts by, and set impressions.ranker_score; or shuffle a few "
    "pages, and set curve.randomized"
)
_SHUFFLE = "shuffle a few pages, and set curve.randomized"
_CORRECTIONS = {
    Grade.UNIT_SCORE: (
        "the ranker knows more than the unit, as a personalised one does, so units were compared "
        "at one ranker score"
    ),
    Grade.UNIT_DAY: "the ranker follows clicks, so units were compared within days",
    Grade.UNIT_DAY_SCORE: (
        "the ranker knows more than the unit, and its scores change their meaning, so units were "
        "compared at one ranker score within days"
    ),
    Grade.RANDOMIZED: "the ranked pages contradict the randomized ones, so only those were used",
}


@dataclass(frozen=True)
class CurveError:
    """Standard errors of a curve's logarithm: of its slope, and of each position apart."""

    slope: float = BELIEF_ERROR
    by_position: dict[int, float] = field(default_factory=dict)

    def at(self, positions: Iterable[int]) -> Floats:
        return np.array([self.by_position.get(position, 0.0) for position in positions])


@dataclass(frozen=True)
class Verdict:
    name: Literal["sound", "corrected", "doubtful"]
    reason: str
    remedy: str | None = None
    slope_error: float = 0  # that scores must allow for


UNCHECKED = Verdict(
    "doubtful",
    "the curve was not checked for the ranker's bias",
    'fit a new one, with curve.method = "debiased"',
)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What the commonest action shows about the ranker. Errors are standard errors of a slope."""

    grade: Grade
    error: float  # of that grade's evidence
    rules_out_taste: bool  # by evidence that a personalised ranker cannot mislead
    tilt: Tilt | None  # if the day-to-day shifts contradict the grade
    compares_scores: bool  # as units move too little, those with one score are compared
    is_order_random: bool
    has_score: bool
    taste_bias: float = 0  # by how much units within days overstate the slope
    feedback_bias: float = 0  # by how much units across days understate theirs

    @property
    def confounding(self) -> float:
        """A variance, for each of prominence. What misled the curve misleads a key's counts too.

        A key that is shown only to those who like it looks too good. One that rose by its own
        clicks has them counted twice, as its placement is a hint.
        """
        return self.verdict.slope_error**2 + self.taste_bias**2 + 2 * self.feedback_bias**2

    @property
    def evidence(self) -> str:
        if self.tilt:
            return "shifts between days"
        return "rows with one ranker score" if self.compares_scores else self.grade.value

    @property
    def verdict(self) -> Verdict:
        remedy = _SHUFFLE if self.has_score else _LOG_SCORE
        if self.tilt:
            error = min((self.tilt.error**2 + _SHIFTS_BIAS**2) ** 0.5, BELIEF_ERROR)
            reason = (
                "the ranker is personalised: a unit gains less when a whole day moves it up than "
                "when one page does, so the slope comes from the shifts between days"
            )
            is_precise = self.tilt.error <= _PRECISE
            return Verdict("corrected" if is_precise else "doubtful", reason, remedy, error)
        if self.compares_scores:
            reason = "the order hardly changes, so units with the same ranker score were compared"
            return Verdict("corrected", reason, _SHUFFLE)
        if self.error > IDENTIFIED:
            reason = f"{self.grade} say too little, so the curve rests partly on the prior"
            return Verdict("doubtful", reason, remedy, min(self.error, BELIEF_ERROR))
        if not (self.grade in FREE_OF_TASTE or self.is_order_random or self.rules_out_taste):
            reason = (
                "the log cannot show whether the ranker is personalised, which would steepen it"
            )
            return Verdict("doubtful", reason, remedy, BELIEF_ERROR)
        if self.grade in _CORRECTIONS:
            return Verdict("corrected", _CORRECTIONS[self.grade])
        return Verdict("sound", "units move between positions, and no check finds a bias")
