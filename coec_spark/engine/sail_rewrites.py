"""Small changes to a config's SQL, with which Sail gives Spark's answer on edge values too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_letters
from typing import TYPE_CHECKING

from coec_spark import sql
from coec_spark.engine import sail_sql

if TYPE_CHECKING:
    from coec_spark.engine.operations import Operation

Span = tuple[int, int]  # where a part of an expression starts, and where it ends

_ITSELF = "\0"  # in a replacement, the text that it replaces
_PLUS_ZERO = f"(({_ITSELF}) + 0)"
_TYPE_SUFFIX = sql.text(r"([0-9.])[dDfF][\x00- ]*\z")
_HEXADECIMAL = sql.text(r"^[\x00- ]*[+-]?0[xX][0-9a-fA-F.]+[pP][+-]?[0-9]+[dDfF]?[\x00- ]*\z")
# Java reads 1d as 1. It also reads 0x1p3 as 8, on which the plain cast makes Sail stop.
_AS_JAVA_READS_IT = (
    f"coalesce(string(double(if(({_ITSELF}) rlike {_HEXADECIMAL}, {_ITSELF}, null))), "
    f"regexp_replace({_ITSELF}, {_TYPE_SUFFIX}, '$1'))"
)
_TO_REAL = ("try_cast(? as double)", "try_cast(? as float)")
_TO_INT = ("cast(? as int)", "try_cast(? as int)", "int")
_COMPARISONS = (*sail_sql.COMPARISONS.split("; "), "? in (?)")


@dataclass(frozen=True)
class Rewrite:
    span: Span | None  # None if the parser did not record it
    replacement: str


def rewrites_of(operation: "Operation", types: Sequence[str]) -> Iterator[Rewrite]:
    """For an operation that `sail_sql` allows."""
    name, operands = operation.name, operation.operands
    if name in _COMPARISONS and "double" in types:
        # Sail would round the double to 15 places.
        decimals = (o for o, kind in zip(operands, types, strict=True) if "decimal" in kind)
        yield from (Rewrite(literal.span, f"{_ITSELF}e0") for literal in decimals)
    elif name in _TO_REAL and re.fullmatch(sail_sql.TYPES["string"], types[0]):
        yield Rewrite(operands[0].span, _AS_JAVA_READS_IT)
    elif name in _TO_INT and types[0] == "bigint":
        yield Rewrite(operation.span, _PLUS_ZERO)  # or a comparison would drop the cast
    elif name == "? / ?" and types[1] in ("float", "double") and not operands[1].literal:
        yield Rewrite(operands[1].span, _PLUS_ZERO)  # -0.0 becomes 0.0
    elif name == "nullif" and types[0] == "double":
        yield Rewrite(operands[0].span, _PLUS_ZERO)
    elif "ilike" in name:
        # Only to Rust is the long s an s. The pattern is ASCII, so any other letter will do.
        yield Rewrite(operands[0].span, f"replace({_ITSELF}, '\u017f', '\u00e9')")
    elif re.search("rlike|^regexp|^split$", name):
        pattern = operands[1].literal or ""
        if pattern.startswith("(?i)"):
            yield Rewrite(operands[1].span, sql.text(_in_both_cases(pattern.removeprefix("(?i)"))))


def rewritten(expression: str, rewrites: Sequence[Rewrite]) -> str:
    spans = [(each.span, each.replacement) for each in dict.fromkeys(rewrites) if each.span]
    waiting = sorted(spans, key=lambda each: (each[0][0], -each[0][1]))  # the outer ones first

    def between(start: int, end: int) -> str:
        text = ""
        while waiting and waiting[0][0][0] < end:
            (first, last), replacement = waiting.pop(0)
            text += expression[start:first] + replacement.replace(_ITSELF, between(first, last))
            start = last
        return text + expression[start:end]

    return between(0, len(expression))


def _in_both_cases(pattern: str) -> str:
    """As Java's (?i), which knows only ASCII. Rust's takes the long s for s, and Kelvin for k."""

    def widened(part: re.Match[str]) -> str:
        text = part[0]
        if text.startswith("\\"):
            return text
        if text.isalpha():
            return f"[{text}{text.swapcase()}]"
        negation = "^" if text.startswith("[^") else ""
        members = text[1 + len(negation) : -1]
        members = f"[\\{members}]" if members.startswith("^") else f"[{members}]"
        letters = re.findall(members, ascii_letters, re.IGNORECASE | re.ASCII)
        return f"[{negation}{members}{''.join(letters)}]"

    return re.sub(rf"\\.|{sail_sql.CLASS}|[A-Za-z]", widened, pattern)
