"""Finds when a row happened, and when it arrived."""

import re

from coec_spark.facts import times
from coec_spark.facts.field import Field
from coec_spark.starter import names
from coec_spark.starter.sample import NEARLY_ALL, Sample

# By the number of colons, and whether AM or PM follows.
_CLOCKS = {
    (1, False): " H:mm",
    (2, False): " H:mm:ss",
    (1, True): " h:mm a",
    (2, True): " h:mm:ss a",
}
_MAX_SPAN = 5 * 365 * 86_400_000_000  # of a column that only its values mark as a time


def guess_times(sample: Sample) -> Field | None:
    """The row's own time, if one is found."""
    arrivals = sample.named(names.ARRIVAL)
    named = [each for each in sample.named(names.TIME) if _may_be_own(each)]
    for column in sorted(named, key=arrivals.__contains__) + arrivals:
        if _is_read(sample, column) or _guess_format(sample, column):
            sample.set("timestamp", column.label, "by its name, and its values are times")
            break
        sample.draft.explain(
            f"{sample.section}.timestamp", None, f"not {column.label}: its values are not times"
        )
    else:
        return _guess_by_values(sample, [*named, *arrivals])
    if late := next((each for each in arrivals if each != column and _is_read(sample, each)), None):
        sample.set("arrival", late.label, "by its name; a late row is known only from this time")
    return column


def _guess_by_values(sample: Sample, passed_over: list[Field]) -> Field | None:
    """An id can look like an epoch time, so it is no candidate."""
    columns = [
        each
        for each in sample.fields
        if (each.is_time or each.is_text or each.is_number)
        and each not in passed_over
        and _may_be_own(each)
        and not re.fullmatch(r"(.*_)?ids?|element|sku", names.snake_case(each.label))
    ]
    first_rows = sample.frame.limit(20).selectExpr(*(f.as_text for f in columns)).collect()
    found = [
        column
        for column, values in zip(columns, zip(*first_rows, strict=True), strict=False)
        if any(re.search(r"(19|20)\d\d\D|\D(19|20)\d\d|^1\d{9}", value or "") for value in values)
        and (_spans_a_log(sample, column) or _formats(sample, column))
    ]
    if len(found) > 1:
        labels = " or ".join(each.label for each in found)
        sample.draft.explain(f"{sample.section}.timestamp", None, f"it may be {labels}; choose one")
    elif found:
        _guess_format(sample, found[0])
        sample.set("timestamp", found[0].label, "the only column whose values are times")
        return found[0]
    return None


def _may_be_own(column: Field) -> bool:
    return not re.fullmatch(names.OTHER_TIME, names.snake_case(column.label))


def _is_read(sample: Sample, column: Field, time_format: str | None = None) -> bool:
    is_read = f"{times.microseconds(column, time_format)} is not null"
    return sample.share(is_read, among=f"{column.sql} is not null") >= NEARLY_ALL


def _spans_a_log(sample: Sample, column: Field) -> bool:
    time = times.microseconds(column, None)
    span, share = sample.measure(f"max({time}) - min({time})", f"count({time}) / count(*)")
    return bool(span is not None and span < _MAX_SPAN and share >= NEARLY_ALL)


def _formats(sample: Sample, column: Field) -> list[str]:
    """Those that read a date which puts the day or the month first."""
    if not column.is_text:
        return []
    example = next(iter(sample.commonest(column.sql, 1, times.is_ambiguous(column))), "")
    if not (parts := re.fullmatch(r"\d+([/-])\d+\1(\d+)( [\d:]+)?( [AP]M)?", example.strip())):
        return []
    mark, year = parts[1], "y" * len(parts[2])
    clock = _CLOCKS.get(((parts[3] or "").count(":"), bool(parts[4])), "")
    formats = (mark.join([*order, year]) + clock for order in ("dM", "Md"))
    return [each for each in formats if _is_read(sample, column, each)]


def _guess_format(sample: Sample, column: Field) -> bool:
    formats = _formats(sample, column)
    if len(formats) == 1:
        sample.set("time_format", formats[0], "the one order of day and month that fits")
    elif formats:
        what = f"time_format, as {' or '.join(formats)}"
        sample.draft.leave_open(sample.section, "time_format", what)
    return bool(formats)
