"""Adds the open days to the settled sums and scores them. A run is an update from no state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import in_days, spans, to_date, today
from coec_spark.errors import ConfigError
from coec_spark.features import sums
from coec_spark.features.activity import settled_history
from coec_spark.features.score import defaults, feature_table
from coec_spark.features.value import in_force
from coec_spark.logs.clean import Logs
from coec_spark.pipeline import guards
from coec_spark.pipeline.fit import count, fit_curve, refit, weigh
from coec_spark.pipeline.prepare import Prepared, prepare
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import WATCHED_DAYS, State, meaning_of, refit_days
from coec_spark.spark import at_once, union


@dataclass(frozen=True)
class Result:
    features: dict[str, DataFrame]
    defaults: pd.DataFrame
    rejected: DataFrame
    unmatched: DataFrame | None  # events that found no impression
    summary: dict[str, Any]
    state: State

    @property
    def model(self) -> Model:
        return self.state.models[-1]


def run(
    logs: Logs, config: Config, as_of: int | None, model_for: Callable[[int], Model] | None = None
) -> Result:
    """`model_for` gives the model to use for the run's day; without it one is fitted."""
    stage = Stages()
    with stage("Checking the log"):
        log = prepare(logs, config, as_of)
    with stage("Fitting the curve"):
        model = model_for(log.as_of) if model_for else fit_curve(log, None, log.as_of)
        model.refuse_other_config(config)
    return _advance(log, [model], None, {}, stage)


def update_day(config: Config, state: State | None, as_of: int | None) -> int:
    latest = state.day if state and config.timed else 0
    if as_of is not None and as_of < latest:
        raise ConfigError(
            f"as_of {to_date(as_of)} is before the last update, {to_date(latest)}. Sums only go "
            "forward: use `coec run --as-of` for an earlier day, or `coec update --rebuild`."
        )
    return as_of or max(today(config.timezone), latest)


def update(logs: Logs, config: Config, state: State | None, as_of: int | None) -> Result:
    as_of = update_day(config, state, as_of)
    if state is None or not config.timed:
        return run(logs, config, as_of)
    state.refuse_other_meaning(config)
    stage = Stages()
    with stage("Checking the log"):
        log = prepare(logs, config, as_of, state)
        guards.refuse_lost_rows(state, log.audit.days(None, as_of), config)
    with stage("Refitting the model"):
        models = [
            *state.models,
            *refit(log, refit_days(config, state.models[0].day, state.day, as_of)),
        ]
    settled = {
        key: sums.aged(state.sums[key], config, as_of - state.day)
        for key in config.keys
        if key in state.sums
    }
    notes = []
    if new_keys := state.new_keys(config):
        with stage("Filling new keys"):
            whole = prepare(logs, config, as_of, may_be_empty=True)
            fine = count(whole, models, None, as_of, state.settled_before).where(sums.SETTLED)
            settled |= {
                key: sums.for_key(fine, config, key, sums.names_of(config)) for key in new_keys
            }
            if gone := sorted(
                set(state.days) - set(whole.audit.days(None, as_of)) - config.skip_days
            ):
                notes.append(
                    f"the new keys {new_keys} lack {spans(gone)}: the log no longer holds them"
                )
    result = _advance(log, models, state, settled, stage)
    result.summary["warnings"] += notes
    return result


def _advance(
    log: Prepared,
    models: list[Model],
    state: State | None,
    settled: dict[str, DataFrame],
    stage: Stages,
) -> Result:
    config, as_of, names = log.config, log.as_of, sums.names_of(log.config)
    first = state.settled_before if state else None
    settled_before = max(as_of - config.open_days, first or 0) if config.timed else 0
    current, days = in_force(models, first), log.audit.days(first, as_of)

    def rows_of(fine: DataFrame, key: str) -> DataFrame:
        return union([sums.for_key(fine, config, key, names), *([settled[key]] if settled else [])])

    with stage("Counting"):
        fine, outcomes, summary = at_once(
            lambda: count(log, current, first, as_of, settled_before),
            lambda: guards.outcomes(log, current, first),
            log.summary,
        )
        if state:
            guards.refuse_vanished_actions(state, days, outcomes, config)
    with stage("Scoring"):
        weighed, models[-1] = weigh(
            {key: rows_of(fine, key) for key in config.keys}, config, models[-1]
        )
        model = models[-1]
        features, served, null_keys = at_once(
            lambda: {key: feature_table(weighed[key], config, key, model) for key in config.keys},
            lambda: defaults(fine.sparkSession, config, model),
            lambda: sums.null_keys(fine, config),
        )

    history = (
        {d: counts for d, counts in state.days.items() if d < state.settled_before} if state else {}
    )
    summary |= {
        "actions": {
            action: {
                n: sum(day[action][n] for day in outcomes.values()) for n in ("actual", "expected")
            }
            for action in config.actions
        },
        "keys": {key: {"null_key_impressions": nulls} for key, nulls in null_keys.items()},
        "model": model.summary(),
        "days": {str(to_date(day)): actions for day, actions in outcomes.items()},
        "timings": stage.seconds,
    }
    empty = []
    if state:
        empty = [
            d for d in range(state.settled_before, as_of) if d not in days and d >= min(state.days)
        ]
        summary["empty_days"] = [str(to_date(day)) for day in empty]
        summary["late"] = guards.late_arrivals(state, log.audit.days(None, as_of))
        if len(models) > len(state.models):
            summary["curve_drift"] = guards.drift(state.models[-1], model)
    summary["warnings"] = guards.warnings(summary, empty) + guards.model_warnings(model)
    closed = fine.where(sums.SETTLED)
    horizon = min(as_of - int(in_days(config.curve.window)), settled_before - WATCHED_DAYS)
    carried = State(
        to_date(as_of),
        settled_before,
        {key: sums.rolled_up(rows_of(closed, key), config, key) for key in config.keys},
        log.users and settled_history(log.users, settled_before, horizon),
        tuple(models),
        history | days,
        meaning_of(config),
    )
    return Result(features, served, log.rejected, log.unmatched, summary, carried)
