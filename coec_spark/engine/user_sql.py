"""SQL from a config, where an engine would not give Spark's answer."""

import re
from dataclasses import dataclass

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from coec_spark.engine import sail_sql
from coec_spark.engine.abilities import abilities, unsupported
from coec_spark.engine.sail_rewrites import Rewrite, rewrites_of, rewritten
from coec_spark.engine.settings import TIMEZONE
from coec_spark.errors import ConfigError

# What to write instead, by a pattern of the refused operation with its operands' types.
_EQUIVALENTS = {
    r"date\(string\)|string as date": "to_date(substr(x, 1, 10), 'yyyy-MM-dd')",
    r"string as boolean": "lower(x) in ('true', '1')",
    r"decimal.* as (big)?int": "floor(x)",
    r"^(year|month|day\w*|hour|minute|date_\w+)\(string": "to_timestamp(x) for the text",
    r"^string (in \(|[-+*/%] |\S+ decimal)|[-+*/%] string$|^(abs|round|floor|ceil)\(string": (
        "try_cast(x as double) for the text"
    ),
    r"^(if|case|coalesce|nvl|ifnull|greatest|least)\b": (
        "values of one type, and 0.5 as the double 0.5e0"
    ),
    r"^(?!\w+\().*decimal": "doubles: 0.5e0 for 0.5, and cast(x as double) for a decimal column",
    r"rlike|^regexp|^split\(": (
        r"a literal pattern with [0-9] for \d, [ \t\r\n] for \s, [A-Za-z0-9_] for \w, \z for $ "
        r"and [^\n] for the dot"
    ),
    r"int as timestamp": "timestamp_seconds(x)",
    r"timestamp as (big)?int": "unix_timestamp(x)",
    r"^map<.*\[": "element_at(map, key)",
    r"^array_contains": "exists(array, x -> x = value)",
    r"^weekday|\(dow from": "dayofweek(x)",
    r"^struct<.*\[": "x.field",
}


@dataclass(frozen=True)
class Prepared:
    sql: str  # what gives Spark's answer on the frame's engine
    refusal: str | None = None  # why the engine must not evaluate it, if it must not


def prepare(frame: DataFrame, setting: str, expression: str) -> Prepared:
    spark = frame.sparkSession
    if abilities(spark).spark_sql:
        return Prepared(expression)
    try:
        from coec_spark.engine.operations import operations
    except ImportError:  # as with --remote and a Sail server
        raise ConfigError(f"{setting}: SQL on Sail needs the extra coec-spark[sail]") from None

    def refused(what: str) -> Prepared:
        return Prepared(expression, str(unsupported(setting, what)))

    found = operations(expression, is_condition=setting.endswith((".where", ".randomized")))
    operands = {operand.sql for operation in found or [] for operand in operation.operands}
    types = _types(frame, list(operands))
    if found is None or types is None:
        if _types(frame, [expression]) is None:
            return Prepared(expression)  # the engine's own error says more
        return refused(f"be shown to evaluate {expression!r} as Spark does")
    is_utc, rewrites = spark.conf.get(TIMEZONE) == "UTC", list[Rewrite]()
    for operation in found:
        kinds = [types[operand.sql] for operand in operation.operands]
        literals = [operand.literal for operand in operation.operands]
        shown = sail_sql.written(operation.name, kinds)
        if is_allowed := sail_sql.agrees(operation.name, kinds, literals):
            rewrites += rewrites_of(operation, kinds)
        if not (is_allowed and all(each.span for each in rewrites)):
            return Prepared(expression, _disagreement(setting, shown, expression))
        if not is_utc and sail_sql.needs_utc(operation.name, kinds):
            return refused(f"work out {shown} in any zone but UTC")
    return Prepared(rewritten(expression, rewrites))


def _types(frame: DataFrame, expressions: list[str]) -> dict[str, str] | None:
    """None if the engine cannot analyse one of them."""
    named = [f"({expression}\n) as _{index}" for index, expression in enumerate(expressions)]
    try:
        types = frame.selectExpr(*named).dtypes if named else []
    except PySparkException:
        return None
    return {expression: kind for expression, (_, kind) in zip(expressions, types, strict=False)}


def _disagreement(setting: str, operation: str, expression: str) -> str:
    equivalent = next((v for k, v in _EQUIVALENTS.items() if re.search(k, operation)), None)
    return (
        f"{setting}: Sail may not give Spark's answer for {operation} in {expression!r}; "
        f"use --engine spark{f', or write {equivalent}' if equivalent else ''}"
    )
