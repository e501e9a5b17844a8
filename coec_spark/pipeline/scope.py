"""What an update sets out to do, as far as that follows from its arguments, config and state."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.days import describe_days, to_date
from coec_spark.errors import ConfigError
from coec_spark.pipeline.fit import refit_days, window_start
from coec_spark.pipeline.meaning import added_settings
from coec_spark.pipeline.state import State

WATCHED = "7d"  # settled days that are still read, only to report their changes
_DEFINED_BY = {
    c.RANDOMIZED: "curve.randomized",
    c.RANKER_SCORE: "impressions.ranker_score",
    c.COUNTED: "quality.max_per_user",
}


@dataclass(frozen=True, kw_only=True)
class Scope:
    as_of: int
    is_first: bool
    repairs: frozenset[int]  # days to count afresh or leave out, with all that they reached
    neighbours: frozenset[int]  # days with which those may share an event or an id
    additions: list[str]  # settings whose past must be filled in
    refits: list[int]  # the dates of the models that have become due
    first_counted: int | None  # the oldest day that is open or to be repaired; None for all
    first_read: int | None  # None for the whole log

    @property
    def new_actions(self) -> list[str]:
        groups_and_names = (setting.split(".", 1) for setting in self.additions)
        return [name for group, name in groups_and_names if group == "actions"]

    @classmethod
    def of(cls, state: State, config: Config, as_of: int, redo: Collection[int]) -> Self:
        is_first = not state.models
        repairs = frozenset() if is_first else _repairs(state, config, as_of, redo)
        reach = max(config.longest_delay, any(source.id for source in config.sources.values()))
        near = {day + step for day in repairs for step in range(-reach, reach + 1)}
        additions = added_settings(state.meaning, config)
        additions += sorted(_DEFINED_BY[column] for column in state.redefined(config))
        refits = [] if is_first else refit_days(config, state.models[0].day, state.day, as_of)

        has_new_action = any(setting.startswith("actions.") for setting in additions)
        first_read = None
        # The first model and the base were made from the whole log.
        # An event with no time may match an impression of any day.
        untimed = any(not source.timestamp for source in config.events.values())
        if not (is_first or additions or untimed or _reaches_the_start(near, state)):
            fits = [*refits, *(m.day for m in state.models if m.day > min(near, default=as_of))]
            windows = [window_start(config, day) for day in fits]
            without_tiles = [day for day in windows if day < state.base.before]
            watched = min([state.settled_before, *near]) - config.clock.whole(WATCHED)
            first_read = min([watched, *without_tiles])
        return cls(
            as_of=as_of,
            is_first=is_first,
            repairs=repairs,
            neighbours=frozenset(near - repairs),
            additions=additions,
            refits=refits,
            first_counted=None
            if is_first or has_new_action
            else min([state.settled_before, *repairs]),
            first_read=first_read,
        )


def update_day(config: Config, state: State | None, as_of: int | None) -> int:
    """Today; or tomorrow, if a run has already counted a part of today."""
    config.clock.refuse_future(as_of)
    now, latest = config.clock.now(), state.day if state and config.timed else 0
    as_of = as_of or now + (latest == now + 1)
    if as_of < latest:
        raise ConfigError(
            f"as_of {to_date(as_of)} is before the last update, {to_date(latest)}. Sums only go "
            "forward: use `coec run --as-of` for an earlier day, or `coec update --rebuild`."
        )
    return as_of


def first_repairable(state: State, config: Config, as_of: int) -> int:
    return min(as_of - config.history_days, state.settled_before)


def _repairs(state: State, config: Config, as_of: int, redo: Collection[int]) -> frozenset[int]:
    oldest, skipped = first_repairable(state, config, as_of), config.skip_days & set(state.totals)
    if early := [day for day in redo if day >= as_of]:
        raise ConfigError(
            f"--redo: {describe_days(early)} is not before as_of, {to_date(as_of)}, and so has "
            "not been counted"
        )
    for setting, days in (("--redo", redo), ("quality.skip_days", skipped)):
        if old := [day for day in days if day < oldest]:
            raise ConfigError(
                f"{setting}: {describe_days(old)} is too old to repair; update.history = "
                f"{config.update.history} reaches back to {to_date(oldest)}. Leave that out, or "
                "run `coec update --rebuild` to count the whole log afresh."
            )
    no_longer_skipped = {day for day in state.skipped - config.skip_days if day >= oldest}
    return frozenset(day for day in {*redo, *skipped, *no_longer_skipped} if day < state.day)


def _reaches_the_start(days: Collection[int], state: State) -> bool:
    return any(day < max(state.models[0].day, state.base.before) for day in days)
