"""The SQL that Sail evaluates as Spark does. tests/engine/test_sail_sql.py compares every form."""

import re
from collections.abc import Callable, Sequence
from itertools import product

# An operand is of one of these kinds by its type,
TYPES = {
    "string": r"string|(var)?char\(.*",
    "int": "(tiny|small)?int",
    "bigint": "bigint",
    "float": "float",
    "double": "double",
    "decimal": r"decimal\(.*",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamp_ntz": "timestamp_ntz",
    "interval": "interval (day|hour|minute|second).*",
    "days": "interval day",
    "array": "array<.*",
    "strings": "array<string>",
    "map": "map<string,.*",
    "struct": "struct<.*",
}

_ESCAPE = r"\\[!-/:;=?@\[-^`{-~ tnr]"
CLASS = rf"\[\^?(?:{_ESCAPE}|(?!--|&&|~~)[^\\\[\]])+\]"
_REPEAT = r"(?:[*+?]|\{\d+,?\d*\})(?!\+)"
_REGEX = rf"(?:{_ESCAPE}|\\z|{CLASS}|{_REPEAT}|\(\?:|\((?!\?)|[^\\.$\[({{*+?])*"
# A field of varying width needs a separator, and a 12-hour clock its AM or PM.
_TIME_FIELD = r"(?:yyyy|yy|MM|dd|HH|mm|ss|SSS|a|hh(?=.*a)|(?<!\w)(?:MMMM?|[MdH]|h(?=.*a))(?!\w))"
_TIME_FORMAT = rf"(?:{_TIME_FIELD}(?:[-/.:, ]|'T')*)+"


def _is_regex(value: str) -> bool:
    """Without what Java and Rust read differently, such as \\d, \\s, $ and the dot."""
    return bool(re.fullmatch(_REGEX, value.removeprefix("(?i)") if value.isascii() else value))


def _is_separator(value: str) -> bool:
    """A regular expression that cannot match nothing."""
    try:
        return _is_regex(value) and not re.search(value.replace(r"\z", r"\Z"), "")
    except re.error:
        return False


# and of these by its value, if it is a literal. A name in quotes is that of a string.
LITERALS: dict[str, Callable[[str], object]] = {
    "N": str.isdigit,
    "1..": re.compile(r"[1-9]\d*").fullmatch,
    "-N": re.compile(r"-?[1-9]\d*").fullmatch,
    "256": re.compile("256").fullmatch,
    "0.N": re.compile(r"-?\d*\.\d+").fullmatch,
    "'text'": lambda value: True,
    "'ascii'": str.isascii,
    "'digits'": re.compile(r"-?[0-9]{1,9}").fullmatch,
    "'date'": re.compile(r"\d{4}-\d\d-\d\d", re.ASCII).fullmatch,
    "'regex'": _is_regex,
    "'separator'": _is_separator,
    "'replacement'": re.compile(r"(?:[^\\$]|\$\d(?!\w))*").fullmatch,
    "'format'": re.compile(_TIME_FORMAT).fullmatch,
    "'zone'": re.compile(r"UTC|[A-Z][a-z]+/[\w/]+").fullmatch,
    "'weekday'": re.compile("E{1,4}").fullmatch,
    "'unit'": re.compile("(?i)year|quarter|month|week").fullmatch,
    "'clock'": re.compile("(?i)day|hour|minute").fullmatch,
}

_WHOLE = "int|bigint"
_NUMBER = f"{_WHOLE}|float|double|decimal"
_TIME = "timestamp|timestamp_ntz"
_DAY = f"date|{_TIME}"
_PRINTABLE = f"string|{_WHOLE}|boolean|date"
_ANY = f"string|{_NUMBER}|boolean|{_DAY}|array|map|struct"
_ALIKE = [f"{kind} {kind}" for kind in ("string", "int", "boolean", *_DAY.split("|"))]
_WIDEST_FIRST = [f"bigint {_WHOLE}", f"double {_WHOLE}|double", "float float"]
_NESTED = ["array array", "map map", "struct struct"]
_EITHER_WAY = [
    (f"{_WHOLE}|float|double", f"{_WHOLE}|float|double"),
    ("decimal", f"{_WHOLE}|decimal"),
    ("double", "0.N"),
    ("string", f"string|{_WHOLE}|double|timestamp"),
    ("boolean", "boolean"),
    (_WHOLE, "'digits'"),
    (_DAY, f"{_DAY}|'date'"),
]
_COMPARABLE = [f"{a} {b}" for pair in _EITHER_WAY for a, b in (pair, pair[::-1])]
COMPARISONS = "? = ?; ? <> ?; ? < ?; ? <= ?; ? > ?; ? >= ?"
_NULL_SAFE = "? is distinct from ?; ? is not distinct from ?"
_PARTS = "year; quarter; month; day; dayofmonth; dayofweek; dayofyear; weekofyear"
_EXTRACTS = "; ".join(f"extract({part} from ?)" for part in ("year", "month", "day", "hour"))


def _casts(*types: str) -> str:
    return "; ".join(f"{cast}(? as {kind})" for kind in types for cast in ("cast", "try_cast"))


# Operations, and the kinds of operands that they may take.
_AGREED: list[tuple[str, list[str]]] = [
    # Conditions
    (COMPARISONS, _COMPARABLE),
    (_NULL_SAFE, [*_ALIKE, *_WIDEST_FIRST, "int bigint"]),
    ("? in (?)", [*_ALIKE, f"{_WHOLE}|decimal {_WHOLE}", "double int|0.N", "date 'date'"]),
    ("? and ?; ? or ?", ["boolean boolean"]),
    ("not ?; ? is true; ? is false", ["boolean"]),
    ("? is null; isnull; isnotnull", [_ANY]),
    (
        "if; case when ? then ? else ? end",
        [f"boolean {pair}" for pair in (*_ALIKE, *_WIDEST_FIRST, *_NESTED)],
    ),
    ("coalesce; array", [*_ALIKE, *_WIDEST_FIRST, *_NESTED, "int bigint", f"{_WHOLE} double"]),
    ("coalesce", ["decimal int|decimal", "float int"]),
    ("greatest; least", [*_ALIKE, *_WIDEST_FIRST, "int bigint|double"]),
    ("nvl; ifnull", ["string string", "boolean boolean", "int int", *_WIDEST_FIRST]),
    ("nullif", [*_ALIKE, f"bigint {_WHOLE}", "double int"]),
    ("typeof", [f"string|{_WHOLE}|double|decimal|boolean"]),
    # Casts
    (_casts("string"), [f"{_PRINTABLE}|decimal|{_TIME}"]),
    (_casts("int", "bigint"), [f"string|{_WHOLE}|float|double|boolean"]),
    (_casts("double", "float"), [f"string|{_NUMBER}|boolean"]),
    (_casts("decimal(10, 2)"), [f"{_WHOLE}|decimal"]),
    (_casts("boolean"), [f"{_WHOLE}|double|boolean"]),
    (_casts("date"), [f"{_DAY}|'date'"]),
    (_casts("timestamp"), [f"string|{_DAY}"]),
    ("string", [_PRINTABLE]),
    ("int; bigint; double", [f"string|{_WHOLE}|double|boolean"]),
    # Numbers
    ("? + ?; ? - ?; ? * ?", [f"{_WHOLE}|double|decimal {_WHOLE}|double|decimal"]),
    ("? + ?; ? - ?; ? * ?", [f"float {_WHOLE}|float|double", f"{_WHOLE}|double float"]),
    ("? / ?", [f"{_WHOLE}|float|double {_WHOLE}|float|double", "double decimal", "decimal double"]),
    ("? % ?; mod; pmod; ? div ?; ? & ?; ? | ?; try_divide", [f"{_WHOLE} {_WHOLE}"]),
    ("? % ?", ["double int"]),
    ("-?", [f"{_WHOLE}|float|double|0.N"]),
    ("abs; floor; ceil; ceiling", [f"{_WHOLE}|double|decimal"]),
    ("round", ["double|decimal", "decimal N"]),
    ("sqrt; ln; log10; exp", [f"{_WHOLE}|double"]),
    ("pow; power", [f"{_WHOLE}|double N|0.N", "0.N int"]),
    # Strings
    ("lower; upper; lcase; ucase; length; char_length", [f"string|{_WHOLE}"]),
    ("trim; ltrim; rtrim; btrim; reverse; md5; sha1; crc32; hex; try_url_decode", ["string"]),
    ("sha2", ["string 256"]),
    ("hash; xxhash64", [f"string|{_WHOLE}"]),
    ("concat", [f"{_PRINTABLE}|array"]),
    ("? || ?", [f"string {_PRINTABLE}", f"{_WHOLE} string"]),
    ("concat_ws", [f"string {_PRINTABLE}|strings"]),
    ("substr; substring", [f"string|{_WHOLE} N|-N", f"string|{_WHOLE} N N"]),
    ("left; right; repeat", ["string N"]),
    ("lpad; rpad", [f"string|{_WHOLE} N 'text'"]),
    ("contains; startswith; endswith; instr; locate; replace; btrim", ["string string"]),
    ("replace; translate", ["string string string"]),
    ("split_part; substring_index", ["string string -N"]),
    ("? like ?; ? not like ?", ["string 'text'"]),
    ("? ilike ?; ? not ilike ?", ["string 'ascii'"]),
    # Regular expressions
    ("? rlike ?; regexp_like; regexp_extract", ["string 'regex'"]),
    ("regexp_extract", ["string 'regex' N"]),
    ("regexp_extract_all", ["string 'separator' N"]),
    ("regexp_replace", ["string 'separator' 'replacement'"]),
    ("split", ["string 'separator'", "string 'separator' -N"]),
    # Arrays, maps, structs and JSON
    ("size; cardinality", ["array|map"]),
    ("array_size; array_compact; reverse", ["array"]),
    ("?[?]", ["array N", "map 'text'"]),
    ("get", ["array N"]),
    ("element_at; try_element_at", ["array -N", "map string"]),
    ("slice", ["array 1.. N"]),
    ("array_distinct; sort_array; array_sort; array_min; array_max", ["strings"]),
    ("array_join; array_position; array_remove", ["strings 'text'"]),
    ("array_union; array_intersect; array_except", ["strings strings"]),
    ("coalesce(array_contains(?, ?), false)", ["strings string"]),
    ("arrays_zip", ["array array"]),
    ("filter(?, x -> ?); exists(?, x -> ?); forall(?, x -> ?)", ["array boolean"]),
    ("transform(?, x -> ?)", [f"array {_ANY}"]),
    ("map_keys; map_values", ["map"]),
    ("struct", [_ANY]),
    ("to_json", ["struct|strings"]),
    # Dates and times
    ("to_date; date", [f"{_DAY}|'date'"]),
    ("to_timestamp; try_to_timestamp; unix_timestamp", ["string"]),
    ("to_date; to_timestamp; try_to_timestamp; unix_timestamp", ["string 'format'"]),
    ("timestamp_seconds; timestamp_millis; timestamp_micros; from_unixtime", [_WHOLE]),
    ("from_unixtime", [f"{_WHOLE} 'format'"]),
    ("unix_timestamp; unix_millis; unix_micros", ["timestamp"]),
    (_PARTS, [_DAY]),
    (f"hour; minute; second; {_EXTRACTS}", [_TIME]),
    ("date_format", [f"{_DAY} 'format'|'weekday'"]),
    ("from_utc_timestamp; to_utc_timestamp", ["timestamp 'zone'"]),
    ("date_trunc", ["'unit'|'clock' timestamp"]),
    ("trunc", ["date 'unit'"]),
    ("date_add; date_sub; add_months; ? + ?; ? - ?", ["date N|-N"]),
    ("datediff", [f"{_DAY} {_DAY}"]),
    ("? + ?; ? - ?", ["date days"]),
    ("last_day; unix_date", ["date"]),
    ("? + ?; ? - ?", [f"{_TIME} interval"]),
    ("current_date", [""]),
]


def _forms() -> dict[str, list[tuple[str, ...]]]:
    forms: dict[str, list[tuple[str, ...]]] = {}
    for names, signatures in _AGREED:
        for name, signature in product(names.split("; "), signatures):
            choices = (kinds.split("|") for kinds in signature.split())
            forms.setdefault(name, []).extend(product(*choices))
    return forms


FORMS = _forms()
_ZONE_FREE = ("? is null", "isnull", "isnotnull", "coalesce", "unix_millis", "unix_micros")


def agrees(name: str, types: Sequence[str], literals: Sequence[str | None]) -> bool:
    nested = {kind for kind in types if "<" in kind and kind != "array<void>"}
    if len(nested) > 1 and "->" not in name and name != "arrays_zip":
        return False  # the engines bring them to one type in different ways
    if name == "to_json" and re.search(r"[<:,](decimal|double|float|timestamp)\b(?!:)", str(types)):
        return False  # Sail writes 1.5 for the decimal 1.50, and 10000000.0 for 1.0E7
    return any(
        len(form) == len(types) and all(map(_is_of_kind, form, types, literals))
        for form in FORMS.get(name, [])
    )


def needs_utc(name: str, types: Sequence[str]) -> bool:
    """Sail takes a timestamp apart in UTC, whatever the session's zone."""
    takes_time = "timestamp" in types and name not in _ZONE_FREE
    return takes_time or name in ("date_format", "current_date")


def written(name: str, operands: Sequence[str]) -> str:
    """An operation as SQL."""
    if "?" not in name:
        return f"{name}({', '.join(operands)})"
    remaining = iter(operands)
    return re.sub(r"\?", lambda blank: next(remaining, "?"), name)


def _is_of_kind(kind: str, type_name: str, literal: str | None) -> bool:
    if kind in TYPES:
        return type_name == "void" or bool(re.fullmatch(TYPES[kind], type_name))
    is_same_sort = kind.startswith("'") == (type_name == "string")
    return literal is not None and is_same_sort and bool(LITERALS[kind](literal))
