"""Faults between settings. They read the raw settings, so that one pass reports every fault."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from coec_spark.config.sections import ACTIVITY, ALL
from coec_spark.days import in_seconds
from coec_spark.errors import suggest

Settings = dict[str, Any]
_CURVE_COLUMNS = ("position", "action", "impressions", "actual", "rate", "as_of")


def disagreements(settings: Settings) -> Iterator[str]:
    keys, actions, events, lookups = (
        {name: _table(section) for name, section in _table(settings.get(group)).items()}
        for group in ("keys", "actions", "events", "lookups")
    )
    impressions, curve = _table(settings.get("impressions")), _table(settings.get("curve"))
    yield from _references("keys", keys, "parent", keys)
    yield from _references("actions", actions, "after", actions)
    yield from _references("actions", actions, "source", events)
    yield from _curve(curve, keys)
    for group, named in (("keys", keys), ("actions", actions)):
        if len({str(name).casefold() for name in named}) < len(named):
            yield f"{group}: two names differ only in letter case"
    for name, key in keys.items():
        if "as_of" in _list(key.get("columns")):
            yield f"keys.{name}.columns: 'as_of' names the snapshots; rename it under `columns`"
        if key.get("expire") and not impressions.get("timestamp"):
            yield f"keys.{name}.expire: it needs impressions.timestamp"
    for name, action in actions.items():
        yield from _action(f"actions.{name}", action, events.get(str(action.get("source"))))
    sources = {f"events.{n}": s for n, s in events.items()}
    sources |= {f"lookups.{n}": s for n, s in lookups.items()}
    for where, source in {"impressions": impressions, **sources}.items():
        if source.get("path") and source.get("table"):
            yield f"{where}: set path or table, not both"
        if source.get("timestamp") and not impressions.get("timestamp"):
            yield f"{where}.timestamp: it needs impressions.timestamp to be compared with"
        if source.get("arrival") and not impressions.get("timestamp"):
            yield f"{where}.arrival: it needs impressions.timestamp"
    quality = _table(settings.get("quality"))
    skipped, accepted = (set(map(str, _list(quality.get(n)))) for n in ("skip_days", "accept_days"))
    for day in sorted(skipped & accepted):
        yield f"quality: {day} is in both skip_days and accept_days"
    half_lives = _list(_table(settings.get("features")).get("half_lives"))
    yield from _decay(half_lives, settings.get("period") == "1h", impressions.get("timestamp"))


def _decay(half_lives: list[Any], is_hourly: bool, timestamp: Any) -> Iterator[str]:
    if not timestamp and any(value != ALL for value in half_lives):
        yield 'features.half_lives: without impressions.timestamp there is only "all"'
    if is_hourly and not timestamp:
        yield "period: it needs impressions.timestamp"
    for half_life in [] if is_hourly else half_lives:
        may_be_short = re.fullmatch(r"\d{1,6}[smh]", str(half_life))
        if may_be_short and in_seconds(half_life) < in_seconds("1d"):
            yield (
                f"features.half_lives: {half_life} is shorter than the period, so all of yesterday "
                'would count alike; set period = "1h", or use 1d or more'
            )


def _table(section: Any) -> Settings:
    if isinstance(section, BaseModel):
        return section.model_dump(exclude_defaults=True)
    return section if isinstance(section, dict) else {}


def _list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _references(
    group: str, named: dict[str, Settings], field: str, targets: Settings
) -> Iterator[str]:
    for name, section in named.items():
        target, path = section.get(field), [name]
        if isinstance(target, str) and target not in targets:
            yield f"{group}.{name}.{field}: {target!r} is not defined; {suggest(target, targets)}"
        while targets is named and isinstance(target, str) and target in named:
            if target in path:
                yield f"{group}.{name}.{field}: {' -> '.join([*path, target])} is a circle"
                break
            path.append(target)
            target = named[target].get(field)


def _curve(curve: Settings, keys: Settings) -> Iterator[str]:
    if isinstance(unit := curve.get("unit"), str) and unit not in keys:
        yield f"curve.unit: {unit!r} is not a key; {suggest(unit, keys)}"
    if (curve.get("method") == "fixed") != bool(curve.get("path")):
        yield 'curve: method = "fixed" and path go together'
    taken = (*_CURVE_COLUMNS, ACTIVITY) if curve.get("user") else _CURVE_COLUMNS
    for column in _list(curve.get("context")):
        if str(column).casefold() in taken:
            yield f"curve.context: the curve has its own {column!r}; rename it under `columns`"


def _action(where: str, action: Settings, source: Settings | None) -> Iterator[str]:
    if not action.get("source"):
        if not action.get("column"):
            yield f"{where}: set column, or source for an action logged apart from impressions"
        for setting in ("event", "window", "after"):
            if action.get(setting):
                yield f"{where}.{setting}: it applies only to an action with a source"
    elif action.get("kind") == "amount" and not action.get("column"):
        yield f"{where}: an amount needs the column that holds it"
    if source is not None and action.get("event") and not source.get("type"):
        yield f"{where}.event: set events.{action['source']}.type to the column that holds it"
