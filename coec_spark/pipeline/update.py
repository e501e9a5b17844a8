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
from coec_spark.pipeline import guards, summary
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
    """Today; or tomorrow, if a run has already counted a part of today."""
    now, latest = today(config.timezone), state.day if state and config.timed else 0
    as_of = as_of or now + (latest == now + 1)
    if as_of < latest:
        raise ConfigError(
            f"as_of {to_date(as_of)} is before the last update, {to_date(latest)}. Sums only go "
            "forward: use `coec run --as-of` for an earlier day, or `coec update --rebuild`."
        )
    return as_of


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
        due = refit_days(config, state.models[0].day, state.day, as_of)
        models = [*state.models, *refit(log, due)]
    carried = {key: sums.aged(rows, config, as_of - state.day) for key, rows in state.sums.items()}
    gone = []
    if new_keys := state.new_keys(config):
        with stage("Filling new keys"):
            whole = prepare(logs, config, as_of, may_be_empty=True)
            fine = count(whole, models, None, as_of, state.settled_before).where(sums.SETTLED)
            carried |= dict.fromkeys(new_keys, fine)
            gone = state.days_missing_from(whole.audit.days(None, as_of), config)
    settled = {k: sums.for_key(carried[k], config, k, sums.names_of(config)) for k in config.keys}
    result = _advance(log, models, state, settled, stage)
    summary.add_changes(result.summary, state, log.audit.days(None, as_of), result.model, as_of)
    if gone:
        note = f"the new keys {new_keys} lack {spans(gone)}: the log no longer holds them"
        result.summary["warnings"].append(note)
    return result


def _advance(
    log: Prepared,
    models: list[Model],
    state: State | None,
    settled: dict[str, DataFrame],
    stage: Stages,
) -> Result:
    config, as_of = log.config, log.as_of
    first = state.settled_before if state else None
    settled_before = max(as_of - config.open_days, first or 0) if config.timed else 0
    current, days = in_force(models, first), log.audit.days(first, as_of)

    def with_settled(key: str, rows: DataFrame) -> DataFrame:
        return union([rows.drop(sums.SETTLED), *([settled[key]] if settled else [])])

    with stage("Counting"):
        fine, outcomes, told = at_once(
            lambda: count(log, current, first, as_of, settled_before),
            lambda: guards.outcomes(log, current, first),
            log.summary,
        )
        if state:
            guards.refuse_vanished_actions(state, days, outcomes, config)
            days |= {
                day: counts for day, counts in state.days.items() if day < state.settled_before
            }
    with stage("Scoring"):
        fresh = sums.by_key(fine, config)
        whole = {key: with_settled(key, rows) for key, rows in fresh.items()}
        weighed, model = weigh(whole, config, models[-1])
        features, served, null_keys, shared = at_once(
            lambda: {key: feature_table(weighed[key], config, key, model) for key in config.keys},
            lambda: defaults(fine.sparkSession, config, model),
            lambda: sums.left_out(fine, config),
            lambda: state is None and sums.is_compact(fine, config),
        )
    told |= summary.of_counts(outcomes, null_keys, model, list(config.actions))
    if shared:  # one table serves every key, until an update rolls it up
        closed = dict.fromkeys(config.keys, fine.where(sums.SETTLED).drop(sums.SETTLED))
    else:
        closed = {
            key: sums.rolled_up(with_settled(key, rows.where(sums.SETTLED)), config, key)
            for key, rows in fresh.items()
        }
    horizon = min(as_of - int(in_days(config.curve.window)), settled_before - WATCHED_DAYS)
    carried = State(
        to_date(as_of),
        settled_before,
        closed,
        log.users and settled_history(log.users, settled_before, horizon),
        (*models[:-1], model),
        days,
        meaning_of(config),
    )
    return Result(
        features, served, log.rejected, log.unmatched, told | {"timings": stage.seconds}, carried
    )
