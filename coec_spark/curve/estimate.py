"""From counts by cell, and a sample of units, to a curve for every action."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.counts import (
    Cells,
    Comparisons,
    Floats,
    binary_dispersion,
    dispersion,
    share,
    sum_by,
)
from coec_spark.curve.debiased import RANKER_SHARE, Debiased, Debiaser, prominence
from coec_spark.curve.empirical import fit_empirical, refine
from coec_spark.curve.loglinear import Fitted
from coec_spark.curve.model import Model
from coec_spark.curve.orders import Orders
from coec_spark.curve.sample import Sample, score_bands
from coec_spark.curve.verdict import UNCHECKED
from coec_spark.days import to_date

UNIT, _BAND = "_unit", "_band"


def ripe_shown(action: str) -> str:
    """The column of impressions, each counted as far as its events could have arrived."""
    return f"_ripe_shown_{action}"


def needs_sample(config: Config) -> bool:
    """Units give the debiased curve, and the variance of counts and amounts."""
    smooths = config.curve.method == "empirical" and config.curve.shrinkage != 0
    varies = any(action.kind != "binary" for action in config.actions.values())
    return config.curve.method == "debiased" or (varies and (smooths or config.learns_priors))


@dataclass(frozen=True)
class Observed:
    """Both tables hold RANDOMIZED, the cell's row in `cells`, and ripe impressions and actions."""

    cells: pd.DataFrame  # position and context, sorted
    totals: pd.DataFrame  # also by the octave of each amount
    sample: pd.DataFrame  # also by UNIT, day and ranker score; see `index_sample`

    def by_cell(self, column: str, randomized_only: bool = False) -> Floats:
        rows = self.totals[self.totals[c.RANDOMIZED]] if randomized_only else self.totals
        return sum_by(rows[c.CELL].to_numpy(), rows[column].to_numpy(), len(self.cells))

    def ranked(self, action: str, column: str, noise: float) -> Sample:
        kept = ~self.sample[c.RANDOMIZED].to_numpy(bool)
        names = (UNIT, c.DAY, _BAND, c.CELL, ripe_shown(action), column)
        units, day, band, cell, shown, actual = (self.sample[n].to_numpy()[kept] for n in names)
        return Sample(units, day, band, cell, shown, actual / noise)

    def dispersion(self, action: str) -> float:
        names = (UNIT, c.CELL, ripe_shown(action), c.actual(action))
        units = Comparisons(*(self.sample[name].to_numpy() for name in names))
        rate = share(self.by_cell(c.actual(action)), self.by_cell(ripe_shown(action)))
        return dispersion(units, rate)

    def bounded(self, orders: dict[str, Orders]) -> "Observed":
        """With the outliers among the amounts replaced."""

        def bound(table: pd.DataFrame) -> pd.DataFrame:
            amounts = {
                c.actual(name): each.bounded(*_amount_and_orders(table, name))
                for name, each in orders.items()
            }
            return table.assign(**amounts)

        return replace(self, totals=bound(self.totals), sample=bound(self.sample))


def estimate(
    config: Config,
    logged: Observed,
    ripe: dict[str, list[float]],
    context: dict[str, str],
    as_of: int,
    fixed: pd.DataFrame | None,
) -> Model:
    table = logged.cells
    levels = [pd.factorize(table[column], sort=True)[0] for column in c.contexts(config)]
    cells = Cells(table[c.POSITION].to_numpy(np.int64), levels)
    orders = {
        name: Orders.of(*_amount_and_orders(logged.totals, name)) for name in config.order_amounts
    }
    observed = logged.bounded({} if config.is_curve_plain else orders)
    shown = {name: observed.by_cell(ripe_shown(name)) for name in config.actions}
    actual = {name: observed.by_cell(c.actual(name)) for name in config.actions}
    noise = {  # how much of each action is as noisy as one click
        name: 1.0 if action.kind == "binary" else observed.dispersion(name)
        for name, action in config.actions.items()
    }
    # What each curve is fitted to, with its noise. For an amount, that is how often.
    counted = {name: (c.actual(name), noise[name]) for name in config.actions}
    counted |= {name: (c.orders(name), 1.0) for name in orders if not config.is_curve_plain}
    fits, trend = _fit_shapes(config, cells, observed, counted)

    def rate(name: str) -> Floats:
        if not (shape := fits[name].rate).any():
            return shape
        if counted[name][0] == c.orders(name):  # orders may be larger in some contexts
            level = actual[name].sum() / (shape @ shown[name]) / noise[name]
            shape = refine(
                shape * level, cells.whole_context, shown[name], actual[name] / noise[name]
            )
        return np.asarray(shape * (actual[name].sum() / (shape @ shown[name])))

    rates, impressions = {name: rate(name) for name in config.actions}, observed.by_cell(c.SHOWN)
    curves = [
        table.assign(
            action=name,
            impressions=impressions,
            actual=logged.by_cell(c.actual(name)),
            rate=rates[name],
        )
        for name in config.actions
    ]
    if fixed is not None:
        curves = [_with_fixed_rates(curve, fixed) for curve in curves]
    finding = next((fit.finding for fit in fits.values() if isinstance(fit, Debiased)), None)
    verdict = finding.verdict if finding else UNCHECKED
    spread = float(np.average(trend**2, weights=impressions))
    return Model(
        as_of=to_date(as_of),
        method=config.curve.method,
        context=context,
        cells=pd.concat(curves, ignore_index=True),
        prominence=dict(zip(cells.position.tolist(), trend.tolist(), strict=True)),
        ripe=ripe,
        dispersion={
            name: binary_dispersion(shown[name], rates[name]) if a.kind == "binary" else noise[name]
            for name, a in config.actions.items()
        },
        mean_rate={name: float(actual[name].sum() / (shown[name].sum() or 1)) for name in actual},
        orders=orders,
        verdict=verdict,
        errors={name: fit.error for name, fit in fits.items() if isinstance(fit, Debiased)},
        doubt=verdict.slope_error**2 * spread,
        confounding=finding.confounding * spread if finding else 0,
        diagnostics={name: _diagnostics(fits[name]) for name in config.actions},
    )


def index_sample(sample: pd.DataFrame) -> pd.DataFrame:
    """Numbers the units, and puts the ranker's scores in bands."""
    day, band = sample[c.DAY].to_numpy(np.int64), np.zeros(len(sample), np.int64)
    if c.RANKER_SCORE in sample:
        score = sample[c.RANKER_SCORE].mask(sample[c.RANDOMIZED])
        band = score_bands(score.to_numpy(np.float64), day)
    units = pd.factorize(sample[UNIT], sort=True)[0]
    return sample.assign(**{UNIT: units, c.DAY: day, _BAND: band})


def _fit_shapes(
    config: Config, cells: Cells, observed: Observed, counted: dict[str, tuple[str, float]]
) -> tuple[dict[str, Fitted], Floats]:
    """Each action's curve up to a factor, and each cell's prominence.

    The commonest action leads. What it shows about the ranker holds for the others, which start
    from its correction.
    """
    counts = {name: observed.by_cell(column) / noise for name, (column, noise) in counted.items()}
    shown = {name: observed.by_cell(ripe_shown(name)) for name in counts}
    shrinkage = None if config.curve.shrinkage == "auto" else config.curve.shrinkage
    fits = {name: fit_empirical(cells, shown[name], counts[name], shrinkage) for name in counts}
    leader, *others = sorted(counts, key=lambda name: -round(counts[name].sum(), 6))
    trend = prominence(cells, shown[leader], fits[leader].rate)
    if config.curve.method != "debiased" or not counts[leader].any():
        return fits, trend

    def debiaser(name: str, correction: Floats) -> Debiaser:
        column, noise = counted[name]
        shuffled = observed.by_cell(ripe_shown(name), True), observed.by_cell(column, True) / noise
        randomized = Comparisons.within(cells.whole_context, *shuffled)
        start = fits[name].rate * correction
        return Debiaser(cells, start, trend, observed.ranked(name, column, noise), randomized)

    belief, plain = np.exp(-RANKER_SHARE * trend), fits[leader].rate
    led = debiaser(leader, belief).lead()
    correction = np.where(plain > 0, share(led.rate, plain), belief)
    debiased = {leader: led} | {
        name: debiaser(name, correction).follow(led.finding)
        for name in others
        if counts[name].any()
    }
    return fits | {
        name: replace(fit, converged=fit.converged and fits[name].converged)
        for name, fit in debiased.items()
    }, trend


def _diagnostics(fit: Fitted) -> dict[str, Any]:
    if not isinstance(fit, Debiased):
        return {"converged": fit.converged}
    return {
        "converged": fit.converged,
        "evidence": fit.finding.evidence,
        "unidentified_positions": fit.unidentified_positions,
        "has_ranker_score": fit.finding.has_score,
    }


def _amount_and_orders(table: pd.DataFrame, action: str) -> tuple[Floats, Floats]:
    return table[c.actual(action)].to_numpy(), table[c.orders(action)].to_numpy()


def _with_fixed_rates(curve: pd.DataFrame, fixed: pd.DataFrame) -> pd.DataFrame:
    """The given cells and rates, beside what the log holds for them."""
    given = fixed[fixed["action"] == curve["action"].iloc[0]]
    if given.empty:
        return curve
    cell = list(given.columns.drop("rate"))
    merged: pd.DataFrame = given.merge(curve.drop(columns="rate"), "left", cell, sort=True)
    return merged.fillna(0).reindex(columns=curve.columns)
