"""SQL that reads times as people write them, the same in every Spark."""

from coec_spark import sql
from coec_spark.config.clock import Clock
from coec_spark.days import FIRST_HOUR, MICROS_PER_DAY
from coec_spark.engine import regex
from coec_spark.facts.field import Field

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Epoch times lie between 1990 and 2100, which no two units share.
_EPOCH_RANGE = (631_152_000, 4_102_444_800)
_COMPACT = r"^([12]\d{3})(\d\d)(\d\d)$"

Spelling = tuple[str, str]  # SQL for whether a cell is written so, and for it in ISO 8601


def microseconds(field: Field, time_format: str | None) -> str:
    """Since 1970, or null. A time without an offset is in the session's zone."""
    if field.is_time:
        return f"unix_micros(cast({field.sql} as timestamp))"
    cell = f"trim({field.as_text})"
    if time_format:
        return f"unix_micros(try_to_timestamp({cell}, {sql.text(time_format)}))"
    if field.is_number:
        compact = _calendar([_reordered(cell, _COMPACT)])
        return f"coalesce({_epoch(f'cast({field.sql} as double)')}, {compact})"
    is_number = regex.matches(cell, r"^\d{9,19}(\.\d*)?$|^\d\.\d{9,}[eE]\+?\d+$")
    epoch = _epoch(f"try_cast({cell} as double)")
    return sql.case([(is_number, epoch)], _calendar(_spellings(cell)))


def is_ambiguous(field: Field) -> str:
    return regex.matches(f"trim({field.as_text})", r"^\d{1,2}[/-]\d{1,2}[/-]\d{2,4}")


def day(micros: str, clock: Clock) -> str:
    if clock.is_hourly:  # a time that was never set belongs to no hour
        hour = f"{micros} div {MICROS_PER_DAY // 24} + {FIRST_HOUR}"
        return f"cast({sql.case([(f'{micros} < {MICROS_PER_DAY}', '0')], hour)} as int)"
    if clock.timezone != "UTC":
        shifted = f"from_utc_timestamp(timestamp_micros({micros}), {sql.text(clock.timezone)})"
        micros = f"unix_micros({shifted})"
    return f"cast({micros} div {MICROS_PER_DAY} as int)"


def _epoch(value: str) -> str:
    low, high = _EPOCH_RANGE
    return sql.case(
        (
            f"{value} between {sql.real(low * per_second)} and {sql.real(high * per_second)}",
            f"cast({value} * 1e6 / {sql.real(per_second)} as bigint)"
            if per_second < 1e6
            else f"cast({value} / {sql.real(per_second / 1e6)} as bigint)",
        )
        for per_second in (1, 1e3, 1e6, 1e9)
    )


def _calendar(spellings: list[Spelling]) -> str:
    """Spark's own cast also takes 'now' and '10:30', so only whole dates reach it."""
    return f"unix_micros(try_cast({sql.case(spellings)} as timestamp))"


def _spellings(cell: str) -> list[Spelling]:
    month, year_and_time = rf"({'|'.join(_MONTHS)})[a-z]*\.?", r"(\d{4}),?((?: .*)?)$"
    return [
        (regex.matches(cell, r"^\d{4}-\d\d?-\d\d?($|[ T])"), cell),
        _reordered(cell, r"^(\d{4})[/.](\d\d?)[/.](\d\d?)"),
        _reordered(cell, r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1"),
        _reordered(cell, _COMPACT),
        _with_month_name(cell, rf"(?i)^(\d\d?)[ -]{month}[ -]{year_and_time}", month=2, day=1),
        _with_month_name(cell, rf"(?i)^{month} (\d\d?),? {year_and_time}", month=1, day=2),
    ]


def _reordered(cell: str, pattern: str, order: str = "$1-$2-$3") -> Spelling:
    iso = f"regexp_replace({cell}, {regex.portable(pattern)}, '{order}')"
    return regex.matches(cell, pattern), iso


def _with_month_name(cell: str, pattern: str, month: int, day: int) -> Spelling:
    """`month` and `day` are groups of the pattern; the year is its third, and the time the last."""
    literal = regex.portable(pattern)
    part = {group: f"regexp_extract({cell}, {literal}, {group})" for group in range(1, 5)}
    number = f"cast((instr('{''.join(_MONTHS)}', lower({part[month]})) + 2) div 3 as string)"
    iso = f"concat({part[3]}, '-', {number}, '-', {part[day]}, {part[4]})"
    return regex.matches(cell, pattern), iso
