"""What became of each event: used, rejected, or left without an impression."""

from collections import Counter

import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import describe_days
from coec_spark.errors import ConfigError, DataError
from coec_spark.facts import reasons
from coec_spark.facts.attribution import TYPE
from coec_spark.facts.clean import Cleaned
from coec_spark.facts.ledger import ByDay
from coec_spark.facts.pairing import EVENT_DAY, EVENT_KNOWN, EVENT_TIME
from coec_spark.facts.tally import Tally
from coec_spark.frames import aggregate

IN_RANGE, IS_LANDED = "in_range", "is_landed"
_MAX_TYPES = 50
_ROUNDING = 1 - 1e-9


def tally_events(cleaned: Cleaned, config: Config, first: int | None, as_of: int) -> list[Tally]:
    """On a whole log (`first` is None) an event name that never occurs is an error."""
    tallies = []
    for name, events in cleaned.events.items():
        reason = f"coalesce({c.REASON}, {_out_of_range(first, as_of, c.DAY, c.KNOWN)})"
        kind = f"if({c.REASON} = '{reasons.OTHER_EVENT}', null, {TYPE})"
        found = events.selectExpr(c.DAY, f"{reason} as why", f"{kind} as kind")
        counts = found.groupBy(found.columns).count().collect()
        tallies.append(Tally.of(f"events.{name}", events, ((d, r, n) for d, r, _, n in counts)))
        seen = {kind for _, why, kind, _ in counts if why != reasons.WHERE}
        for label, action in config.actions.items():
            event = action.event if action.source == name and first is None else None
            if event and event.strip().lower() not in seen:
                tallies[-1].refuse_bad_rows(config.quality.max_rejected)
                raise DataError(
                    f"actions.{label}.event: {event!r} never occurs in events.{name}. "
                    f"The names seen are: {_types_in(events)}"
                )
    return tallies


def unmatched_events(cleaned: Cleaned, first: int | None, as_of: int) -> DataFrame | None:
    if cleaned.matches is None:
        return None
    missed = cleaned.matches.where(f"reason is not null and {_out_of_range(first, as_of)} is null")
    return missed.select("source", "action", "reason", "row")


def count_matches(cleaned: Cleaned, first: int | None, as_of: int) -> pd.DataFrame:
    """Events by source, action, reason (null if matched), DAY, IN_RANGE and IS_LANDED.

    An event is not landed if it is newer than every impression, whose files may be on their way.
    """
    by = ["source", "action", "reason", c.DAY, IN_RANGE, IS_LANDED]
    if cleaned.matches is None:
        return pd.DataFrame(columns=[*by, "count"])
    known = cleaned.shown.where(f"{c.KNOWN} < {as_of}")
    newest = known.selectExpr(f"max({c.TIME})").collect()[0][0] or 0
    events = cleaned.matches.selectExpr(
        *by[:3],
        f"{EVENT_DAY} as {c.DAY}",
        f"{_out_of_range(first, as_of)} is null as {IN_RANGE}",
        f"coalesce({EVENT_TIME} <= {newest} and {EVENT_KNOWN} < {as_of}, false) as {IS_LANDED}",
    )
    return events.groupBy(by).count().toPandas()


def refuse_moving_events(cleaned: Cleaned, config: Config) -> None:
    """An event with no time goes to the latest match, though a settled day may have counted it."""
    for name, source in config.events.items():
        if source.timestamp or not any(a.source == name for a in config.actions.values()):
            continue
        keys = c.match_columns(name, config)
        matched = cleaned.shown.join(
            cleaned.events[name].where(f"{c.REASON} is null").select(keys), keys, "left_semi"
        )
        spans = aggregate(matched, keys, [f"max({c.DAY}) - min({c.DAY}) as days"])
        if spans.where(f"days > {config.open_days}").head(1):
            raise ConfigError(
                f"events.{name}: an event matches impressions that are more than "
                f"{config.open_days / config.clock.per_day:g} days apart, and has no time, so an "
                "update would count it for each. "
                f"Set events.{name}.timestamp, or add a column to `match` that tells the "
                "impressions apart, such as the id of the request."
            )


def refuse_lost_matches(settled: ByDay, found: ByDay, config: Config) -> None:
    """An event with no time, whose impression has left the log, may now match a later one.

    It cannot if `match` holds the impressions' id. `settled` are the totals that stay counted.
    """
    ids = {label.casefold() for label in config.impressions.id}
    shrunk = [
        day
        for day, totals in settled.items()
        if found.get(day, {}).get("impressions", 0) < totals.get("impressions", 0) * _ROUNDING
    ]
    for name, source in config.events.items():
        if source.timestamp or (ids and ids <= {label.casefold() for label in source.match}):
            continue
        actions = [label for label, action in config.actions.items() if action.source == name]
        if days := [day for day in shrunk if any(map(settled[day].get, actions))]:
            raise ConfigError(
                f"events.{name}: the log has lost impressions of {describe_days(days)}, on which "
                "events were counted. The events have no time, so an update could count them "
                "again for later impressions. Restore those rows; or set "
                f"events.{name}.timestamp; or, if `match` names one impression, list its columns "
                "in impressions.id. Either setting needs `coec update --rebuild --forget`."
            )


def _out_of_range(
    first: int | None, as_of: int, day: str = EVENT_DAY, known: str = EVENT_KNOWN
) -> str:
    """SQL for the reason why a day is not counted, or null."""
    early = [] if first is None else [(f"{day} < {first}", sql.text(reasons.SETTLED))]
    return sql.case([(f"{known} >= {as_of}", sql.text(reasons.TOO_NEW)), *early])


def _types_in(events: DataFrame) -> str:
    checked = events.where(f"coalesce({c.REASON}, '') != '{reasons.WHERE}'")
    counts = Counter(dict(map(tuple, checked.groupBy(TYPE).count().limit(10_000).collect())))
    return ", ".join(repr(kind) for kind, _ in counts.most_common(_MAX_TYPES)) or "none"
