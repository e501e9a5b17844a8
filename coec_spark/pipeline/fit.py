"""Spark reduces the facts to bounded counts, and the driver fits the model to them."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import ALL, NEVER
from coec_spark.curve.estimate import (
    UNIT,
    Observed,
    estimate,
    index_sample,
    needs_sample,
    ripe_shown,
)
from coec_spark.curve.model import Model
from coec_spark.curve.ripeness import ripeness_by_action
from coec_spark.facts.facts import Facts
from coec_spark.facts.ledger import ByDay, end_of_traffic
from coec_spark.features.priors import faded
from coec_spark.features.sums import Sum, carried_forward, contributions
from coec_spark.frames import total
from coec_spark.pipeline.combine import combine
from coec_spark.pipeline.snapshot import KeySums
from coec_spark.pipeline.state import Checkpoint
from coec_spark.read.fixed_curve import read_fixed_curve

SAMPLE_IMPRESSIONS = 2_500_000


def fit_model(facts: Facts, since: int | None, as_of: int) -> Model:
    """The curve and the priors, from the days between `since` and `as_of` alone."""
    model = fit_curve(facts, since, as_of)
    if not facts.config.learns_priors:
        return model
    idle = _idle_days(facts, since, as_of)
    traffic = facts.without(facts.ledger.totals(as_of - idle, as_of))
    sums = combine(traffic, [model], as_of, [Checkpoint(since or 0, since or 0)]).sums
    at_the_end = {key: carried_forward(rows, facts.config, -idle) for key, rows in sums.items()}
    return faded(KeySums.of(at_the_end, facts.config, model).with_priors(model), idle, facts.config)


def fit_first_model(facts: Facts, as_of: int) -> Model:
    """From the whole log. Where it can, it leaves the priors to the sums that are published."""
    return (fit_model if _idle_days(facts, None, as_of) else fit_curve)(facts, None, as_of)


def _idle_days(facts: Facts, since: int | None, as_of: int) -> int:
    """Those since the log's end, if they make a half-life.

    Sums that have faded teach nothing, so the priors are then learnt as of the end.
    """
    idle = as_of - end_of_traffic(facts.ledger.totals(since, as_of))
    half_lives = (
        facts.config.clock.length(each) for each in facts.config.half_lives if each != ALL
    )
    return idle if any(idle >= days for days in half_lives) else 0


def refit_days(config: Config, first_model: int, after: int, until: int) -> list[int]:
    if config.curve.refit == NEVER:
        return []
    step = config.clock.whole(config.curve.refit)
    return [day for day in range(first_model + step, until + 1, step) if day > after]


def window_start(config: Config, refit_day: int) -> int:
    return refit_day - config.clock.whole(config.curve.window)


def refit(facts: Facts, days: Iterable[int], totals: ByDay) -> list[Model]:
    """A date whose window holds no traffic gets no model, and so keeps the one before."""

    def has_traffic(since: int, as_of: int) -> bool:
        end = end_of_traffic({day: found for day, found in totals.items() if day < as_of})
        return end > since and bool(facts.ledger.totals(since, as_of))

    windows = ((window_start(facts.config, day), day) for day in days)
    return [fit_model(facts, *window) for window in windows if has_traffic(*window)]


def daily_models(facts: Facts, first: int, last: int) -> list[Model]:
    """Those that a daily update would fit, if it started on `first` and ran until `last`."""
    later = refit_days(facts.config, first, first, last)
    return [fit_model(facts, None, first), *refit(facts, later, facts.ledger.totals(None, last))]


def fit_curve(facts: Facts, since: int | None, as_of: int) -> Model:
    return fit_curves(facts, since, as_of, [facts.config])[0]


def fit_curves(
    facts: Facts, since: int | None, as_of: int, configs: Iterable[Config]
) -> list[Model]:
    """From one pass. The configs may differ from that of the facts in having a simpler method."""
    config, entries = facts.config, facts.ledger.usable(since, as_of)
    ripe = ripeness_by_action(entries, as_of, config)

    def collect(rows: DataFrame, *by: str) -> pd.DataFrame:
        return _collect(rows.where(f"{c.DAY} >= {since or 0}"), by, ripe, as_of, config)

    totals = collect(facts.by_cell, *c.octaves(config))
    if needs_sample(config):
        has_score = config.impressions.ranker_score and config.curve.method == "debiased"
        by = [UNIT, c.DAY, *([c.RANKER_SCORE] if has_score else [])]
        sample = collect(_sample(facts, entries[c.SHOWN].sum()), *by)
        sample[c.DAY] //= config.clock.per_day  # an hour holds too little to compare within it
    else:
        sample = totals.head(0).assign(**{UNIT: 0, c.DAY: 0})
    totals = totals[totals[c.CELL].isin(totals.loc[totals[c.SHOWN] > 0, c.CELL])]
    sample = sample[sample[c.SHOWN] > 0]
    # Cell ids that differ only in spelling become one row of the curve.
    cells = facts.cells.loc[totals[c.CELL].unique()]
    distinct = cells.groupby(list(cells.columns))
    row_of_cell = distinct.ngroup()
    totals, sample = (
        table.assign(**{c.CELL: row_of_cell.reindex(table[c.CELL]).to_numpy(np.int64)})
        for table in (totals, sample)
    )
    counts = Observed(distinct.size().index.to_frame(index=False), totals, index_sample(sample))
    return [
        estimate(each, counts, ripe, facts.context_types, as_of, _fixed_curve(facts, each))
        for each in configs
    ]


def _fixed_curve(facts: Facts, config: Config) -> pd.DataFrame | None:
    is_fixed = config.curve.method == "fixed"
    return read_fixed_curve(facts.rows.sparkSession, config) if is_fixed else None


def _collect(
    rows: DataFrame, by: Iterable[str], ripe: Mapping[str, list[float]], as_of: int, config: Config
) -> pd.DataFrame:
    """By `by`, CELL and RANDOMIZED: impressions, and each action's ripe impressions and total."""
    groups = [*by, c.CELL, c.RANDOMIZED]
    sums = [Sum(name, name) for name in (c.SHOWN, *map(c.actual, ripe))]
    sums += [Sum(name, name) for name in map(c.orders, config.order_amounts)]
    events = [name for name, action in config.actions.items() if action.source]
    sums += [Sum(ripe_shown(name), c.exposed(name, config), ripens_with=name) for name in events]
    added = contributions(rows, groups, sums, str(as_of), {as_of: ripe})
    table = total(added, groups, (each.name for each in sums)).toPandas()
    never_late = {ripe_shown(action): table[c.SHOWN] for action in ripe if action not in events}
    return table.assign(**never_late)


def _sample(facts: Facts, impressions: float) -> DataFrame:
    """Whole units, chosen by their values, so that no partitioning changes the sample."""
    config = facts.config
    unit = c.keys(config.unit)
    chosen = sql.sampled(unit, SAMPLE_IMPRESSIONS / impressions)
    rows = facts.rows.where(f"{chosen} and {sql.all_present(unit)}")
    orders = (f"{c.order_count(name, config)} as {c.orders(name)}" for name in config.order_amounts)
    return rows.selectExpr("*", f"{sql.hash_as_text(unit)} as {UNIT}", *orders)
