"""The whole config: loading it, and what follows from it."""

import math
import posixpath
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, Literal, Self, get_args

import fsspec
from pydantic import BaseModel, Field, ValidationError

from coec_spark import sql
from coec_spark.config import sections
from coec_spark.config.checks import disagreements
from coec_spark.config.clock import Clock
from coec_spark.config.sections import ACTIVITY, ALL, Name, Source
from coec_spark.days import to_date
from coec_spark.errors import ConfigError, raise_faults, suggest
from coec_spark.uris import absolute, scheme, split

MAX_BYTES = 1_000_000


class Config(sections.Section):
    period: Literal["1d", "1h"] = "1d"
    timezone: sections.Timezone = "UTC"
    impressions: sections.Impressions = sections.Impressions()
    events: dict[Name, sections.Events] = Field({}, max_length=32)
    lookups: dict[Name, sections.Lookup] = Field({}, max_length=32)
    curve: sections.Curve = sections.Curve.model_validate({})
    actions: dict[Name, sections.Action] = Field(min_length=1, max_length=32)
    keys: dict[Name, sections.Key] = Field(min_length=1, max_length=64)
    features: sections.Features = sections.Features()
    output: sections.Output = sections.Output()
    update: sections.Update = sections.Update()
    evaluate: sections.Evaluate = sections.Evaluate()
    quality: sections.Quality = sections.Quality()

    def __init__(self, /, **settings: Any) -> None:
        faults = []
        try:
            super().__init__(**settings)
        except ValidationError as invalid:
            faults = [_explain(dict(error)) for error in invalid.errors()]
        raise_faults([*faults, *disagreements(settings)])

    @classmethod
    def load(
        cls, path: str | Path, locate: Callable[[str], tuple[Any, str]] = fsspec.url_to_fs
    ) -> Self:
        """Reads a TOML file or URI. Relative paths in it start at its folder.

        `locate` gives a location's file system, and the path within that.
        """
        location = absolute(path)
        try:
            files, name = locate(location)
            if files.size(name) > MAX_BYTES:
                raise ConfigError(f"{path}: a config holds at most {MAX_BYTES:,} bytes")
            settings = tomllib.loads(files.cat_file(name).decode("utf-8-sig"))
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise ConfigError(f"{path}: cannot be read as TOML in UTF-8: {error}") from None
        settings.setdefault("output", {})
        if isinstance(settings["output"], dict):
            settings["output"].setdefault("path", sections.Output().path)
        _anchor(settings, posixpath.dirname(location))
        return cls(**settings)

    def replace(self, **changes: dict[str, Any]) -> Self:
        """A copy with some settings of some sections changed."""
        settings = self.model_dump(exclude_defaults=True)
        return type(self)(**settings | {k: settings.get(k, {}) | v for k, v in changes.items()})

    def skipping(self, days: Collection[int]) -> Self:
        """A copy that also leaves these days out."""
        skipped = [to_date(day) for day in sorted({*self.skip_days, *days})]
        quality = self.quality.model_copy(update={"skip_days": skipped})
        return self.model_copy(update={"quality": quality})

    @property
    def sources(self) -> dict[str, Source]:
        return {
            "impressions": self.impressions,
            **{f"events.{name}": source for name, source in self.events.items()},
            **{f"lookups.{name}": source for name, source in self.lookups.items()},
        }

    @property
    def clock(self) -> Clock:
        return Clock(self.period, self.timezone)

    @property
    def timed(self) -> bool:
        return self.impressions.timestamp is not None

    @property
    def has_arrival(self) -> bool:
        return any(source.arrival for source in self.sources.values())

    @property
    def half_lives(self) -> list[str]:
        return self.features.half_lives or (["7d", "30d", ALL] if self.timed else [ALL])

    @property
    def context(self) -> list[str]:
        return self.curve.context + [ACTIVITY] * bool(self.curve.user)

    @property
    def unit(self) -> list[str]:
        """The columns whose appeal the debiased curve holds constant."""
        return self.keys[self.curve.unit or self.widest_keys[0]].columns

    @property
    def item(self) -> str:
        return self.unit[-1]

    @property
    def user(self) -> str | None:
        return self.impressions.user or self.curve.user

    @property
    def caps_users(self) -> bool:
        return bool(self.user) and self.quality.max_per_user < math.inf

    @property
    def capped_counts(self) -> list[str]:
        return [n for n, a in self.actions.items() if a.kind == "count" and self.caps_users]

    @property
    def is_curve_plain(self) -> bool:
        """Whether the curve is the textbook's: each cell's own rate, as logged."""
        return self.curve.method != "debiased" and self.curve.shrinkage == 0

    @property
    def order_amounts(self) -> list[str]:
        """The amounts that are modelled as orders. Pre-aggregated rows do not say how many."""
        if self.impressions.count or (self.is_curve_plain and not self.learns_priors):
            return []
        return [
            name
            for name, action in self.actions.items()
            if action.kind == "amount" and not (action.source and self.events[action.source].count)
        ]

    @property
    def widest_keys(self) -> list[str]:
        most = max(len(key.columns) for key in self.keys.values())
        return [name for name, key in self.keys.items() if len(key.columns) == most]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(column for key in self.keys.values() for column in key.columns))

    @property
    def longest_delay(self) -> int:
        return max(map(self.delay, self.actions))

    @property
    def open_days(self) -> int:
        return self.clock.whole(self.update.late) + self.longest_delay

    @property
    def longest_wait(self) -> int:
        """The most days by which a fact that an update counts can be known after its day."""
        return self.open_days if self.has_arrival else self.longest_delay

    @property
    def history_days(self) -> int:
        """The days that can be repaired. An open day always can."""
        return max(self.clock.whole(self.update.history), self.open_days)

    @property
    def skip_days(self) -> set[int]:
        return {day for each in self.quality.skip_days for day in self.clock.days(each)}

    @property
    def accept_days(self) -> set[int]:
        return {day for each in self.quality.accept_days for day in self.clock.days(each)}

    @property
    def has_scores(self) -> bool:
        return bool({"score", "low", "high"} & set(self.features.stats))

    @property
    def learns_priors(self) -> bool:
        smoothed = {"coec", "rate"} & set(self.features.stats)
        return self.has_scores or bool(smoothed and None in map(self.smoothing, self.actions))

    @property
    def words(self) -> set[str]:
        """Every name that might be a column of a log, in lower case."""
        values = _strings(self.model_dump(exclude={"output", "features", "period"}))
        return {word for value in values for word in (value.casefold(), *sql.words(value))}

    def delay(self, action: str) -> int:
        """The most days by which an event can follow its impression."""
        section = self.actions[action]
        return self.clock.whole(section.window) if section.source else 0

    def expiry(self, key: str) -> int | None:
        """The days for which a key may go unshown."""
        expire = self.keys[key].expire
        return self.clock.whole(expire) if expire else None

    def smoothing(self, action: str) -> float | None:
        """The K that the config fixes, if it does."""
        own = self.actions[action].smoothing
        chosen = self.features.smoothing if own is None else own
        return None if chosen == "auto" else chosen

    def ancestors(self, key: str) -> list[str]:
        """The keys whose evidence a key's score borrows, the nearest first."""
        parent = self.keys[key].parent
        return [parent, *self.ancestors(parent)] if parent and self.has_scores else []

    def columns_of_line(self, key: str) -> list[str]:
        """Those of a key and of its ancestors."""
        line = (self.keys[each] for each in (key, *self.ancestors(key)))
        return list(dict.fromkeys(column for each in line for column in each.columns))

    def fallbacks(self, key: str) -> dict[str, str]:
        """The name of each of a key's fallback tables, with the ancestor whose columns it has."""
        parent = self.keys[key].parent
        return {key if each == parent else f"{key}.{each}": each for each in self.ancestors(key)}

    def grain(self, key: str) -> list[str]:
        """The columns by which a key's sums are kept: its own, then its parent's."""
        parent = self.keys[key].parent
        inherited = self.keys[parent].columns if parent else []
        return list(dict.fromkeys(self.keys[key].columns + inherited))


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "path" or isinstance(item, dict)]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _anchor(settings: dict[str, Any], folder: str) -> None:
    def locate(path: Any) -> Any:
        if isinstance(path, list):
            return [locate(item) for item in path]
        if not isinstance(path, str) or not path or scheme(path):
            return path
        joined = posixpath.join(folder, Path(path).expanduser() if path[0] == "~" else path)
        root, within = split(joined)
        return root + posixpath.normpath(within)

    tables = [settings.get(name) for name in ("impressions", "curve", "output")]
    for group in (settings.get("events"), settings.get("lookups")):
        tables += group.values() if isinstance(group, dict) else []
    for table in tables:
        if isinstance(table, dict) and "path" in table:
            table["path"] = locate(table["path"])


def _explain(error: dict[str, Any]) -> str:
    path = [str(step) for step in error["loc"] if step != "[key]"]
    where, found = ".".join(path), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"{where}: unknown setting; {suggest(path[-1], _settings_at(path[:-1]))}"
        case "missing":
            return f"{where}: this setting is required"
        case "value_error":
            return f"{where}: {error['ctx']['error']}"
    return f"{where}: {error['msg']}, found {found!r:.80}"


def _settings_at(path: list[str]) -> list[str]:
    section: Any = Config
    for step in path:
        is_model = isinstance(section, type) and issubclass(section, BaseModel)
        section = section.model_fields[step].annotation if is_model else get_args(section)[1]
    return list(section.model_fields)
