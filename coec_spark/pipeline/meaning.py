"""The settings that give the stored counts their meaning. Changing one takes a rebuild."""

from typing import Any

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.errors import ConfigError

_READING = {"path", "table", "format", "options", "encoding", "decimal", "time_format", "partition"}
_READING |= {"optional", "arrival", "page"}
_REDEFINABLE = {"user", "ranker_score"}  # see `columns.definitions`

Meaning = dict[str, Any]  # by dotted name


def meaning_of(config: Config) -> Meaning:
    meaning: Meaning = {"timezone": config.timezone, "period": config.period}
    for where, source in config.sources.items():
        apart = {*_READING, *_REDEFINABLE, "columns"}
        meaning[where] = source.model_dump(exclude=apart, exclude_defaults=True)
        meaning |= {f"{where}.columns.{name}": value for name, value in source.columns.items()}
    for setting in ("context", "method", "max_position", "user"):
        meaning[f"curve.{setting}"] = getattr(config.curve, setting)
    for name, action in config.actions.items():
        meaning[f"actions.{name}"] = action.model_dump(exclude={"smoothing"}, exclude_defaults=True)
    if config.curve.user:
        meaning["the first action"] = next(iter(config.actions))
    meaning |= {f"features.half_lives.{half_life}": True for half_life in config.half_lives}
    meaning["features.stats and smoothing (whether priors are learnt)"] = config.learns_priors
    return meaning | {f"keys.{key}": config.grain(key) for key in config.keys}


def changed_settings(old: Meaning, config: Config) -> list[str]:
    """Those that both have. A derived column counts only if one of those uses it."""
    new = meaning_of(config)
    derived = {name for name in {*old, *new} if ".columns." in name}
    compared = [name for name in new if name in old and name not in derived]
    used = sql.words(str([new[name] for name in compared])) | {"position"}
    for _ in derived:  # one derived column may use another
        reached = [name for name in derived if sql.words(name.split(".columns.")[1]) <= used]
        used |= sql.words(str([new.get(name, "") for name in reached]))
        compared = list(dict.fromkeys(compared + sorted(reached)))
    return [name for name in compared if old.get(name) != new.get(name)]


def added_settings(old: Meaning, config: Config) -> list[str]:
    """The new keys, actions and half-lives, whose past must be filled in."""
    filled = ("keys.", "actions.", "features.half_lives.")
    return [name for name in meaning_of(config) if name.startswith(filled) and name not in old]


def without_removed_settings(old: Meaning, config: Config) -> Meaning:
    new = meaning_of(config)
    return {name: value for name, value in old.items() if name in new or ".columns." in name}


def refuse_changed_meaning(old: Meaning, config: Config) -> None:
    if changed := changed_settings(old, config):
        raise ConfigError(
            f"{', '.join(changed)}: this changes what the stored sums mean. Change it back, or "
            "run `coec update --rebuild` to count the log afresh."
        )
