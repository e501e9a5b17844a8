import duckdb
import numpy as np
import pytest
from scipy.stats import gamma

from coec_spark.curve import interval, loglinear
from coec_spark.curve.counts import Cells, Comparisons, dispersion
from coec_spark.curve.empirical import fit_empirical
from coec_spark.curve.orders import Orders, fit_size_prior
from coec_spark.curve.prior import fit_gamma
from coec_spark.curve.ripeness import fit_ripeness

CELL = np.arange(90)
CELLS = Cells(CELL % 10 + 1, [CELL // 30, CELL // 10 % 3])


def error(rate, truth, shown):
    return np.average(abs(rate / (rate @ shown) / (truth / (truth @ shown)) - 1), weights=shown)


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


@pytest.mark.parametrize("outliers", [[], [1e6], [1e6, 5e6, 1e9]])
def test_a_few_huge_orders_count_as_large_ordinary_ones(outliers):
    usual = np.random.default_rng(0).lognormal(3.5, 1, 2_000)
    amounts = np.append(usual, outliers)
    orders = Orders.of(amounts, np.ones(len(amounts)))
    assert orders.mean == pytest.approx(usual.mean(), rel=0.04 if outliers else 1e-9)
    assert usual.max() < orders.limit < 1e6


def test_the_prior_of_order_sizes_is_recovered():
    rng, keys = np.random.default_rng(0), 20_000
    known, orders = rng.integers(2, size=keys) * 1.0, rng.integers(1, 9, keys) * 1.0
    siblings = known * rng.normal(size=keys)
    size = 0.8 * siblings + rng.normal(size=keys) * np.sqrt(0.1 + 0.9 * (1 - known))
    seen = size + rng.normal(-0.4 / (2 * orders), np.sqrt(0.4 / orders))
    prior = fit_size_prior(seen, orders, known, siblings)
    assert prior.weights == pytest.approx([0, 0, 0.8], abs=0.03)
    assert (prior.between, prior.unknown, prior.within) == pytest.approx((0.1, 0.9, 0.4), rel=0.15)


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
