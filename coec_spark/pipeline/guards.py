"""What an update checks before it believes the log, and its own state."""

import math
from collections.abc import Collection, Mapping

from coec_spark.config import Config
from coec_spark.days import to_date
from coec_spark.errors import DataError, StateError
from coec_spark.frames import parallel_map
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.merged_tiles import days_by_table
from coec_spark.pipeline.state import State

_ROUNDING = 1e-9
_MOVED_EVENTS = 5  # which a thin hour may lose to impressions that arrive late
RESTORE_OR_REBUILD = (
    "Restore _state/ from a backup, or run `coec update --rebuild` to count afresh what the log "
    "still holds."
)


def has_fallen(before: Mapping[str, float], now: Mapping[str, float], tolerance: float) -> bool:
    """Whether any of some counts has lost more than a share."""
    least = (1 - tolerance) * (1 - _ROUNDING)
    return any(now.get(name, 0) < least * count for name, count in before.items())


def lost_counts(before: Mapping[str, float], now: Mapping[str, float], config: Config) -> list[str]:
    """A day's occurrences that have fallen too far. A single amount or count may be mended away."""
    spare = {name: 1 for name, action in config.actions.items() if action.kind != "binary"}
    if config.clock.is_hourly:
        spare |= {name: _MOVED_EVENTS for name, action in config.actions.items() if action.source}
    return [
        name
        for name, count in before.items()
        if has_fallen({name: count - spare.get(name, 0)}, now, config.quality.max_lost)
    ]


def refuse_lost_rows(state: State, log: CheckedLog, days: Collection[int]) -> None:
    config = log.config
    kept = math.ceil(config.open_days / config.clock.per_day) + 1
    for day in sorted(days):
        before, now = state.occurrences.get(day, {}), log.occurrences.get(day, {})
        for name in lost_counts(before, now, config):
            raise DataError(
                f"{to_date(day)} is still open, and has lost rows: {name} fell from "
                f"{before[name]:,.0f} to {now.get(name, 0):,.0f}. Restore them, and keep the log "
                f"for {kept} days; or, if that was meant, take the day in with "
                f"`coec update --redo {to_date(day)}`, raise quality.max_lost, or {leave_out(day)}."
            )


def refuse_damage(state: State, first_repairable: int) -> None:
    """Checks every table. A repair makes a day's tile anew, and the checkpoints after it."""

    def redo(days: list[int]) -> str:
        if days[0] < first_repairable:
            return RESTORE_OR_REBUILD
        return f"Run `coec update --redo {_as_range(days)}`, or restore _state/ from a backup."

    def redo_or_skip(days: list[int]) -> str:
        skip = f" If the log has lost the day too, {leave_out(*days)}."
        return redo(days) + (skip if days[0] >= first_repairable else "")

    remedies = [(table, RESTORE_OR_REBUILD) for table in state.base.sums.values()]
    remedies += [(state.users, RESTORE_OR_REBUILD)] if state.users else []
    remedies += [
        (state.tiles[days[0]].table, redo_or_skip(days)) for days in days_by_table(state.tiles)
    ]
    remedies += [
        (table, redo([checkpoint.before - 1]))
        for checkpoint in state.checkpoints[1:]
        for table in checkpoint.sums.values()
    ]
    found = parallel_map(lambda each: each[0].damage(), remedies)
    if faults := [f"{what}. {how}" for what, (_, how) in zip(found, remedies, strict=True) if what]:
        raise StateError("\n".join(faults[:10]))


def leave_out(*days: int) -> str:
    listed = ", ".join(f'"{to_date(day)}"' for day in days)
    return f"leave the day out with quality.skip_days = [{listed}]"


def _as_range(days: list[int]) -> str:
    return "..".join(str(to_date(day)) for day in sorted({days[0], days[-1]}))
