"""Turns events into facts, by each action's rule: its source, window and earlier action."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import in_seconds
from coec_spark.engine.materialize import materialize
from coec_spark.facts.pairing import (
    ELIGIBLE_FROM,
    EVENT_DAY,
    EVENT_KNOWN,
    EVENT_TIME,
    RANK,
    pair,
    running_total,
)
from coec_spark.facts.repeats import join_by_hash
from coec_spark.frames import broadcast_if_small, union

TYPE = "_type"


@dataclass(frozen=True)
class Rule:
    """Actions with the same rule, such as a purchase and its revenue, are matched together."""

    source: str
    event: str | None
    window: str
    after: str | None


@dataclass(frozen=True)
class Attributed:
    facts: list[DataFrame]
    # Every event: source, action, reason (null if it matched), row, and its time and days.
    matches: DataFrame


def is_event(event: str | None) -> str:
    return f"{TYPE} = {sql.text(event.strip().lower())}" if event else "true"


def attribute(
    impressions: DataFrame, events: dict[str, DataFrame], counts: dict[str, int], config: Config
) -> Attributed:
    """`impressions` and `events` hold usable rows only; `counts` are the events' sizes."""
    own = (c.actual(""), c.blank(""), c.REASON, c.GIVEN)
    inherited = [name for name in impressions.columns if not name.startswith(own)]
    rules = _rules(config)
    candidates = {
        source: _matchable(
            impressions.select(inherited), events[source], counts[source], source, config
        )
        for source in {rule.source for rule in rules if not rule.after}
    }
    credited = {
        name: impressions.where(f"{c.actual(name)} > 0").selectExpr(
            *inherited, f"{c.TIME} {ELIGIBLE_FROM}"
        )
        for name, action in config.actions.items()
        if not action.source
    }
    facts, matches = [], []
    for rule, actions in rules.items():
        eligible = materialize(credited[rule.after]) if rule.after else candidates[rule.source]
        matched = materialize(_match(eligible, events[rule.source], rule, actions, config))
        found = matched.where(f"{c.REASON} is null")
        for name in actions:
            value = c.actual(name)
            first = found.where(f"{value} > 0 and {value} = {running_total(value)}")
            since = f"coalesce({EVENT_TIME}, {c.TIME}) as {ELIGIBLE_FROM}"
            credited[name] = first.selectExpr(*inherited, since)
        facts.append(_as_facts(found, inherited, actions, config))
        labels = (f"'events.{rule.source}' source", f"'{actions[0]}' action", f"{c.REASON} reason")
        when = (EVENT_TIME, EVENT_DAY, EVENT_KNOWN)
        matches.append(matched.selectExpr(*labels, f"{c.ROW} row", *when))
    return Attributed(facts, union(matches))


def _rules(config: Config) -> dict[Rule, list[str]]:
    """In an order that puts each action after the one it waits for."""
    waits = {name: [a.after] if a.after else [] for name, a in config.actions.items()}
    rules: dict[Rule, list[str]] = {}
    for name in TopologicalSorter(waits).static_order():
        if source := (action := config.actions[name]).source:
            rules.setdefault(Rule(source, action.event, action.window, action.after), []).append(
                name
            )
    return rules


def _matchable(
    impressions: DataFrame, events: DataFrame, count: int, source: str, config: Config
) -> DataFrame:
    """The impressions that some event might match, so that the others are never shuffled."""
    hashed = sql.hash_as_text(c.match_columns(source, config))
    wanted = broadcast_if_small(events.selectExpr(hashed), count)
    kept = join_by_hash(impressions, hashed, wanted, "left_semi")
    return materialize(kept.withColumn(ELIGIBLE_FROM, F.col(c.TIME)))


def _match(
    impressions: DataFrame, events: DataFrame, rule: Rule, actions: list[str], config: Config
) -> DataFrame:
    """Every event with its impression or its reason."""
    keys, values = c.match_columns(rule.source, config), list(map(c.actual, actions))
    own_events = events.where(is_event(rule.event)).selectExpr(
        *keys,
        *values,
        c.ROW,
        f"{c.TIME} as {EVENT_TIME}",
        f"{c.DAY} as {EVENT_DAY}",
        f"{c.KNOWN} as {EVENT_KNOWN}",
    )
    window = in_seconds(rule.window) * 10**6
    missing = f"no impression with {rule.after}" if rule.after else "no impression"
    reason = sql.case(
        [
            (f"not ({sql.all_present(keys)})", "'a match column is null'"),
            (f"{RANK} is null", f"'{missing} at or before it'"),
            (f"{EVENT_TIME} - {c.TIME} > {window}", "'outside the window'"),
        ]
    )
    return pair(impressions, own_events, keys, values).selectExpr("*", f"{reason} as {c.REASON}")


def _as_facts(
    found: DataFrame, inherited: list[str], actions: list[str], config: Config
) -> DataFrame:
    columns = {name: name for name in inherited}
    columns |= dict.fromkeys(c.exposure(config), "0e0")
    columns[c.KNOWN] = sql.greatest([EVENT_KNOWN, c.KNOWN])
    if c.HAPPENED in columns:
        columns[c.HAPPENED] = f"coalesce({EVENT_DAY}, {c.DAY})"
    for name, action in config.actions.items():
        value = c.actual(name) if name in actions else "0e0"
        if name in actions and action.kind == "binary":  # once for each impression of the row
            value = f"greatest(least({value}, {c.SHOWN} - ({running_total(value)} - {value})), 0e0)"
        columns[c.actual(name)] = value
    return found.selectExpr(*(f"{value} as {name}" for name, value in columns.items()))
