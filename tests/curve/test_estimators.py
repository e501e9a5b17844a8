import duckdb
import numpy as np
import pytest
from scipy.stats import gamma

from coec_spark.curve import interval, loglinear
from coec_spark.curve.counts import Cells, Comparisons, dispersion
from coec_spark.curve.debiased import RANKER_SHARE, prominence
from coec_spark.curve.empirical import fit_empirical
from coec_spark.curve.prior import fit_gamma
from coec_spark.curve.ripeness import fit_ripeness
from coec_spark.simulate.shop import Shop, World

CELL = np.arange(90)
CELLS = Cells(CELL % 10 + 1, [CELL // 30, CELL // 10 % 3])


def error(rate, truth, shown):
    return np.average(abs(rate / (rate @ shown) / (truth / (truth @ shown)) - 1), weights=shown)


def fitted(**world):
    """The debiased fit to a shop, its error, and the error of the plain rate."""
    shop = Shop(World(queries=500, **world), seed=1)
    days = [shop.draw(8_000) for _ in range(10)]
    log = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
    cell = (log["device"] * 3 + log["page_type"]) * 10 + log["position"] - 1
    unit, random, clicks = (
        log["query"] * 20 + log["candidate"],
        log["randomized"],
        log["click"] * 1.0,
    )
    day = np.arange(len(cell)) * 10 // len(cell)
    shown = np.bincount(cell) * 1.0
    plain = fit_empirical(CELLS, shown, np.bincount(cell, clicks), None).rate
    trend = prominence(CELLS, shown, plain)
    fit = fit_debiased(
        CELLS,
        plain * np.exp(-RANKER_SHARE * trend),
        trend,
        Comparisons(unit, cell, ~random * 1.0, clicks * ~random),
        Comparisons(unit * 10 + day, cell, ~random * 1.0, clicks * ~random),
        Comparisons(CELLS.setting[cell], cell, random * 1.0, clicks * random),
    )
    assert fit.converged
    return fit, error(fit.rate, shop.curve.ravel(), shown), error(plain, shop.curve.ravel(), shown)


@pytest.mark.parametrize(
    ("world", "evidence"),
    [
        ({}, "units across days"),
        ({"grid": True}, "units across days"),
        ({"page_noise": 0, "day_noise": 0.4}, "units across days"),
        ({"taste": 0.5, "randomized": 0.2}, "randomized rows"),
    ],
)
def test_the_ranker_is_taken_out_of_the_curve(world, evidence):
    fit, debiased, plain = fitted(**world)
    assert debiased < 0.05 < 0.15 < plain
    assert (fit.evidence, fit.unidentified_positions) == (evidence, [])


def test_an_order_that_never_changes_is_reported_as_unidentified():
    assert fitted(page_noise=0, day_noise=0)[0].unidentified_positions == list(range(1, 11))


def test_running_out_of_steps_is_not_called_convergence(monkeypatch):
    monkeypatch.setattr(loglinear, "MAX_STEPS", 2)
    assert not fit_empirical(CELLS, np.full(90, 100.0), 30.0 / CELLS.position, None).converged


@pytest.mark.parametrize("sizes", [(3, 3, 4, 5, 12, 8), (1500,)])
def test_thin_cells_borrow_from_the_columns_taken_apart(sizes):
    rng = np.random.default_rng(0)
    *context, slot = (axis.ravel() for axis in np.indices((*sizes, 5)))
    truth = 0.2 / (slot + 1) * np.prod([rng.lognormal(0, 0.3, c.max() + 1)[c] for c in context], 0)
    shown = np.full(len(slot), 6.0 if len(sizes) > 1 else 300.0)
    actual = rng.poisson(truth * shown) * 1.0
    rate = fit_empirical(Cells(slot + 1, context), shown, actual, None).rate
    assert error(rate, truth, shown) < error(actual / shown, truth, shown) / 2.2
    assert rate.min() > 0


def test_the_prior_is_recovered():
    rng = np.random.default_rng(0)
    hints = np.column_stack([np.ones(20_000), rng.normal(size=20_000)])
    expected = rng.lognormal(1, 1, 20_000)
    actual = rng.poisson(expected * rng.gamma(8, np.exp(hints @ [0.2, 0.5]) / 8)) * 1.0
    shape, weights = fit_gamma(actual, expected, hints)
    assert shape == pytest.approx(8, rel=0.1)
    assert weights == pytest.approx([0.2, 0.5], abs=0.02)


def test_the_dispersion_of_money_is_an_order_whatever_the_units_appeal():
    rng = np.random.default_rng(0)
    unit = np.arange(50_000) // 10
    money = 40.0 * rng.poisson(rng.lognormal(0, 1, 5_000)[unit])
    rows = Comparisons(unit, np.zeros_like(unit), np.full(len(unit), 20.0), money)
    assert dispersion(rows, np.ones(1)) == pytest.approx(40, rel=0.05)


def test_ripeness_is_not_misled_by_days_too_young_to_show_late_events():
    age, delay = np.tril_indices(10)
    actual = np.array([5.0, 3, 2, *[0] * 7])[delay] * (20 - age)
    assert fit_ripeness(age, delay, actual, 4) == pytest.approx([0.5, 0.8, 1, 1])


@pytest.mark.parametrize("shape", [2, 10, 500])
def test_the_interval_is_the_gamma_distributions(shape):
    low, high = duckdb.sql(
        f"select {interval.low('1', shape)} a, {interval.high('1', shape)} b"
    ).fetchall()[0]
    assert gamma.cdf([low, high], shape, scale=1 / shape) == pytest.approx([0.05, 0.95], abs=0.003)
