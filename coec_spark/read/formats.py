"""Reads a group of similar files: one format, one dialect, one tree of partition folders."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config.sections import Source
from coec_spark.engine.abilities import abilities, unsupported
from coec_spark.engine.materialize import new_local_folder
from coec_spark.errors import DataError
from coec_spark.facts.column_types import Part
from coec_spark.frames import parallel_map
from coec_spark.read.dialect import Dialect
from coec_spark.read.files import File
from coec_spark.read.json_text import TEXT, is_read_whole, parse_json
from coec_spark.read.transcode import JsonKeys, csv_to_parquet, json_to_parquet
from coec_spark.sql import escape_glob

_TRANSCODED_OPTIONS = {"sep", "delimiter", "quote", "header", "encoding"}


def read_files(
    spark: SparkSession,
    files: list[File],
    form: str,
    dialect: Dialect | None,
    source: Source,
    keys: JsonKeys,
) -> list[Part]:
    """One part, or one for each schema if they do not merge."""
    if form in ("csv", "json"):
        if not abilities(spark).untidy_text:
            frame = _transcoded(spark, files, dialect, source, keys)
        elif dialect:
            frame = _csv(spark, files, dialect, source)
        else:
            frame = _json(spark, files, source, keys)
        return [(files[0].uri, _data_rows(frame, dialect) if dialect else frame)]
    if form == "orc" and not abilities(spark).orc:
        raise unsupported(files[0].uri, "read orc")

    def part(group: list[File]) -> Part:
        frame = _parquet(spark, group, source) if form == "parquet" else _orc(spark, group, source)
        frame.schema  # noqa: B018 - Connect merges the schemas only now
        return group[0].uri, frame

    with suppress(Exception):  # each engine words it its own way, and none names the file
        uri, merged = part(files)
        if len(set(map(str.casefold, merged.columns))) == len(merged.columns):  # not `a` and `A`
            return [(uri, merged)]
    return list(map(part, _by_schema(files, form)))


def _by_schema(files: list[File], form: str) -> list[list[File]]:
    from pyarrow.dataset import dataset

    def schema(file: File) -> tuple[tuple[str, str], ...]:
        try:
            stored = dataset(file.path, format=form, filesystem=file.system).schema
        except (OSError, pa.ArrowInvalid) as error:
            raise DataError(f"{file.uri}: cannot be read as {form}: {error}") from None
        return tuple((field.name, str(field.type)) for field in stored)

    groups = defaultdict(list)
    for file, columns in zip(files, parallel_map(schema, files), strict=True):
        groups[columns].append(file)
    return list(groups.values())


def _orc(spark: SparkSession, files: list[File], source: Source) -> DataFrame:
    return _load(spark, spark.read.format("orc"), files, {"mergeSchema": True} | source.options)


def _load(
    spark: SparkSession, reader: Any, files: list[File], options: dict[str, Any]
) -> DataFrame:
    has_columns = files[0].partition and abilities(spark).folder_columns
    base = {"basePath": files[0].base} if has_columns else {}
    frame: DataFrame = reader.options(**base | options).load(
        [escape_glob(file.uri) for file in files]
    )
    return frame


def _parquet(spark: SparkSession, files: list[File], source: Source) -> DataFrame:
    """Spark reads nanosecond times as bare numbers, which would lose whether they have a zone."""
    stored = pq.read_schema(files[-1].path, filesystem=files[-1].system)
    nanos = [f for f in stored if pa.types.is_timestamp(f.type) and f.type.unit == "ns"]
    reader = spark.read.format("parquet")
    if nanos and not abilities(spark).nanosecond_times:
        merged = pa.unify_schemas([pq.read_schema(f.path, filesystem=f.system) for f in files])
        reader = reader.schema(from_arrow_schema(merged, prefer_timestamp_ntz=True))
    frame = _load(spark, reader, files, {"mergeSchema": True} | source.options)
    for field in nanos:
        if dict(frame.dtypes).get(field.name) == "bigint":
            micros = f"({sql.name(field.name)} div 1000)"
            naive = f"timestamp_ntz '1970-01-01' + interval '0.000001' second * {micros}"
            time = f"timestamp_micros({micros})" if field.type.tz else naive
            frame = frame.withColumn(field.name, F.expr(time))
    return frame


def _csv(spark: SparkSession, files: list[File], dialect: Dialect, source: Source) -> DataFrame:
    options = {
        "sep": dialect.separator,
        "encoding": source.text_encoding,
        "escape": dialect.quote,
        "multiLine": True,
        "lineSep": dialect.newline,  # or Spark takes the first line's end for every line's
        "ignoreLeadingWhiteSpace": dialect.padded,
    }
    schema = ", ".join(f"{sql.name(name)} string" for name in (*dialect.names, c.MALFORMED))
    reader = spark.read.format("csv").schema(schema)
    frame = _with_file(_load(spark, reader, files, options | source.options | {"header": False}))
    last = sql.name(dialect.names[-1])
    trimmed = f"nullif(trim(trailing '\\r' from {last}), '')"
    return frame.withColumn(
        dialect.names[-1], F.expr(f"if(endswith({last}, '\\r'), {trimmed}, nullif({last}, ''))")
    )


def _json(spark: SparkSession, files: list[File], source: Source, keys: JsonKeys) -> DataFrame:
    reader = spark.read.format("text").schema(f"{TEXT} string")
    lines = _load(spark, reader, files, source.options | {"wholetext": is_read_whole(source)})
    return parse_json(files[0].uri, _with_file(lines), source, keys.used)


def _with_file(frame: DataFrame) -> DataFrame:
    """Spark's hidden column takes another underscore if the log has one of its name."""
    hidden = "__metadata" if "_metadata" in map(str.lower, frame.columns) else "_metadata"
    return frame.withColumn(c.FILE, F.col(f"{hidden}.file_path"))


def _transcoded(
    spark: SparkSession,
    files: list[File],
    dialect: Dialect | None,
    source: Source,
    keys: JsonKeys,
) -> DataFrame:
    if others := set(source.options) - _TRANSCODED_OPTIONS:
        raise unsupported("options", f"honour {sorted(others)}")
    folder = new_local_folder()
    targets = [folder / f"{number}.parquet" for number in range(len(files))]
    if dialect:
        for file, target in zip(files, targets, strict=True):
            csv_to_parquet(file, dialect, source.text_encoding, target)
    else:
        json_to_parquet(files, source.text_encoding, keys, targets)
    return spark.read.parquet(str(folder)).withColumn(c.MALFORMED, F.lit(None).cast("string"))


def _data_rows(frame: DataFrame, dialect: Dialect) -> DataFrame:
    """Drops the header, what stands above it and empty rows, and marks rows with an open quote."""
    joined = f"concat_ws('', {', '.join(map(sql.name, dialect.names))})"
    not_data = sorted(dialect.non_data_rows)
    first = _without_spaces(f"coalesce({sql.name(dialect.names[0])}, '')")
    is_data = (  # the first cell settles it for most rows, at a fraction of the cost
        f"if(contains({sql.text(''.join(not_data))}, {first}), "
        f"{_without_spaces(joined)} not in ({', '.join(map(sql.text, not_data))}), true)"
    )
    separator = re.escape(dialect.separator).replace("\\\t", "\t")
    # A cell that holds a whole further row comes from a quote that was never closed.
    whole_row = rf"\n([^\n{separator}]*{separator}){{{max(len(dialect.names) - 1, 2)}}}"
    has_open_quote = f"contains({joined}, '\\n') and {sql.matches(joined, whole_row)}"
    malformed = f"if({has_open_quote}, {joined}, null)"
    return frame.where(is_data).withColumns(
        {
            c.MALFORMED: F.expr(f"coalesce({c.MALFORMED}, {malformed})"),
            c.DECIMAL_COMMA: F.lit(dialect.decimal_comma),
        }
    )


def _without_spaces(text: str) -> str:
    return f"replace(replace(replace({text}, ' ', ''), '\ufeff', ''), '\\r', '')"
