"""Takes a SQL expression apart into its functions, operators and casts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from sqlglot import exp, parse_one
from sqlglot.dialects.spark import Spark
from sqlglot.errors import SqlglotError
from sqlglot.parsers.spark import SparkParser

from coec_spark.engine.sail_rewrites import Span

# Functions of any number of arguments. The first kind brings them all to one type.
_UNIFYING = ("coalesce", "nvl", "ifnull", "greatest", "least", "array")
_ITEM_BY_ITEM = ("concat", "hash", "xxhash64", "struct")
_CONSTANTS = (exp.Literal, exp.RawString, exp.Boolean, exp.Null, exp.Interval)
_LEAVES = (*_CONSTANTS, exp.Column, exp.Star, exp.DataType, exp.Var)
_NO_WORK = (exp.Paren, exp.Alias, exp.Dot, exp.Identifier, exp.Lambda, exp.CurrentTimestamp)

Step = tuple[str, *tuple[exp.Expr, ...]]  # an operation's name, then its operands


class _AsWritten(Spark):
    """Keeps each function's own name: Spark's synonyms are not always synonyms on Sail."""

    class Parser(SparkParser):
        STRICT_CAST = True
        FUNCTIONS: ClassVar = {}
        EXTRACT_FUNCTIONS: ClassVar = {}
        FUNCTION_PARSERS: ClassVar = {
            name: SparkParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST", "EXTRACT")
        }
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {
            name: SparkParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("CASE", "IF")
        }

        def _parse_lambda(self, *args: Any, **options: Any) -> exp.Expr | None:
            return self._with_span(partial(super()._parse_lambda, *args, **options))

        def _parse_assignment(self) -> exp.Expr | None:
            return self._with_span(super()._parse_assignment)

        def _parse_disjunction(self) -> exp.Expr | None:
            return self._with_span(super()._parse_disjunction)

        def _parse_bitwise(self) -> exp.Expr | None:
            return self._with_span(super()._parse_bitwise)

        def _parse_unary(self) -> exp.Expr | None:
            return self._with_span(super()._parse_unary)

        def _with_span(self, parse: Callable[[], exp.Expr | None]) -> exp.Expr | None:
            """sqlglot itself records only where names and literals stand."""
            first = self._curr
            if node := parse():
                node.meta.setdefault("span", (first.start, self._prev.end + 1))
            return node


@dataclass(frozen=True)
class Operand:
    sql: str
    literal: str | None  # its value, if it is a number or a string
    span: Span | None


@dataclass(frozen=True)
class Operation:
    name: str  # a function's, or else SQL with a ? for each operand
    operands: tuple[Operand, ...]
    span: Span | None


def operations(expression: str, is_condition: bool) -> list[Operation] | None:
    """None if it cannot be parsed. A condition takes null for false."""
    try:
        tree = parse_one(expression, dialect=_AsWritten)
        _bind_lambdas(tree)
        return [
            Operation(name, tuple(map(_operand, operands)), _span(node))
            for node in tree.walk(prune=lambda node: isinstance(node, _LEAVES))
            for name, *operands in _steps(node, is_condition)
        ]
    except (SqlglotError, RecursionError):
        return None


def _steps(node: exp.Expr, is_condition: bool) -> Sequence[Step]:
    """What takes any number of operands is given one or two at a time."""
    match node:
        case exp.Anonymous():
            return _call_steps(node, is_condition)
        case exp.In() if node.expressions:
            return [("? in (?)", node.this, value) for value in node.expressions]
        case exp.Between():
            return [("? >= ?", node.this, node.args[end]) for end in ("low", "high")]
        case exp.Case():
            whens = node.args["ifs"]
            tests = [("? = ?", node.this, when.this) for when in whens if node.this]
            values = [*(when.args["true"] for when in whens), node.args.get("default")]
            return tests + _pairs("case when ? then ? else ? end", values, exp.true())
        case exp.If() if not isinstance(node.parent, exp.Case):
            return _pairs("if", [node.args["true"], node.args.get("false")], node.this)
        case exp.Cast() if isinstance(node.this, exp.Null):
            return []
        case exp.Cast() | exp.Is():
            return [_with_blanks(node, [node.this])]
        case exp.Extract():
            return [_with_blanks(node, [node.expression])]
    if isinstance(node, (*_LEAVES, *_NO_WORK, exp.If)):
        return []
    return [_with_blanks(node, list(node.iter_expressions()))]


def _call_steps(call: exp.Anonymous, is_condition: bool) -> Sequence[Step]:
    name, arguments = call.name.lower(), call.expressions
    if name in ("now", "current_timestamp"):
        return []
    if name in _UNIFYING:
        return _pairs(name, arguments)
    if name in _ITEM_BY_ITEM:
        return [(name, value) for value in arguments if not isinstance(value, exp.Star)]
    if name == "concat_ws":
        return [(name, arguments[0], value) for value in arguments[1:]]
    if name == "named_struct":
        return [("struct", value) for value in arguments[1::2]]
    if name == "map":
        return _pairs("array", arguments[::2]) + _pairs("array", arguments[1::2])
    if name == "array_contains" and is_condition and _only_and_or_above(call):
        return [("coalesce(array_contains(?, ?), false)", *arguments)]
    if len(arguments) == 2 and isinstance(arguments[1], exp.Lambda):
        return [(f"{name}(?, x -> ?)", arguments[0], arguments[1].this)]
    return [(name, *arguments)]


def _pairs(name: str, values: Sequence[exp.Expr | None], *leading: exp.Expr) -> list[Step]:
    """The first value with each other one, as Sail takes the result's type from the first."""
    typed = [value for value in values if value and not isinstance(value, exp.Null)]
    operands = [(*leading, typed[0], value) for value in typed[1:]]
    return [(name, *each) for each in operands]


def _only_and_or_above(node: exp.Expr) -> bool:
    above = node.parent
    return not above or (isinstance(above, exp.Connector | exp.Paren) and _only_and_or_above(above))


def _with_blanks(node: exp.Expr, operands: list[exp.Expr]) -> Step:
    blanked = node.copy()
    for child, original in zip(
        list(blanked.iter_expressions()), node.iter_expressions(), strict=True
    ):
        if any(original is operand for operand in operands):
            child.replace(exp.Var(this="?"))
    return (re.sub(r"decimal\(.*?\)", "decimal(10, 2)", _sql(blanked).lower()), *operands)


def _bind_lambdas(tree: exp.Expr) -> None:
    """Puts an element in the place of each lambda's variable, so that a body has a type alone."""
    for name in list(tree.find_all(exp.Identifier)):
        if isinstance(name.parent, exp.Column) or not (function := _binder(name)):
            continue
        is_field = isinstance(name.parent, exp.Dot) and name.arg_key == "expression"
        is_declaration = name.parent is function and name.arg_key == "expressions"
        if function.parent and not is_field and not is_declaration:
            array = _sql(function.parent.expressions[0])
            is_index = name.name != function.expressions[0].name
            stand_in = f"size({array})" if is_index else f"get({array}, 0)"
            element = exp.Column(this=exp.Var(this=stand_in))
            element.meta["span"] = _span(name)
            name.replace(element)


def _binder(name: exp.Expr) -> exp.Lambda | None:
    function = name.find_ancestor(exp.Lambda)
    while function and name.name not in (variable.name for variable in function.expressions):
        function = function.find_ancestor(exp.Lambda)
    return function


def _operand(node: exp.Expr) -> Operand:
    node = node.unalias()
    is_text = node.is_string or isinstance(node, exp.RawString)
    literal = node.name if is_text else _sql(node) if node.is_number else None
    return Operand(_sql(node), literal, _span(node))


def _span(node: exp.Expr) -> Span | None:
    """A lambda's variable and its fields are rebuilt after parsing, from their names."""
    if isinstance(node, exp.Identifier) and "start" in node.meta:
        return node.meta["start"], node.meta["end"] + 1
    if isinstance(node, exp.Dot) and "span" not in node.meta:
        first, last = _span(node.this), _span(node.expression)
        return first and last and (first[0], last[1])
    return node.meta.get("span")


def _sql(node: exp.Expr) -> str:
    return node.sql(_AsWritten, comments=False)
