"""Reads JSON on Spark.

Spark's file reader takes the first value of a line and drops the rest unseen, and it leaves null
a key that is spelt in another case. So files are read as text, and their values parsed one by one.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, DecimalType, StringType, StructField, StructType

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config.sections import Source
from coec_spark.engine.abilities import abilities
from coec_spark.engine.settings import overridden
from coec_spark.errors import DataError

TEXT = "_text"
# A number that neither a long nor a double can hold is an id, and is read as text.
LONG_NUMBER = r"-?(?:\d{20,}+(?!\.)|(?=[0.]*+[1-9](?:\.?\d){16}[0.]*+[1-9])\d++\.\d++)(?![eE])"
_STRING = r'"(?:[^"\\]++|\\.?)*+"?'
_KEY = r'[{,]\s*+"([^"\\]*+)"\s*+:'
_NEXT_VALUE = r"\s*+[{\[]"  # within a value, this never follows a closing bracket
_VALUE = rf'(?:{_STRING}|[^"}}\]]++|[}}\]](?!{_NEXT_VALUE}))++[}}\]]?'
_UP_TO_LONG_NUMBER = rf'\G((?:{_STRING}|[^"\d-]++|(?!{LONG_NUMBER})[\d.eE+-]++)*+)({LONG_NUMBER})'
_FILE_OPTIONS = ("encoding", "charset", "linesep", "multiline")


def is_read_whole(source: Source) -> bool:
    """Whether a file must be read in one piece, rather than line by line."""
    return _is_multi_line(source) or source.text_encoding.startswith(("utf-16", "utf-32"))


def parse_json(uri: str, lines: DataFrame, source: Source, config_words: set[str]) -> DataFrame:
    """`lines` has TEXT, and columns that each of its records takes on: FILE, and the folders'."""
    options = {
        name.lower(): str(value)
        for name, value in source.options.items()
        if name.lower() not in _FILE_OPTIONS
    }
    mode, options["mode"] = options.get("mode", "").upper(), "PERMISSIVE"
    values = _decoded(lines, source)
    array = f"if(startswith({TEXT}, '['), {TEXT}, '[' || {TEXT} || ']')"
    found = _infer_schema(values.selectExpr(array), options)
    if _is_untidy(values, found, config_words):
        values = _tidied(values)
        found = _infer_schema(values.selectExpr(array), options)
    if respellings := _respellings(_spellings(values, found), found, config_words):
        for spelling, usual in respellings.items():
            key, replacement = rf'"{re.escape(spelling)}"(?=\s*:)', usual.replace("$", r"\$")
            quoted = sql.text(f'"{replacement}"')
            array = f"regexp_replace({array}, {sql.text(key)}, {quoted})"
        found = _infer_schema(values.selectExpr(array), options)
    taken = {name.casefold() for name in (*lines.columns, c.MALFORMED)}
    record = StructType([field for field in found if field.name.casefold() not in taken])
    if not record.fields:
        if c.MALFORMED in found.names:
            raise DataError(
                f"{uri}: is not JSON Lines, with whole objects on each line. For objects that "
                "span lines, set options = { multiLine = true }."
            )
        return values.withColumnRenamed(TEXT, c.MALFORMED).where(f"{c.MALFORMED} != '[]'")
    record = _readable(uri, record, config_words)
    rows = _records(values, array, record, options)
    if mode == "FAILFAST":  # Spark's own would print the record
        stop = f"raise_error('a malformed line in ' || {c.FILE})"
        return rows.withColumn(
            c.MALFORMED, F.expr(f"if({c.MALFORMED} is null, {c.MALFORMED}, {stop})")
        )
    return rows.where(f"{c.MALFORMED} is null") if mode == "DROPMALFORMED" else rows


def repeated_key(place: str, key: str) -> DataError:
    return DataError(f"{place}: an object has the key {key!r} twice, in the same or another case")


def _is_multi_line(source: Source) -> bool:
    return any(f"{k}={v}".lower() == "multiline=true" for k, v in source.options.items())


def _decoded(lines: DataFrame, source: Source) -> DataFrame:
    if source.text_encoding not in ("utf-8", "utf-8-sig"):
        decoded = f"decode(cast({TEXT} as binary), {sql.text(source.text_encoding)})"
        lines = lines.withColumn(TEXT, F.expr(decoded))
    if is_read_whole(source) and not _is_multi_line(source):
        lines = lines.withColumn(TEXT, F.explode(F.split(TEXT, "\n")))
    return lines.where(f"trim({TEXT}) != ''")


def _is_untidy(lines: DataFrame, found: StructType, config_words: set[str]) -> bool:
    """Whether any line needs `_tidied`, which costs more than parsing it."""
    if c.MALFORMED in found.names:
        return True
    signs = [f"not startswith({TEXT}, '{{')"]
    for field in _fields(found):
        if field.name.casefold() in config_words:
            if (kind := field.dataType.simpleString()) == "double":
                signs.append(sql.matches(TEXT, rf'"{re.escape(field.name)}"\s*:\s*-?[0-9.]{{19}}'))
            elif kind.endswith("<double>"):
                signs.append(sql.matches(TEXT, "[0-9.]{19}"))
    return not lines.where(" or ".join(signs)).isEmpty()


def _tidied(lines: DataFrame) -> DataFrame:
    """One row for each value of a line, with long numbers quoted. Trailing text stays with it."""
    split = f"regexp_extract_all({TEXT}, {sql.text(_VALUE)}, 0)"
    # An array that is saved with one object on each line leaves commas, and brackets on their own.
    trimmed = "trim(both ' \\t\\r\\n,\ufeff' from value)"
    quoted = f"""regexp_replace({trimmed}, {sql.text(_UP_TO_LONG_NUMBER)}, '$1"$2"')"""
    each = f"filter(transform({split}, value -> {quoted}), value -> value not in ('', '[', ']'))"
    return lines.withColumn(TEXT, F.expr(f"explode({each})"))


def _infer_schema(texts: DataFrame, options: dict[str, str]) -> StructType:
    """This is `spark.read.json(texts).schema`, which older releases of PySpark do not offer."""
    frame: Any = texts
    spark = frame.sparkSession
    with overridden(spark, {"spark.sql.caseSensitive": "true"}):
        if abilities(spark).spark_context:
            strings = getattr(frame._jdf, "as")(spark._jvm.org.apache.spark.sql.Encoders.STRING())
            found = spark.read.options(**options)._jreader.json(strings).schema()
            return StructType.fromJson(json.loads(found.json()))
        from pyspark.sql.connect.proto import Parse, Plan, Relation

        plan = frame._plan.plan(spark.client)
        parse = Parse(input=plan, format=Parse.PARSE_FORMAT_JSON, options=options)
        schema: StructType = spark.client.schema(Plan(root=Relation(parse=parse)))
        return schema


def _fields(kind: DataType) -> Iterator[StructField]:
    if isinstance(kind, ArrayType):
        yield from _fields(kind.elementType)
    elif isinstance(kind, StructType):
        for field in kind:
            yield field
            yield from _fields(field.dataType)


def _spellings(values: DataFrame, record: StructType) -> set[str]:
    """Of every key. A session that cannot be made case-sensitive infers only one for each."""
    if not abilities(values.sparkSession).serverless:
        return {field.name for field in _fields(record)}
    keys = values.selectExpr(f"explode(regexp_extract_all({TEXT}, {sql.text(_KEY)}, 1))")
    return {key for (key,) in keys.distinct().collect()}


def _respellings(keys: set[str], record: StructType, config_words: set[str]) -> dict[str, str]:
    """Maps the other spellings of a column, or of a nested key that the config uses, to one."""
    wanted = config_words | {name.casefold() for name in record.names}
    spellings = defaultdict(set)
    for key in keys:
        spellings[key.casefold()].add(key)
    return {
        spelling: max(spellings[key])
        for key in sorted(wanted & spellings.keys())
        for spelling in sorted(spellings[key])[:-1]
    }


def _readable(uri: str, kind: DataType, config_words: set[str]) -> Any:
    """The same type with each key once, and with text for integers that overflow a long."""
    if isinstance(kind, ArrayType):
        return ArrayType(_readable(uri, kind.elementType, config_words))
    if not isinstance(kind, StructType):
        return StringType() if isinstance(kind, DecimalType) and not kind.scale else kind
    fields: dict[str, StructField] = {}
    for field in kind:
        if (key := field.name.casefold()) in fields and key in config_words:
            raise repeated_key(uri, key)
        fields[key] = StructField(field.name, _readable(uri, field.dataType, config_words))
    return StructType(list(fields.values()))


def _records(
    values: DataFrame, array: str, record: StructType, options: dict[str, str]
) -> DataFrame:
    # Inside an object, text that trails the array is an error, where alone it would be ignored.
    wrapper = StructType().add("records", ArrayType(record)).add(c.MALFORMED, StringType())
    parsed = F.from_json(F.expr(f"""'{{"records":' || {array} || '}}'"""), wrapper, options)
    # `inline` makes Spark parse each value once, however often its result is used.
    wrapped = values.select("*", F.inline(F.array(parsed)).alias("_records", c.MALFORMED))
    is_malformed = f"{c.MALFORMED} is not null or exists(_records, record -> record is null)"
    # A torn value hides those after it on its line. Lines of their own make that fatal.
    malformed = rf"""replace({TEXT}, '}}{{"', '}}\n{{"')"""
    passed_on = [sql.name(name) for name in values.columns if name != TEXT]
    # The text is dropped first, or each record of a long array would carry a copy of it.
    marked = wrapped.selectExpr(
        *passed_on, "_records", f"if({is_malformed}, {malformed}, null) as {c.MALFORMED}"
    )
    each = f"inline(if({c.MALFORMED} is null, _records, array(null)))"
    return marked.selectExpr(each, *passed_on, c.MALFORMED)
