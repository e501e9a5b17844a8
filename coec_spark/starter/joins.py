"""Proposes the events and lookups that join other logs to the impressions."""

from functools import partial
from pathlib import PurePosixPath

from pyspark.sql import DataFrame

from coec_spark import sql
from coec_spark.engine.materialize import materialize
from coec_spark.facts.field import Field
from coec_spark.starter import names
from coec_spark.starter.sample import Sample, not_numbers
from coec_spark.starter.times import guess_times

_TRIED = 1000  # values, which are looked for in the whole of the other log
_FEW_EVENTS = 0.05  # that match: most orders may come from other pages than these
_BROUGHT = (*names.QUERY, *names.CONTEXT, *names.GROUP, *names.RANKER_SCORE, *names.USER)
_IDS = (*names.PAGE, *names.USER, *names.SESSION)


def event_types(sample: Sample) -> tuple[Field | None, list[str]]:
    """The column that tells kinds of event apart, and its values."""
    for column in sample.named(names.EVENT_TYPE):
        values = list(sample.commonest(column.as_text, 50)) if column.is_text else []
        if any(map(names.action_in, values)):
            return column, values
    return None, []


def name_of(log: Sample) -> str:
    """For its section: the last part of its path that is no glob and no `name=value` folder."""
    parts = (part for part in PurePosixPath(log.paths[0]).parts if not set(part) & set("*=["))
    name = names.snake_case([*parts][-1].partition(".")[0]).strip("_")
    return name if name.isascii() and name.isidentifier() else "log"


def holds_events(log: Sample) -> bool:
    return bool(event_types(log)[0] or names.action_in(name_of(log)) or log.named(names.AMOUNT))


def join_all(
    shown: Sample, item: Field, streams: list[Sample], lookups: list[Sample], timed: bool
) -> list[Sample]:
    """Returns those that could be joined."""
    joined = list[Sample]()
    for group, logs, join in (
        ("events", streams, _join_events),
        ("lookups", lookups, _join_lookup),
    ):
        for log in logs:
            name = f"{group}.{name_of(log)}"
            log.section = name + "_more" * sum(each.section.startswith(name) for each in joined)
            if why := join(shown, item, log, timed):
                log.draft.explain(group, None, f"not {name_of(log)}: {why}")
            else:
                joined.append(log)
    return joined


def _join_events(shown: Sample, item: Field, log: Sample, timed: bool) -> str | None:
    """Returns why not, if they cannot be joined."""
    if not (own_item := log.find(item.label) or log.first_named(names.ITEM)):
        return "it names no item"
    for ours, theirs in _shared_ids(shown, log):
        if (share := _overlap(log, [theirs, own_item], shown, [ours, item])) >= _FEW_EVENTS:
            break
    else:
        return "it shares no item with a page, user or session"
    _name_alike(log, own_item, item)
    log.set("match", [ours.label, item.label], f"{share:.0%} of its values were shown")
    if timed:
        guess_times(log)
    _guess_actions(log)
    return None


def _shared_ids(shown: Sample, log: Sample) -> list[tuple[Field, Field]]:
    return [(each, twin) for each in shown.named(_IDS) if (twin := log.find(each.label))]


def _name_alike(log: Sample, theirs: Field, ours: Field) -> None:
    if theirs.label.casefold() != ours.label.casefold():
        log.derive(ours.label, theirs.sql, "the impressions' name for it")


def _guess_actions(log: Sample) -> None:
    draft, source = log.draft, log.section.partition(".")[2]
    column, values = event_types(log)
    events: dict[str, str | None] = {}
    for value in values:
        events.setdefault(names.action_in(value) or "", value)
    events.pop("", None)
    if column:
        log.set("type", column.label, "its values name actions")
    else:
        events[names.action_in(source) or "purchase"] = None

    def add(action: str, event: str | None) -> bool:
        if (section := f"actions.{action}") in draft.sections:
            return False
        draft.set(section, "source", source, "by its name")
        if event:
            draft.set(section, "event", event)
        return True

    for action, event in sorted(events.items(), key=lambda each: each[0] != "click"):
        is_sale = add(action, event) and action not in ("click", "cart")
        amount = is_sale and log.first_fitting(
            "actions.revenue", names.PRICE, partial(not_numbers, log)
        )
        if amount and add("revenue", event):
            draft.set("actions.revenue", "column", amount.label, "by its name")
            draft.set("actions.revenue", "kind", "amount")


def _join_lookup(shown: Sample, item: Field, log: Sample, timed: bool) -> str | None:
    """Returns why not; or else the impressions' sample gains the columns that it brings."""
    brought = [f for f in log.named(_BROUGHT) if f.label in log.frame.columns]
    if not (brought := [each for each in brought if not shown.find(each.label)]):
        return "it has no column to add"
    own_item = log.find(item.label) or log.first_named((*names.ITEM, "id"))
    by_item = [(item, own_item)] if own_item else []
    by_id, why = _shared_ids(shown, log), "it shares no id with the impressions"
    for pairs in [*([pair] for pair in by_id + by_item), *([pair, *by_item] for pair in by_id)]:
        ours, theirs = map(list, zip(*pairs, strict=True))
        if (share := _overlap(shown, ours, log, theirs)) < 0.5:
            continue
        keys = _keys(log.frame, theirs)
        versions = log.frame.selectExpr(*(f.as_text for f in (*theirs, *brought))).distinct()
        is_unique = versions.count() <= keys.count() + 1  # one may be null
        is_history = pairs == by_item and not is_unique and timed and guess_times(log)
        if not (is_unique or is_history):
            why = "its rows disagree about one id"
            continue
        for mine, its in pairs:
            _name_alike(log, its, mine)
        log.set("match", [each.label for each in ours], f"it has {share:.0%} of their values")
        _bring(shown, ours, log, theirs, brought)
        return None
    return why


def _bring(
    shown: Sample, ours: list[Field], log: Sample, theirs: list[Field], brought: list[Field]
) -> None:
    on = [f"_on{index}" for index in range(len(ours))]
    right = log.frame.selectExpr(*_as_keys(theirs, on), *(sql.name(f.label) for f in brought))
    right = materialize(right.dropDuplicates(on))
    shown.brought += tuple(each.label for each in brought)
    shown.change(
        lambda rows: rows.selectExpr("*", *_as_keys(ours, on)).join(right, on, "left").drop(*on)
    )


def _overlap(first: Sample, these: list[Field], second: Sample, those: list[Field]) -> float:
    """The share of some of one log's values that the other holds anywhere."""
    tried = materialize(_keys(first.frame, these).limit(_TRIED))
    found = _keys(second.whole, those, distinct=False).join(tried, tried.columns, "leftsemi")
    return found.distinct().count() / max(tried.count(), 1)


def _keys(rows: DataFrame, columns: list[Field], distinct: bool = True) -> DataFrame:
    on = [f"_on{index}" for index in range(len(columns))]
    keys = rows.selectExpr(*_as_keys(columns, on)).where(sql.all_present(on))
    return keys.distinct() if distinct else keys


def _as_keys(columns: list[Field], on: list[str]) -> list[str]:
    return [f"{column.as_text} as {name}" for column, name in zip(columns, on, strict=True)]
