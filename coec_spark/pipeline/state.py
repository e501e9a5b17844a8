"""What one update hands to the next, and the config changes that it can live through."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from pyspark.sql import DataFrame

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import NEVER
from coec_spark.curve.model import Model
from coec_spark.days import in_days, spans, to_day
from coec_spark.errors import ConfigError
from coec_spark.logs.audit import Known

WATCHED_DAYS = 7  # closed days that are read again, only to report rows that came too late

Days = dict[int, dict[str, float]]  # each day's impressions and actions
_READING = {"path", "table", "format", "options", "encoding", "decimal", "time_format", "partition"}


@dataclass(frozen=True)
class OpenDay:
    """An open day's share of the stored sums, by all key columns."""

    as_of: int  # when it was counted, which its weights are as at
    fingerprint: int
    sums: DataFrame
    folder: str | None = None  # once it is on disk


@dataclass(frozen=True)
class State:
    as_of: date
    settled_before: int
    sums: dict[str, DataFrame]  # as at `as_of`; by each key's grain or a finer one
    open_days: dict[int, OpenDay]  # those in `sums`, which also holds every settled day
    users: DataFrame | None
    audit: DataFrame | None  # its groups, if partitions have stamps
    stamps: dict[str, str]
    models: tuple[Model, ...]
    days: Days
    rows: Days  # of each source, whether used or not
    meaning: dict[str, Any]

    @property
    def day(self) -> int:
        return to_day(self.as_of)

    def new_keys(self, config: Config) -> list[str]:
        return [key for key in config.keys if key not in self.sums]

    def days_missing_from(self, days: Days, rows: Days, config: Config) -> list[int]:
        """Counted days that a log no longer holds, or holds only a part of.

        Under another meaning, such as a new `where`, only the rows as read can be compared.
        """
        before, now, names = self.days, days, ["impressions", *config.actions]
        if _changes(self.meaning, meaning_of(config)):
            before, now, names = self.rows, rows, list(config.sources)
        kept = (1 - config.quality.max_lost) * (1 - 1e-9)
        fallen = (
            day
            for day, counts in before.items()
            if day not in now or any(now[day].get(n, 0) < kept * counts.get(n, 0) for n in names)
        )
        return sorted(set(fallen) - config.skip_days)

    def audited(self, stamps: Mapping[str, str]) -> Known | None:
        unchanged = [date for date, stamp in stamps.items() if self.stamps.get(date) == stamp]
        return (self.audit, unchanged) if self.audit is not None and unchanged else None

    def after(self, stored: Days, found: Days) -> Days:
        """What was stored for the settled days, and what was found since for the open ones."""
        settled = {day: counts for day, counts in stored.items() if day < self.settled_before}
        return settled | {day: n for day, n in found.items() if day >= self.settled_before}

    def first_day_read(self, config: Config, as_of: int) -> int:
        refits = refit_days(config, self.models[0].day, self.day, as_of)
        windows = [day - int(in_days(config.curve.window)) for day in refits]
        return min([self.settled_before - WATCHED_DAYS, *windows])

    def refuse_other_meaning(self, config: Config) -> None:
        if changed := _changes(self.meaning, meaning_of(config)):
            raise ConfigError(
                f"{', '.join(changed)}: this changes what the stored sums mean. Change it back, or "
                "run `coec update --rebuild` to count the log afresh."
            )
        if counted := [d for d in config.skip_days if d < self.settled_before and d in self.days]:
            raise ConfigError(
                f"quality.skip_days: the stored sums hold {spans(sorted(counted))} for good. Take "
                "that off the list, or run `coec update --rebuild` to count the log without it."
            )


def refit_days(config: Config, first_model: int, after: int, until: int) -> list[int]:
    if config.curve.refit == NEVER:
        return []
    step = int(in_days(config.curve.refit))
    return [day for day in range(first_model + step, until + 1, step) if day > after]


def meaning_of(config: Config) -> dict[str, Any]:
    """The settings that the stored sums depend on, by their dotted names."""
    meaning: dict[str, Any] = {"timezone": config.timezone}
    for where, source in config.sources.items():
        meaning[where] = source.model_dump(exclude={*_READING, "columns"}, exclude_defaults=True)
        meaning |= {f"{where}.columns.{name}": value for name, value in source.columns.items()}
    for setting in ("context", "method", "max_position", "user"):
        meaning[f"curve.{setting}"] = getattr(config.curve, setting)
    meaning["actions"] = {
        name: action.model_dump(exclude={"smoothing"}, exclude_defaults=True)
        for name, action in config.actions.items()
    }
    if config.curve.user:
        meaning["the first action"] = next(iter(config.actions))
    meaning["features.half_lives"] = sorted(config.half_lives)
    meaning["features.stats and smoothing (whether priors are learnt)"] = config.learns_priors
    return meaning | {f"keys.{key}": config.grain(key) for key in config.keys}


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Keys, sources and derived columns may come and go, unless what stays uses them."""
    derived = {name for name in {*old, *new} if ".columns." in name}
    shared = [name for name in new if name in old and name not in derived]
    used = sql.words(str([new[name] for name in shared])) | {"position"}
    for _ in derived:
        reached = [name for name in derived if sql.words(name.split(".columns.")[1]) <= used]
        used |= sql.words(str([new.get(name, "") for name in reached]))
        shared = list(dict.fromkeys(shared + sorted(reached)))
    return [name for name in shared if old.get(name) != new.get(name)]
