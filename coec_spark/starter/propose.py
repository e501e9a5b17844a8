"""The order of the guesses, and a trial of the result."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import wrap
from typing import Any

from pyspark.sql import SparkSession

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.errors import CoecError, ConfigError
from coec_spark.facts.clean import Logs
from coec_spark.facts.field import Field
from coec_spark.frames import union
from coec_spark.pipeline.summary import Summary
from coec_spark.pipeline.whole_log import check_whole_log
from coec_spark.read.sources import read_logs
from coec_spark.starter import impressions, joins, names, pages
from coec_spark.starter.draft import Draft, toml
from coec_spark.starter.sample import MAX_ROWS, Sample
from coec_spark.starter.times import guess_times
from coec_spark.starter.vendors import vendor_config, vendor_of


def propose(
    spark: SparkSession, paths: Sequence[str], to: Path, reading: dict[str, Any]
) -> Summary:
    """Writes a config. `reading` has the settings that open the logs."""
    if to.exists():
        raise ConfigError(f"{to} exists; choose another file with --to")
    draft, folder = Draft(), str(to.absolute().parent)
    logs = _alike_merged([Sample.open(spark, path, reading, draft) for path in paths])
    shown, *others = sorted(logs, key=_likelihood_of_impressions, reverse=True)
    (rows,) = shown.measure("count(*)")
    if vendor := vendor_of(shown):
        text = vendor_config(vendor, shown, folder)
        for log in others:
            draft.explain("lookups", None, f"not {joins.name_of(log)}: {vendor.title} needs none")
    else:
        columns = f"Columns: {toml(shown.frame.columns[:60])}"
        for log in _guess(shown, others):
            log.finish(folder)
        heading = [
            "# Guessed from the log. docs/config.md explains every setting.",
            *wrap(columns, 98, initial_indent="# ", subsequent_indent="#   "),
            '\n# timezone = "UTC"  # where days begin\n',
        ]
        text = "\n".join([*heading, draft.text()])
    to.parent.mkdir(parents=True, exist_ok=True)
    to.write_text(text, encoding="utf-8")
    if rows and not draft.to_fill_in:
        draft.to_fill_in += _trial(spark, to)
    return {"config": str(to), "to_fill_in": draft.to_fill_in, "guesses": draft.guesses}


def _alike_merged(logs: list[Sample]) -> list[Sample]:
    """Logs with the same columns are parts of one, unless they are named after other actions."""
    merged: dict[object, Sample] = {}
    for log in logs:
        kind = frozenset(log.frame.columns), names.action_in(joins.name_of(log))
        if (first := merged.setdefault(kind, log)) is not log:
            first.paths += log.paths
            first.whole = union([first.whole, log.whole])
            first.frame = materialize(union([first.frame, log.frame]))
    return list(merged.values())


def _likelihood_of_impressions(log: Sample) -> tuple[bool, bool, int]:
    has_places = log.named(names.POSITION) or log.named(names.SHOWN_LIST, lists=True)
    return bool(has_places), not names.action_in(joins.name_of(log)), log.frame.count()


def _guess(shown: Sample, others: list[Sample]) -> list[Sample]:
    """Returns the logs that the draft uses."""
    draft = shown.draft
    streams = _split_off_events(shown) + [log for log in others if joins.holds_events(log)]
    timed = _guess_impressions(shown)
    item = shown.find("item_id") or shown.first_named(names.ITEM)
    item = item and shown.flattened(item, "item_id")
    query = impressions.normalized_query(shown)
    lookups = [log for log in others if log not in streams]
    joined = joins.join_all(shown, item, streams, lookups, timed) if item else []

    # A lookup may have brought these.
    impressions.guess_user(shown)
    impressions.guess_ranker_score(shown)
    impressions.guess_curve(shown)
    _guess_keys(shown, item, query or shown.first_named(names.QUERY), timed)

    if not any(name.startswith("actions.") for name in draft.sections):
        draft.leave_open("actions.click", "column", "an action")
    draft.set("output", "path", "out")
    if timed:
        draft.offer("output", "keep", "30d", "deletes older snapshots; each day adds one")
    return [shown, *joined]


def _split_off_events(shown: Sample) -> list[Sample]:
    """Where one stream holds both, it keeps the impressions, and the events are returned."""
    kind, values = joins.event_types(shown)
    impression = next((v for v in values if re.fullmatch(names.IMPRESSION_EVENT, v.lower())), None)
    if not (kind and impression):
        return []
    events = replace(shown, conditions={})
    shown.keep(f"{kind.sql} = {sql.text(impression)}", "the other rows are events")
    return [events]


def _guess_impressions(shown: Sample) -> bool:
    """Their shape, time, position, page and own actions. Returns whether they have a time."""
    draft, is_flat = shown.draft, shown.named(names.POSITION) and shown.named(names.ITEM)
    if elements := None if is_flat else pages.shown_list(shown):
        pages.guess_page_columns(shown, elements)
    if not (time := guess_times(shown)):
        draft.offer("impressions", "timestamp", "ts", "lets old days fade, and `coec update` run")
    position, most_actions = impressions.guess_position(shown), impressions.guess_actions(shown)
    if not (elements or impressions.guess_page(shown, position)):
        draft.offer("impressions", "page", "request_id", "lets `coec evaluate` estimate the lift")
        impressions.guess_count(shown, most_actions)
    return time is not None


def _guess_keys(shown: Sample, item: Field | None, query: Field | None, timed: bool) -> None:
    draft = shown.draft

    def add(key: str, columns: list[Field], parent: str | None) -> None:
        draft.set(f"keys.{key}", "columns", [each.label for each in columns], "by their names")
        if parent:
            draft.set(f"keys.{key}", "parent", parent)
        if timed:  # it drops data, so it is only offered
            draft.offer(f"keys.{key}", "expire", "180d", "drops keys not shown for so long")

    if not item:
        draft.leave_open("keys.item", "columns", "the item", as_list=True)
        return
    looked_up = [f for f in shown.named(names.GROUP) if f.label in shown.brought]
    group = names.snake_case(looked_up[0].label) if looked_up else None
    add("item", [item], group)
    if group:
        add(group, looked_up[:1], None)
    if query:
        add("query_item", [query, item], "item")


def _trial(spark: SparkSession, path: Path) -> list[str]:
    """What `coec check` refuses in the logs' first rows."""
    try:
        config = Config.load(path)
        logs = read_logs(spark, config)
        first_rows = materialize(logs.impressions.limit(MAX_ROWS))
        events = {name: materialize(rows.limit(MAX_ROWS)) for name, rows in logs.events.items()}
        check_whole_log(Logs(first_rows, events, logs.lookups), config, None)
    except CoecError as fault:
        return [f"what `coec check` refuses: {fault}"]
    return []
