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


def join_events(shown: Sample, item: Field, log: Sample, timed: bool) -> bool:
    """Whether they were joined."""
    own_item = log.find(item.label) or next(iter(log.named(names.ITEM)), None)
    shared = [(each, twin) for each in shown.named(_IDS) if (twin := log.find(each.label))]
    for ours, theirs in shared if own_item else []:
        if own_item and (share := _overlap(log, [theirs, own_item], shown, [ours, item])) >= 0.05:
            break
    else:
        why = f"not {name_of(log)}: it shares no item with a page, user or session"
        log.draft.explain("events", None, why)
        return False
    if own_item.label.casefold() != item.label.casefold():
        log.derive(item.label, own_item.sql, "the impressions' name for the item")
    log.set("match", [ours.label, item.label], f"{share:.0%} of its values were shown")
    if timed:
        guess_times(log)
    _guess_actions(log)
    return True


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
        amount = is_sale and log.first("actions.revenue", names.PRICE, partial(not_numbers, log))
        if amount and add("revenue", event):
            draft.set("actions.revenue", "column", amount.label, "by its name")
            draft.set("actions.revenue", "kind", "amount")


def join_lookup(shown: Sample, item: Field, log: Sample, timed: bool) -> bool:
    """Whether it was joined. The impressions' sample then has the columns that it brings."""
    brought = [f for f in log.named(_BROUGHT) if f.label in log.frame.columns]
    brought = [each for each in brought if not shown.find(each.label)]
    own_item = log.find(item.label) or next(iter(log.named((*names.ITEM, "id"))), None)
    by_item = [(item, own_item)] if own_item else []
    by_id = [(each, twin) for each in shown.named(_IDS) if (twin := log.find(each.label))]
    why = "it shares no id with the impressions" if brought else "it has no column to add"
    for pairs in [*([pair] for pair in by_id + by_item), *([pair, *by_item] for pair in by_id)]:
        ours, theirs = map(list, zip(*pairs, strict=True))
        if not brought or (share := _overlap(shown, ours, log, theirs)) < 0.5:
            continue
        keys = _keys(log.frame, theirs)
        versions = log.frame.selectExpr(*(f.as_text for f in (*theirs, *brought))).distinct()
        is_unique = versions.count() <= keys.count() + 1  # one may be null
        is_history = pairs == by_item and not is_unique and timed and guess_times(log)
        if not (is_unique or is_history):
            why = "its rows disagree about one id"
            continue
        for mine, its in pairs:
            if its.label.casefold() != mine.label.casefold():
                log.derive(mine.label, its.sql, "the impressions' name for it")
        log.set("match", [each.label for each in ours], f"it has {share:.0%} of their values")
        _bring(shown, ours, log, theirs, brought)
        return True
    log.draft.explain("lookups", None, f"not {name_of(log)}: {why}")
    return False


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
