"""Which checkpoints an update starts from, writes and keeps.

It aims at three: the base, before the days that can be repaired; one before the open days; and
one before the days that are still changing, from which an ordinary night starts. A few older
ones are kept until each becomes the base, which then need not be written.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.facts.facts import Facts
from coec_spark.features.keys import Span, roll_up
from coec_spark.features.sums import carried_forward, names_of
from coec_spark.pipeline.changes import Changes
from coec_spark.pipeline.combine import NOTHING, newest_until, save, sum_spans
from coec_spark.pipeline.scope import Scope
from coec_spark.pipeline.state import Checkpoint, State
from coec_spark.pipeline.storage import Storage

_SETTLED_SLACK = "7d"
_STEADY_SLACK = {"1d": "4d", "1h": "1d"}  # by the period
_FUTURE_BASES = 3  # within one `update.history`


def base_day(config: Config, as_of: int) -> int:
    """A repair also reaches the earlier days from which the mended day may take events."""
    return as_of - config.history_days - config.longest_delay


@dataclass(frozen=True, kw_only=True)
class CheckpointPlan:
    """A checkpoint is named by its `before`."""

    settled_before: int
    valid: tuple[Checkpoint, ...]  # those that no change has made stale, oldest first
    fills_base: bool
    new: list[int]
    kept: set[int]
    first_day_summed: int  # for the new checkpoints and today's snapshot
    first_day_needed: int  # also for filling the base, and for the republished snapshots
    republished: list[int]  # the earlier dates whose snapshots held a mended day
    not_republished: list[int]  # such dates that no checkpoint or model is old enough for

    @classmethod
    def of(
        cls,
        state: State,
        config: Config,
        scope: Scope,
        changes: Changes,
        published: Collection[int],
    ) -> Self:
        as_of, base, delay = scope.as_of, state.base, config.longest_delay
        has_old_days = any(day < base.before for day in changes.totals)
        valid: tuple[Checkpoint, ...]
        if changes.recounts_base and has_old_days:
            valid, required = (NOTHING,), [base.before]
        else:
            stale_from = _first_stale_day(state, scope, changes)
            later = (each for each in state.checkpoints[1:] if each.before <= stale_from)
            emptied = Checkpoint(base.before, base.as_of) if changes.recounts_base else base
            valid, required = (emptied, *later), []
        existing = [each.before for each in valid]

        settled_before = _settled_before(state, config, scope, changes)
        changing = (day for day in changes.taken & set(state.tiles) if day >= settled_before)
        steady = min([as_of - 1 - delay, *changing])
        targets = (base_day(config, as_of), settled_before, max(settled_before, steady))
        chosen: list[int] = []
        for target, slack in zip(targets, _slacks(config), strict=True):
            target = min(target, as_of - delay)
            newest = newest_until([*(required or existing), *chosen], target)
            behind = sum(newest <= day < target for day in changes.totals)
            chosen.append(target if behind >= slack else newest)
        new = sorted({*required, *chosen} - set(existing))
        future_bases = _spaced([day for day in existing if day > chosen[0]], config)

        held = sorted(day for day in published if min(changes.mended, default=as_of) < day < as_of)
        oldest = existing[0] + delay if valid[0].sums else 0
        republished = [day for day in held if day >= max(oldest, state.models[0].day)]
        first_day_summed = newest_until(existing, min([as_of - delay, *new]))
        replayed_from = [
            newest_until(existing, day - config.longest_wait) for day in republished[:1]
        ]
        fills_base = bool(scope.additions) and has_old_days and not changes.recounts_base
        return cls(
            settled_before=settled_before,
            valid=valid,
            fills_base=fills_base,
            new=new,
            kept={*chosen, *future_bases, *(day for day in existing if day > chosen[1])},
            first_day_summed=first_day_summed,
            first_day_needed=0 if fills_base else min([first_day_summed, *replayed_from]),
            republished=republished,
            not_republished=[day for day in held if day not in republished],
        )


def _slacks(config: Config) -> tuple[int, int, int]:
    """How far each of the three may fall behind: writing one costs as much as several tiles."""
    settled, steady = map(config.clock.whole, (_SETTLED_SLACK, _STEADY_SLACK[config.period]))
    return max(settled, _spacing(config) + steady), settled, steady


def _spacing(config: Config) -> int:
    """The days from one future base to the next."""
    return max(config.history_days // _FUTURE_BASES, 1)


def _spaced(days: Sequence[int], config: Config) -> Collection[int]:
    """The first in each stretch of the calendar, so that every night keeps the same ones."""
    return {day // _spacing(config): day for day in reversed(days)}.values()


def _first_stale_day(state: State, scope: Scope, changes: Changes) -> int:
    """A new sum, or a new first model, touches every day."""
    if scope.additions or changes.refits_first_model:
        return 0
    return min([scope.as_of, *changes.taken, *scope.repairs])


def _settled_before(state: State, config: Config, scope: Scope, changes: Changes) -> int:
    """Days stay settled, unless a new action's window still reaches them."""
    earliest = state.settled_before
    if scope.new_actions:
        earliest = max([state.base.before, *(day + 1 for day in changes.unfilled)])
    return max(scope.as_of - config.open_days, earliest)


def filled(
    base: Checkpoint, facts: Facts, models: Sequence[Model], as_of: int, storage: Storage
) -> Checkpoint:
    """The base with the keys and the sums that it lacks, from the facts of its days."""
    config = facts.config
    span = Span(0, base.before, min(base.before + config.longest_delay, as_of))
    summed = sum_spans(facts, models, [span], as_of)

    def sums(key: str) -> DataFrame:
        counted = roll_up([("the log", summed)], config, key, span.before)
        if not (table := base.sums.get(key)):
            return counted
        stored = carried_forward(table.read(), config, span.as_of - base.as_of)
        new = [name for name in names_of(config) if name not in table.types]
        old = (f"0e0 as {name}" for name in names_of(config) if name in table.types)
        parts = [
            ("the stored sums", stored.selectExpr("*", *(f"0e0 as {name}" for name in new))),
            ("the log", counted.selectExpr(*c.keys(config.grain(key)), c.LAST_SHOWN, *new, *old)),
        ]
        return roll_up(parts, config, key, span.before)

    return save({key: sums(key) for key in config.keys}, span, storage)
