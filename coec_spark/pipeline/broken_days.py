"""Which days are judged, against which others, and what follows when one is broken."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from coec_spark.config import Config
from coec_spark.days import describe_days, to_date
from coec_spark.errors import DataError
from coec_spark.facts.events import IS_LANDED, refuse_lost_matches
from coec_spark.facts.facts import Facts
from coec_spark.facts.tally import NO_DAY, Tally
from coec_spark.frames import in_parallel
from coec_spark.pipeline.changes import Changes
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.guards import leave_out
from coec_spark.pipeline.scope import first_repairable
from coec_spark.pipeline.state import State
from coec_spark.quality import rows
from coec_spark.quality.actions import action_measures
from coec_spark.quality.judge import MIN_NEIGHBOURS, NEIGHBOURS, Findings, Judge


def find_broken_days(log: CheckedLog, facts: Facts) -> Findings:
    """In a whole log, those that break from the days on both sides."""
    days = _days_read(log)
    if not log.config.timed or len(days) <= MIN_NEIGHBOURS:
        return {}
    return _judge(log, facts, days).whole_log(log.config.accept_days)


def without_reopened(state: State, config: Config, as_of: int, redo: Collection[int]) -> State:
    """A day that was left out stays out until it is redone, or accepted within the history."""
    oldest = first_repairable(state, config, as_of)
    reopened = {*redo, *(day for day in config.accept_days if day >= oldest)}
    return replace(state, broken={d: why for d, why in state.broken.items() if d not in reopened})


def first_day_compared(state: State, changes: Changes, config: Config) -> int:
    """The oldest counted day that a new or changed day is compared with."""
    first = min([state.day, *_counted_anew(state, changes)])
    earlier = [day for day in changes.totals if day < first]
    return min(earlier[-NEIGHBOURS * config.clock.per_day :], default=first)


def refuse_broken_days(state: State, log: CheckedLog, facts: Facts, changes: Changes) -> None:
    """Stops an update before a new or changed day that is broken reaches the sums or a refit."""
    kept = {day: totals for day, totals in state.totals.items() if day not in changes.taken}
    refuse_lost_matches(kept, log.totals, log.config)
    log = replace(log, tallies=[_with_undated_rows_placed(t, state, log) for t in log.tallies])
    # A day whose new rows are all bad has no new facts.
    open_days = (day for day in _days_read(log) if day >= state.settled_before)
    with_new_rows = {day for day in open_days if log.rows.get(day, {}) != state.rows.get(day)}
    if judged := (_counted_anew(state, changes) | with_new_rows) - log.config.accept_days:
        at_hand = facts.ledger.totals(None, log.as_of)
        trusted = {day for day in at_hand if day not in judged or _is_steady(day, state, log)}
        if broken := _judge(log, facts, trusted | judged).new_days(judged, trusted):
            raise DataError(_explain(broken, log))
    settled = (day for day in log.rows if day < state.settled_before)
    log.refuse_bad_rows(counted={*state.totals, *settled} - changes.mended)


def undated_rows(log: CheckedLog) -> dict[str, tuple[int, int]]:
    """For the next update, by source: the bad rows that have no day, and all the rows checked."""
    return {
        tally.source: (tally.bad_by_day.get(NO_DAY, (0, 0))[0], tally.checked)
        for tally in log.dated_tallies
    }


def _days_read(log: CheckedLog) -> set[int]:
    checked = {day for day, (_, count) in log.tallies[0].bad_by_day.items() if count}
    return {day for day in checked if NO_DAY < day < log.as_of} - log.config.skip_days


def _judge(log: CheckedLog, facts: Facts, days: Collection[int]) -> Judge:
    config, as_of = log.config, log.as_of
    of_actions, null_keys = in_parallel(
        lambda: action_measures(facts, as_of), lambda: facts.null_keys(as_of)
    )
    measures = [
        *(rows.bad_rows(tally, config) for tally in log.dated_tallies),
        *rows.null_keys(null_keys, facts, as_of),
        *rows.null_actions(log.ledger, as_of),
        *rows.unmatched_events(
            log.matches[log.matches[IS_LANDED].astype(bool)], log.totals, config
        ),
        *of_actions,
    ]
    return Judge(measures, days, config.clock.per_day)


def _counted_anew(state: State, changes: Changes) -> set[int]:
    """Other settled days are counted again only for a new column."""
    return {day for day in changes.counted if day >= state.settled_before or day in changes.mended}


def _is_steady(day: int, state: State, log: CheckedLog) -> bool:
    """Whether a day that is counted again has at most gained late rows and events.

    One with the same counts and another fingerprint has been rewritten.
    """
    config, before, now = log.config, state.occurrences.get(day), log.occurrences.get(day)
    if not (before and now):
        return False
    if all(now[name] == count for name, count in before.items()):
        return day not in state.tiles or state.tiles[day].fingerprint in (
            None,
            log.fingerprints[day],
        )
    events = {name for name, action in config.actions.items() if action.source}
    most = 1 + config.quality.max_lost
    return all(
        count <= now[name] and (name in events or now[name] <= most * count + 1)
        for name, count in before.items()
    )


def _with_undated_rows_placed(tally: Tally, state: State, log: CheckedLog) -> Tally:
    """Rows with no day would be diluted by the old days. New ones go to the thinnest new day."""
    if tally.source not in state.undated or NO_DAY not in tally.by_day:
        return tally
    bad, (bad_before, checked_before) = tally.bad_by_day[NO_DAY][0], state.undated[tally.source]
    added = bad - max(bad_before, bad_before * tally.checked // max(checked_before, 1))
    days = range(min(state.day, log.as_of - 1), log.as_of)
    sizes = {day: tally.bad_by_day.get(day, (0, 0))[1] for day in days}
    by_day = {day: found for day, found in tally.by_day.items() if day != NO_DAY}
    if added > log.config.quality.max_rejected * sum(sizes.values()):
        day, reason = min(sizes, key=lambda day: sizes[day]), tally.reasons_on(NO_DAY)[0][0]
        by_day[day] = by_day.get(day, Counter()) + Counter({reason: added})
    return replace(tally, by_day=by_day)


def _explain(broken: Findings, log: CheckedLog) -> str:
    (day, findings), *later = broken.items()
    days = "hours" if log.config.clock.is_hourly else "days"
    lines = [f"{to_date(day)} looks broken beside the {days} before it, so nothing was published."]
    lines += [f"  {finding}" for finding in findings]
    lines += [
        f"  {tally.source} has {count:,} x {reason}"
        for tally in log.dated_tallies
        for reason, count in tally.reasons_on(day)
    ]
    lines.append(
        f"Mend the log and update again; or {leave_out(day)}; or, if the change is real, set "
        f'quality.accept_days = ["{to_date(day)}"], and the {days} like it will pass.'
    )
    if later:
        lines.append(f"Also unlike those {days}: {describe_days(day for day, _ in later)}.")
    return "\n".join(lines)
