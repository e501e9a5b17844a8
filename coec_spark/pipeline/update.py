"""Adds the new days to the stored sums and scores them. A run is an update from no state."""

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
from coec_spark.pipeline.carry import Plan, Storage
from coec_spark.pipeline.fit import count, fit_curve, refit, weigh
from coec_spark.pipeline.prepare import Prepared, prepare
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import WATCHED_DAYS, State, meaning_of, refit_days
from coec_spark.spark import at_once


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
    logs: Logs,
    config: Config,
    as_of: int | None,
    model_for: Callable[[int], Model] | None = None,
    storage: Storage | None = None,
) -> Result:
    """`model_for` gives the model to use for the run's day; without it one is fitted.

    Only with `storage` are the open days stored, which saves the next update counting them.
    """
    stage = Stages()
    with stage("Checking the log"):
        log = prepare(logs, config, as_of, fingerprinted=storage is not None)
    with stage("Fitting the curve"):
        model = model_for(log.as_of) if model_for else fit_curve(log, None, log.as_of)
        model.refuse_other_config(config)
    return _advance(log, [model], None, {}, storage, stage)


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


def update(
    logs: Logs, config: Config, state: State | None, as_of: int | None, storage: Storage
) -> Result:
    as_of = update_day(config, state, as_of)
    if state is None or not config.timed:
        return run(logs, config, as_of, storage=storage if config.timed else None)
    state.refuse_other_meaning(config)
    stage = Stages()
    with stage("Checking the log"):
        known = state.audited(storage.stamps)
        log = prepare(logs, config, as_of, state, fingerprinted=True, known=known)
        guards.refuse_lost_rows(state, log.audit.days(None, as_of), config)
    with stage("Refitting the model"):
        due = refit_days(config, state.models[0].day, state.day, as_of)
        models = [*state.models, *refit(log, due)]
    earlier = {key: sums.aged(rows, config, as_of - state.day) for key, rows in state.sums.items()}
    gone = []
    if new_keys := state.new_keys(config):
        with stage("Filling new keys"):
            whole = prepare(logs, config, as_of, may_be_empty=True)
            days = whole.audit.days(None, as_of)
            settled = whole.only([day for day in days if day < state.settled_before])
            earlier |= dict.fromkeys(new_keys, count(settled, models, None, as_of))
            gone = state.days_missing_from(days, whole.rows_by_day(), config)
    result = _advance(log, models, state, earlier, storage, stage)
    summary.add_changes(result.summary, state, log.audit.days(None, as_of), result.model, as_of)
    if gone:
        note = f"the new keys {new_keys} lack {spans(gone)}: the log no longer holds them"
        result.summary["warnings"].append(note)
    return result


def _advance(
    log: Prepared,
    models: list[Model],
    state: State | None,
    earlier: dict[str, DataFrame],
    storage: Storage | None,
    stage: Stages,
) -> Result:
    config, as_of, plan = log.config, log.as_of, Plan.of(log, state)
    first = state.settled_before if state else None
    current, days = in_force(models, first), log.audit.days(first, as_of)
    with stage("Counting"):
        fine, outcomes, told, rows = at_once(
            lambda: count(
                log.only(plan.counted) if state else log, current, first, as_of, plan.lot
            ),
            lambda: guards.outcomes(log, current, first),
            log.summary,
            log.rows_by_day,
        )
        if state:
            guards.refuse_vanished_actions(state, log, outcomes)
            days, rows = state.after(state.days, days), state.after(state.rows, rows)
    with stage("Scoring"):
        if storage:
            stored = plan.stored_sums(
                fine, earlier, state.new_keys(config) if state else [], storage.keep
            )
            whole = plan.with_loose_days(stored, fine)
        else:
            stored, whole = plan.settled_sums(fine), sums.by_key(fine, config)
        weighed, model = weigh(whole, config, models[-1])
        features, served, null_keys = at_once(
            lambda: {key: feature_table(weighed[key], config, key, model) for key in config.keys},
            lambda: defaults(fine.sparkSession, config, model),
            lambda: sums.left_out(fine, config),
        )
    told |= summary.of_counts(outcomes, plan.counted, null_keys, model, list(config.actions))
    window = int(in_days(config.curve.window))
    horizon = min(as_of - window, plan.settled_before - WATCHED_DAYS)
    audited = log.audit.partitions()
    stamps = {d: stamp for d, stamp in storage.stamps.items() if d in audited} if storage else {}
    carried = State(
        to_date(as_of),
        plan.settled_before,
        stored,
        plan.open_days(fine),
        log.users and settled_history(log.users, plan.settled_before, horizon),
        log.audit.groups if stamps else None,
        stamps,
        (*models[:-1], model),
        days,
        rows,
        meaning_of(config),
    )
    return Result(
        features, served, log.rejected, log.unmatched, told | {"timings": stage.seconds}, carried
    )
