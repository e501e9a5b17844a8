"""The estimators of lift, diversity and loss, against known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from coec_spark.curve.verdict import CurveError
from coec_spark.evaluation.lift import Pages
from coec_spark.evaluation.losses import adjusted
from coec_spark.evaluation.reorder import by_value

PAGE, SLOT = np.divmod(np.arange(6_000), 6)
CURVE = (SLOT + 1.0) ** -0.7
PROMINENCE = np.log(CURVE) - np.log(CURVE).mean()


@pytest.mark.parametrize("slope_error", [0, 0.3])
def test_the_interval_covers_the_true_lift_nine_times_in_ten(slope_error):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        appeal = rng.uniform(0.05, 0.6, len(PAGE))
        clicks = (rng.random(len(PAGE)) < appeal * CURVE) * 1.0
        fitted = CURVE * np.exp(rng.normal(0, slope_error) * PROMINENCE)
        order = by_value(PAGE, appeal + rng.normal(0, 0.2, len(PAGE)))
        found = Pages(PAGE, SLOT, PROMINENCE, fitted, clicks).lift(order, CurveError(slope_error))
        covered.append(
            found["low"] <= appeal[order] @ CURVE / (appeal @ CURVE) - 1 <= found["high"]
        )
    assert 0.84 <= np.mean(covered) <= 0.96


def test_diversity_and_exposure_of_a_reversed_page():
    pages = Pages(PAGE, SLOT, PROMINENCE, CURVE, CURVE)
    logged, backward = np.arange(len(PAGE)), by_value(PAGE, SLOT * 1.0)
    brands = pd.Series(np.array(["a", "a", "a", "b", None, "c"])[SLOT])
    assert [pages.distinct_at_top(order, brands) for order in (logged, backward)] == [2, 3]
    shares = [pages.exposure_of_most_shown(order, SLOT) for order in (logged, backward)]
    assert shares == pytest.approx(CURVE[[0, 5]] / CURVE[:6].sum())
    assert replace(pages, actual=(PAGE == 7) * CURVE).rows_of_acted_pages.tolist() == [
        *range(42, 48)
    ]


def test_a_curve_that_is_too_steep_predicts_no_better_once_adjusted():
    logged = CURVE * np.exp(0.4 * PROMINENCE) / 4
    actual = np.random.default_rng(0).poisson(logged * 50) * 1.0
    true, confounded = (50 * each * logged.sum() / each.sum() for each in (CURVE, logged))
    assert adjusted(true, actual, [PROMINENCE], 1)[0] == pytest.approx(
        adjusted(confounded, actual, [PROMINENCE], 1)[0], rel=1e-3
    )
