"""The daily update: makes tiles of new and changed days, and adds them to a checkpoint.

A repair is the same, from a checkpoint before the mended day. So is the first update, from an
empty state.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import describe_days, to_date
from coec_spark.facts.clean import Logs
from coec_spark.facts.events import refuse_moving_events
from coec_spark.facts.facts import Facts
from coec_spark.features.activity import compacted
from coec_spark.frames import in_parallel
from coec_spark.pipeline import broken_days, summary
from coec_spark.pipeline.check import CheckedLog, check_for_update
from coec_spark.pipeline.checkpoints import base_day, filled
from coec_spark.pipeline.combine import Combined, combine
from coec_spark.pipeline.fit import window_start
from coec_spark.pipeline.identity import refuse_another_log
from coec_spark.pipeline.meaning import refuse_changed_meaning
from coec_spark.pipeline.merged_tiles import merge_old_hours
from coec_spark.pipeline.result import Result
from coec_spark.pipeline.run import run
from coec_spark.pipeline.scope import Scope, update_day
from coec_spark.pipeline.snapshot import Snapshot, replay, snapshot_of
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import State
from coec_spark.pipeline.storage import Storage
from coec_spark.pipeline.summary import Summary
from coec_spark.pipeline.tiles import CountedDays
from coec_spark.pipeline.work import Work


def update(
    open_logs: Callable[[int | None], Logs],
    config: Config,
    state: State | None,
    as_of: int | None,
    storage: Storage,
    redo: Collection[int] = (),
    published: Collection[int] = (),
    features: Iterable[DataFrame] = (),
) -> Result:
    """`open_logs` gives the sources from a day on. `published` are the snapshots' dates."""
    as_of, stage = update_day(config, state, as_of), Stages()
    if not config.timed:
        return run(open_logs(None), config, as_of, storage, stored=state, features=features)
    state = state or State.empty(config, as_of, base_day(config, as_of))
    refuse_changed_meaning(state.meaning, config)
    state = broken_days.without_reopened(state.restricted_to(config), config, as_of, redo)
    config = config.skipping(state.broken)
    scope = Scope.of(state, config, as_of, redo)

    with stage("Checking the log"):
        logs = open_logs(scope.first_read)
        work = Work.of(state, _checked(logs, state, config, scope, features), scope, published)

    with stage("Writing the tiles"):
        counted = work.counted_days(storage)

    with stage("Judging the days"):
        if not scope.is_first:
            broken_days.refuse_broken_days(state, work.log, counted.facts, work.changes)
        elif not state.broken and (found := broken_days.find_broken_days(work.log, counted.facts)):
            return update(open_logs, config, replace(state, broken=found), as_of, storage)
        else:
            work.log.refuse_bad_rows()

    with stage("Fitting the models"):
        models = work.refits.fit(counted.fit_facts())

    with stage("Counting"):
        combined, outcomes = in_parallel(
            lambda: _combined(work, counted, models, storage),
            lambda: summary.outcomes(counted.facts, models, scope.first_counted, as_of),
        )

    with stage("Scoring"):
        snapshot = snapshot_of(combined.sums, config, models[-1], as_of)
        models[-1] = snapshot.model

    after = _next_state(work, counted, combined, models, storage)
    run_summary = summary.of_run(
        work.log, counted.facts, outcomes, work.changes.counted, models[-1]
    )
    if not scope.is_first:
        run_summary = summary.with_news(run_summary, state, after, work.log, work.changes.not_taken)
        run_summary = _with_repair(run_summary, work, counted.facts)
    repaired: Iterable[Snapshot] = ()
    if dates := work.plan.republished:
        facts = counted.facts_since(work.plan.first_day_needed)
        repaired = replay(facts, models, combined.checkpoints, dates)
    return Result(
        **vars(snapshot),
        rejected=work.log.rejected,
        unmatched=work.log.unmatched,
        summary=summary.with_notes(run_summary, state) | {"timings": stage.seconds},
        state=replace(
            after,
            warnings=tuple(run_summary["warnings"]),
            cached_ledger=work.log.ledger_to_cache(logs.stamps),
        ),
        fitted=[model for model in models if work.refits.is_fitted(model)],
        repaired=repaired,
        changed=bool(as_of > state.day or work.changes.taken or scope.repairs),
    )


def _checked(
    logs: Logs, state: State, config: Config, scope: Scope, features: Iterable[DataFrame]
) -> CheckedLog:
    log = check_for_update(
        logs,
        config,
        scope.as_of,
        first_read=scope.first_read,
        first_counted=scope.first_counted,
        fingerprints_from=state.base.before,
        cached=state.cached_ledger if state.skipped == config.skip_days else None,
    )
    refuse_another_log(state, log, features)
    if not scope.is_first:
        refuse_moving_events(log.cleaned, config)
        return log
    if not log.totals:
        log.refuse_bad_rows()
        log.refuse_empty(scope.as_of)
    return replace(log, broken=state.broken)


def _combined(work: Work, counted: CountedDays, models: list[Model], storage: Storage) -> Combined:
    plan, as_of = work.plan, work.scope.as_of
    base, *later = plan.valid
    if plan.fills_base:
        base = filled(base, counted.facts, models, as_of, storage)
    facts = counted.facts_since(plan.first_day_summed)
    return combine(facts, models, as_of, [base, *later], plan.new, storage)


def _next_state(
    work: Work, counted: CountedDays, combined: Combined, models: list[Model], storage: Storage
) -> State:
    config, changes, plan = work.log.config, work.changes, work.plan
    users, first_tile = None, min(plan.kept)
    if config.curve.user:
        users = storage.save("users", compacted(counted.users, window_start(config, first_tile)))
    tiles = {day: tile for day, tile in counted.tiles.items() if day >= first_tile}
    return replace(
        State.empty(config, work.scope.as_of, plan.settled_before),
        checkpoints=tuple(each for each in combined.checkpoints if each.before in plan.kept),
        tiles=merge_old_hours(tiles, work.scope.as_of, config, storage),
        users=users,
        models=tuple(models),
        totals=changes.totals,
        occurrences=changes.occurrences,
        rows=changes.rows,
        undated=broken_days.undated_rows(work.log),
        broken=work.state.broken,
    )


def _with_repair(run_summary: Summary, work: Work, facts: Facts) -> Summary:
    """Adds what a repair has done, and warnings for what it or a fill could not do."""
    scope, changes, plan, refits = work.scope, work.changes, work.plan, work.refits
    warnings = [*run_summary["warnings"], *refits.shortfalls(facts)]
    if changes.lost:
        warnings.append(f"the log has lost {describe_days(changes.lost)}, so the counts stay")
    if dates := plan.not_republished:
        warnings.append(
            f"the snapshots of {describe_days(dates)} are older than the state, and were not "
            f"mended; run `coec backfill --from {to_date(dates[0])} --until {to_date(dates[-1])}`"
        )
    if changes.unfilled:
        warnings.append(
            f"the new {', '.join(scope.additions)} may lack {describe_days(changes.unfilled)}: "
            "the log no longer holds those days as they were counted"
        )
    repair = {
        "days": summary.dates(changes.mended),
        "models": summary.dates(model.day for model in refits.redone),
        "snapshots": summary.dates(plan.republished),
    }
    return run_summary | {"warnings": warnings} | ({"repair": repair} if scope.repairs else {})
