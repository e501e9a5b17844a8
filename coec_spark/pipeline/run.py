"""Jobs on the whole log: one snapshot, or one for each date of a range."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import to_date
from coec_spark.errors import ConfigError
from coec_spark.facts.clean import Logs
from coec_spark.features.activity import compacted
from coec_spark.frames import in_parallel
from coec_spark.pipeline import summary
from coec_spark.pipeline.broken_days import undated_rows
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.combine import NOTHING, combine
from coec_spark.pipeline.fit import daily_models, fit_first_model, window_start
from coec_spark.pipeline.identity import refuse_another_log
from coec_spark.pipeline.result import Result
from coec_spark.pipeline.snapshot import Snapshot, replay, snapshot_of
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import State
from coec_spark.pipeline.storage import Storage
from coec_spark.pipeline.summary import Summary
from coec_spark.pipeline.whole_log import check_whole_log


def run(
    logs: Logs,
    config: Config,
    as_of: int | None,
    storage: Storage,
    model_for: Callable[[int], Model] | None = None,
    stored: State | None = None,
    features: Iterable[DataFrame] = (),
) -> Result:
    """`model_for` gives the model to use for the run's date; without it one is fitted.

    Its state is one checkpoint of the settled days. The next update makes tiles of the open ones.
    `stored` is the state in the same output, and `features` are its published tables.
    """
    stage = Stages()
    with stage("Checking the log"):
        log, facts = check_whole_log(logs, config, as_of)
        as_of = log.as_of
        refuse_another_log(stored, log, features)
    with stage("Fitting the curve"):
        model = model_for(as_of) if model_for else fit_first_model(facts, as_of)
        model.refuse_other_config(config)
    settled_before = as_of - config.open_days if config.timed else 0
    with stage("Counting"):
        new = [settled_before] if min(log.totals) < settled_before else []
        combined, outcomes = in_parallel(
            lambda: combine(facts, [model], as_of, new_checkpoints=new, storage=storage),
            lambda: summary.outcomes(facts, [model], None, as_of),
        )
        users = None
        if log.users is not None and config.timed:
            settled = log.users.where(f"{c.DAY} < {settled_before}")
            users = storage.save("users", compacted(settled, window_start(config, settled_before)))
    with stage("Scoring"):
        snapshot = snapshot_of(combined.sums, config, model, as_of)
    run_summary = summary.of_run(log, facts, outcomes, log.totals, snapshot.model)
    state = replace(
        State.empty(log.config, as_of, settled_before),
        users=users,
        models=(snapshot.model,),
        totals=log.totals,
        occurrences=log.occurrences,
        rows=log.rows,
        undated=undated_rows(log),
        broken=log.broken,
        warnings=tuple(run_summary["warnings"]),
    )
    return Result(
        **vars(snapshot),
        rejected=log.rejected,
        unmatched=log.unmatched,
        summary=run_summary | {"timings": stage.seconds},
        state=replace(state, checkpoints=(combined.checkpoints[-1],)) if new else state,
        fitted=[] if model_for else [snapshot.model],
    )


@dataclass(frozen=True, kw_only=True)
class Backfill:
    log: CheckedLog
    models: list[Model]
    snapshots: Iterator[Snapshot]  # each is computed when it is taken
    summary: Summary


def backfill(logs: Logs, config: Config, first: int, last: int, stored: State | None) -> Backfill:
    """What a daily update that started on `first` would have published until `last`."""
    if not config.timed:
        raise ConfigError("impressions.timestamp: a backfill needs the time of each impression")
    if first > last:
        raise ConfigError(f"--from {to_date(first)} is after --until {to_date(last)}")
    config.clock.refuse_future(last, "--until")
    stage, dates = Stages(), range(first, last + 1)
    with stage("Checking the log"):
        log, facts = check_whole_log(logs, config, last, read_once=True, first_update=first)
        refuse_another_log(stored, log)
        log.refuse_empty(first)
    with stage("Fitting the models"):
        models = daily_models(facts, first, last)
    with stage("Counting"):
        outcomes = summary.outcomes(facts, models, None, last)
    published = {"published": summary.dates(dates), "timings": stage.seconds}
    return Backfill(
        log=log,
        models=models,
        snapshots=replay(facts, models, [NOTHING], dates),
        summary=summary.of_run(log, facts, outcomes, log.totals, models[-1]) | published,
    )
