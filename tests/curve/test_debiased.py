"""The debiased curve and its verdict, on shops whose rankers mislead in known ways."""

from functools import cache

import numpy as np
import pytest

from coec_spark.curve.counts import Comparisons
from coec_spark.curve.debiased import RANKER_SHARE, Debiaser, prominence
from coec_spark.curve.empirical import fit_empirical
from coec_spark.curve.sample import NO_SCORE, Sample, score_bands
from coec_spark.simulate.shop import Shop, World
from tests.curve.test_estimators import CELLS, error

STATIC = {"page_noise": 0, "day_noise": 0}


@cache
def drawn(world):
    shop = Shop(world, seed=1)
    days = [shop.draw(8_000) for _ in range(10)]
    return shop, {name: np.concatenate([day[name] for day in days]) for name in days[0]}


def fitted(has_score=False, **world):
    """The debiased fit to a shop, its error, and the error of the plain rate."""
    shop, log = drawn(World(queries=500, **world))
    cell = (log["device"] * 3 + log["page_type"]) * 10 + log["position"] - 1
    unit, random = log["query"] * 20 + log["candidate"], log["randomized"]
    day, clicks = np.arange(len(cell)) * 10 // len(cell), log["click"] * 1.0
    # The scale changes in mid-log, and a tenth of the scores are missing.
    score = np.where(day < 5, np.exp(log["ranker_score"]), 40 * log["ranker_score"] - 7)
    score[(log["page"] % 10 == 0) | (not has_score)] = np.nan
    shown = np.bincount(cell) * 1.0
    plain = fit_empirical(CELLS, shown, np.bincount(cell, clicks), None).rate
    trend = prominence(CELLS, shown, plain)
    fit = Debiaser(
        CELLS,
        plain * np.exp(-RANKER_SHARE * trend),
        trend,
        Sample(unit, day, score_bands(score, day), cell, ~random * 1.0, clicks * ~random),
        Comparisons(CELLS.whole_context[cell], cell, random * 1.0, clicks * random),
    ).lead()
    assert fit.converged
    return fit, error(fit.rate, shop.curve.ravel(), shown), error(plain, shop.curve.ravel(), shown)


@pytest.mark.parametrize(
    ("world", "evidence", "verdict"),
    [
        ({}, "units across days", "sound"),
        ({"has_score": True}, "units across days", "sound"),
        ({"grid": True}, "units across days", "sound"),
        ({"page_noise": 0, "day_noise": 0.4}, "units across days", "sound"),
        ({"taste": 0.5, "randomized": 0.2}, "randomized rows", "corrected"),
        ({"taste": 0.5, "has_score": True}, "units at one ranker score", "corrected"),
        (STATIC | {"has_score": True}, "rows with one ranker score", "corrected"),
    ],
)
def test_the_ranker_is_taken_out_of_the_curve(world, evidence, verdict):
    fit, debiased, plain = fitted(**world)
    assert debiased < 0.05 < 0.15 < plain
    assert (fit.finding.evidence, fit.finding.verdict.name) == (evidence, verdict)
    assert fit.unidentified_positions == []
    assert (fit.finding.confounding > 0.05) == ("taste" in world)


def test_without_a_score_the_shifts_between_days_correct_for_taste():
    fit, debiased, plain = fitted(taste=0.5)
    assert debiased < 0.15 < 0.3 < plain
    assert fit.finding.evidence == "shifts between days"
    assert "impressions.ranker_score" in fit.finding.verdict.remedy


def test_a_ranker_that_only_learns_is_not_taken_for_a_personalised_one():
    fit, debiased, _ = fitted(learns=True)
    assert (fit.finding.evidence, debiased < 0.05) == ("units within days", True)


@pytest.mark.parametrize("world", [{"day_noise": 0}, {"learns": True}])
def test_taste_that_the_shifts_are_too_few_to_show_leaves_the_curve_doubtful(world):
    verdict = fitted(taste=0.5, **world)[0].finding.verdict
    assert (verdict.name, "personalised" in verdict.reason) == ("doubtful", True)


def test_a_random_order_needs_no_such_check():
    assert fitted(page_noise=100)[0].finding.verdict.name == "sound"


def test_an_order_that_never_changes_is_reported_as_unidentified():
    fit = fitted(**STATIC)[0]
    assert fit.unidentified_positions == list(range(1, 11))
    assert fit.finding.verdict.name == "doubtful"


def test_bands_follow_only_the_order_of_each_days_scores():
    score, day = np.tile([-3.0, np.nan, 0.5, 0.5, 9.0], 2), np.arange(10) // 5
    bands = score_bands(np.where(day, np.exp(score), score), day).reshape(2, 5)
    assert list(bands[0]) == list(bands[1])
    assert NO_SCORE == bands[0, 1] < bands[0, 0] < bands[0, 2] == bands[0, 3] < bands[0, 4]
