"""Recognises a log with one row for each page, and what was clicked on it."""

import re
from dataclasses import replace

from coec_spark import sql
from coec_spark.facts.field import Field
from coec_spark.starter import names
from coec_spark.starter.sample import NEARLY_ALL, Sample

_DELIMITERS = "|;, "
_JSON_MARKS = r"""[\[\]"' ]"""
_LABEL = "'-[01]\\\\z'"  # as in N123-1
_ELEMENT = "cast(element as string)"


def shown_list(sample: Sample) -> str | None:
    """SQL for the array of what each row showed, if the rows are pages."""
    arrays = [each for each in sample.fields if each.type.startswith("array")]
    for column in [*sample.named(names.SHOWN_LIST, lists=True), *arrays]:
        elements = None if names.action_in(column.label) else _as_array(sample, column)
        if elements and (sample.measure(f"max(size({elements}))")[0] or 0) > 1:
            return elements
    return None


def guess_page_columns(sample: Sample, elements: str) -> None:
    """Afterwards the sample has a row for each impression, with its item and actions."""
    others = [each for each in sample.fields if each.label not in re.findall(r"\w+", elements)]
    sample.unnest(elements, "each row is a page, and this lists what it showed")
    if not sample.find("element"):  # its elements are structs
        if item := sample.first_named((*names.ITEM, "id"), of_item=True):
            sample.derive("item_id", item.sql, "by its name")
    elif sample.share(f"{_ELEMENT} rlike {_LABEL}") == 1:
        sample.derive("item_id", f"regexp_replace(element, {_LABEL}, '')", "all but the label")
        sample.derive("is_click", "endswith(element, '-1')", "each element ends in -1 or -0")
        return
    else:
        sample.derive("item_id", "element", "the list holds plain ids")
    if sample.find("item_id") and not sample.named(names.FLAG, of_item=True):
        _guess_actions(sample, others)


def _as_array(sample: Sample, column: Field) -> str | None:
    """An array, or delimited text, which may be written as a JSON array."""
    if column.type.startswith("array"):
        return column.sql
    if not column.is_text:
        return None
    text = column.sql
    if sample.share(f"startswith({text}, '[')", among=f"{text} != ''") >= NEARLY_ALL:
        text = f"regexp_replace({text}, {sql.text(_JSON_MARKS)}, '')"
    counts = sample.measure(*(f"sum(if(contains({text}, '{d}'), 1, 0))" for d in _DELIMITERS))
    delimiter = next((d for d, count in zip(_DELIMITERS, counts, strict=True) if count), "|")
    return f"split(nullif(trim({text}), ''), '[{delimiter}]')"


def _guess_actions(sample: Sample, columns: list[Field]) -> None:
    """Columns named after an action; failing those, any one that names an item of its page."""
    found: dict[str, tuple[str, str]] = {}
    for column in columns:
        action = names.action_in(column.label)
        if action and action not in found and (guess := _membership(sample, column)):
            found[action] = guess
    if not found:
        plain = [each for each in columns if each.is_text or each.is_number]
        for column in _naming_an_item(sample, plain)[:1]:
            found["click"] = _is_the_item(column), f"{column.label} names an item of its own page"
    for action, (expression, why) in found.items():
        sample.derive(f"is_{action}", expression, why)


def _is_the_item(column: Field) -> str:
    return f"cast({column.sql} as string) = cast(item_id as string)"


def _naming_an_item(sample: Sample, columns: list[Field]) -> list[Field]:
    hits = (f"sum(if({_is_the_item(column)}, 1, 0))" for column in columns)
    pages, *counts = sample.measure("sum(if(position = 1, 1, 0))", *hits)
    return [f for f, count in zip(columns, counts, strict=True) if count and count >= pages / 2]


def _membership(sample: Sample, column: Field) -> tuple[str, str] | None:
    """SQL for whether a row's item had the column's action, and the reason for it."""
    values = _as_array(sample, column) or (f"array({column.sql})" if column.is_number else None)
    if not values or "struct" in column.type:
        return None
    texts = f"cast({values} as array<string>) as texts"
    probe = replace(sample, frame=sample.frame.selectExpr("item_id", "position", texts))
    if probe.share("get(texts, position - 1) in ('0', '1', 'true', 'false')") >= NEARLY_ALL:
        is_own = "(x, i) -> i = position - 1 and cast(x as string) in ('1', 'true')"
        return (
            f"exists(transform({values}, {is_own}), x -> x)",
            f"{column.label} holds a flag for each item",
        )
    what, own = "the ids of items", "item_id"
    if re.search("pos|rank|index|slot", column.label.lower()):
        from_zero = probe.share("not coalesce(array_contains(texts, '0'), false)") < 1
        what, own = ("positions from 0", "position - 1") if from_zero else ("positions", "position")
    listed, found = probe.measure(
        "sum(if(position = 1 and get(texts, 0) is not null, size(texts), 0))",
        f"sum(if(array_contains(texts, cast({own} as string)), 1, 0))",
    )
    if listed and found >= listed / 2:  # real logs hold repeats, and items that were not shown
        is_among = f"exists({values}, x -> cast(x as string) = cast({own} as string))"
        return is_among, f"{column.label} holds {what} on the page"
    sample.draft.explain("actions", None, f"not {column.label}: it names no items of its page")
    return None
