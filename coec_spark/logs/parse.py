"""SQL that reads times and numbers as people write them, the same in every Spark."""

from dataclasses import dataclass

from coec_spark import sql
from coec_spark.days import MICROS_PER_DAY

NAN = "cast('NaN' as double)"
_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_SPACE = "[ \u00a0\u202f']"
# Epoch times lie between 1990 and 2100, which no two units share.
_EPOCH_RANGE = (631_152_000, 4_102_444_800)


@dataclass(frozen=True)
class Field:
    """A column of a log: how the config spells it, the SQL that gets it, and its type."""

    label: str
    sql: str
    type: str

    @property
    def is_text(self) -> bool:
        return self.type.startswith(("string", "varchar", "char", "void"))

    @property
    def is_number(self) -> bool:
        return self.type.startswith(("decimal", "double", "float")) or self.type.endswith("int")

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("timestamp", "date"))

    @property
    def as_text(self) -> str:
        return f"cast({self.sql} as string)"


def number(field: Field, decimal_comma: str) -> str:
    """A double: null for an empty cell, and NaN for one that cannot be read."""
    if not field.is_text:
        return f"cast({field.sql} as double)"
    cell = f"lower(trim({field.as_text}))"

    def grouped(thousands: str, point: str) -> tuple[str, str]:
        pattern = rf"^[+-]?(\d+|[1-9]\d{{0,2}}(({thousands}|{_SPACE})\d{{3}})+)({point}\d+)?$"
        bare = f"regexp_replace({cell}, {sql.text(f'{thousands}|{_SPACE}')}, '')"
        return _like(cell, pattern), f"try_cast(replace({bare}, ',', '.') as double)"

    with_comma, with_point = grouped(r"\.", ","), grouped(",", r"\.")
    return sql.case(
        [  # the commonest spellings first, untrimmed
            (f"{field.sql} is null", "null"),
            (f"{field.as_text} in ('0', '0.0')", "0e0"),
            (_like(field.as_text, r"^\d{1,9}$"), f"cast(try_cast({field.sql} as int) as double)"),
            (f"{cell} in ('false', 'f', 'no')", "0e0"),
            (f"{cell} in ('true', 't', 'yes')", "1e0"),
            (f"{cell} in ('', 'null', 'na', '\\\\n')", "null"),
            (f"{decimal_comma} and {with_comma[0]}", with_comma[1]),
            (_like(cell, _PLAIN_NUMBER), f"try_cast({cell} as double)"),
            with_point,
        ],
        NAN,
    )


def ambiguous_number(field: Field) -> str:
    """True where a comma might mark thousands or decimals."""
    unclear = _like(f"trim({field.as_text})", r"^[+-]?[\d.]+,\d+$")
    return f"(contains({field.as_text}, ',') and {unclear})"


def microseconds(field: Field, time_format: str | None) -> str:
    """Since 1970, or null. A time without an offset is in the session's zone."""
    if field.is_time:
        return f"unix_micros(cast({field.sql} as timestamp))"
    cell = f"trim({field.as_text})"
    if time_format:
        return f"unix_micros(try_to_timestamp({cell}, {sql.text(time_format)}))"
    if field.is_number:
        return f"coalesce({_epoch(f'cast({field.sql} as double)')}, {_calendar(cell)})"
    is_number = _like(cell, r"^\d{9,19}(\.\d*)?$|^\d\.\d{9,}[eE]\+?\d+$")
    return sql.case([(is_number, _epoch(f"try_cast({cell} as double)"))], _calendar(cell))


def ambiguous_date(field: Field) -> str:
    return _like(f"trim({field.as_text})", r"^\d{1,2}[/-]\d{1,2}[/-]\d{2,4}")


def day(micros: str, timezone: str) -> str:
    if timezone != "UTC":
        shifted = f"from_utc_timestamp(timestamp_micros({micros}), {sql.text(timezone)})"
        micros = f"unix_micros({shifted})"
    return f"cast({micros} div {MICROS_PER_DAY} as int)"


def _like(value: str, pattern: str) -> str:
    return f"({value} rlike {sql.text(pattern)})"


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


def _calendar(cell: str) -> str:
    """Spark's own cast also takes 'now' and '10:30', so only whole dates reach it."""

    def reordered(pattern: str, order: str) -> tuple[str, str]:
        return _like(cell, pattern), f"regexp_replace({cell}, {sql.text(pattern)}, '{order}')"

    iso = sql.case(
        [
            (_like(cell, r"^\d{4}-\d\d?-\d\d?($|[ T])"), cell),
            reordered(r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
            reordered(r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1"),
            reordered(r"^([12]\d{3})(\d\d)(\d\d)$", "$1-$2-$3"),
        ]
    )
    return f"unix_micros(try_cast({iso} as timestamp))"
