"""Opens the files and tables that a config names."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import Source
from coec_spark.errors import ConfigError, DataError, raise_faults
from coec_spark.logs import text
from coec_spark.logs.clean import Logs
from coec_spark.logs.dialect import Dialect, describe
from coec_spark.logs.files import (
    FORMATS,
    File,
    list_files,
    literal,
    table_format,
    without_days_before,
)
from coec_spark.spark import is_sail, union

_READER_SETTINGS = {
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # '007' is not 7
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # pruning hides malformed rows
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.javaCharsets": "true",
}


def read_logs(spark: SparkSession, config: Config, since: int | None = None) -> Logs:
    """Folders of days before `since` are not opened."""
    frames, faults = {}, []
    for where, source in config.sources.items():
        first = None if where.startswith("lookups.") else since
        try:
            frames[where] = read_source(spark, where, source, config.words, first)
        except ConfigError as fault:
            faults.append(str(fault))
    raise_faults(faults)
    return Logs(
        frames["impressions"],
        {name: frames[f"events.{name}"] for name in config.events},
        {name: frames[f"lookups.{name}"] for name in config.lookups},
    )


def read_source(
    spark: SparkSession, where: str, source: Source, known: set[str], since: int | None = None
) -> DataFrame:
    """`known` are names that may be columns; they help to find a CSV file's header."""
    for setting, value in _READER_SETTINGS.items():
        spark.conf.set(setting, value)
    if source.table:
        return _table(spark, where, source.table)
    if not source.path:
        raise ConfigError(f"{where}: set path or table")
    named = source.format and source.format.lower()
    form = named or table_format(source.path[0], spark)
    if form and form not in FORMATS.values():
        reader = spark.read.format(form).options(**source.options)
        return union(reader.load(path) for path in source.path)
    listed = {file.uri: file for path in source.path for file in list_files(where, path, spark)}
    if not (files := list(listed.values())):
        raise DataError(f"{where}: the log is empty: {', '.join(source.path)} holds no data")
    if since is not None:
        files = without_days_before(files, source.partition or "date", since)
    verified = sum(file.size for file in files) <= text.MAX_VERIFIED_BYTES
    groups: dict[tuple[str, Dialect | None, Hashable], list[File]] = defaultdict(list)
    for file in files:
        if not (kind := form or file.format):
            raise ConfigError(f"{where}: cannot tell what {file.uri} is; set format, or use a glob")
        if kind in ("csv", "json") and verified:
            text.verify(file, _encoding(source))
        dialect = _dialect(file, source, known) if kind == "csv" else None
        groups[kind, dialect, file.partitions].append(file)
    frame = union(_read(spark, alike, kind, d, source) for (kind, d, _), alike in groups.items())
    return frame if verified or c.MALFORMED not in frame.columns else _undecodable_marked(frame)


def _table(spark: SparkSession, where: str, table: str) -> DataFrame:
    if is_sail(spark):
        raise ConfigError(f"{where}.table: Sail has no catalog here; use path, or --engine spark")
    try:
        frame = spark.table(table)
        frame.schema  # noqa: B018 - Connect looks for the table only now
    except AnalysisException as error:
        raise ConfigError(f"{where}.table: {str(error).splitlines()[0]}") from None
    return frame


def _encoding(source: Source) -> str:
    return str(source.options.get("encoding", source.encoding)).lower()


def _dialect(file: File, source: Source, known: set[str]) -> Dialect:
    separator = source.options.get("sep", source.options.get("delimiter"))
    has_header = str(source.options.get("header", True)).lower() == "true"
    head = text.head(file, _encoding(source))
    given = str(separator).replace("\\t", "\t") if separator else None
    return describe(file.uri, head, given, has_header, known)


def _read(
    spark: SparkSession, files: list[File], form: str, dialect: Dialect | None, source: Source
) -> DataFrame:
    options: dict[str, Any] = {}
    if partitions := files[0].partitions:
        options["basePath"] = partitions[0]
    paths = [literal(file.uri) for file in files]
    reader = spark.read.format(form)
    if dialect:
        options |= _csv_options(dialect, source) | source.options | {"header": False}
        schema = ", ".join(f"{sql.name(name)} string" for name in (*dialect.names, c.MALFORMED))
        return _only_data(reader.schema(schema).options(**options).load(paths), dialect)
    if form == "json":
        if _encoding(source) != "utf-8":
            options |= {"encoding": _encoding(source), "lineSep": "\n"}
        frame = reader.options(**options | source.options).load(paths)
        if c.MALFORMED in frame.columns:
            if frame.columns == [c.MALFORMED]:
                raise DataError(f"{files[0].uri}: is not JSON Lines, with one object on each line")
            return frame
        return frame.withColumn(c.MALFORMED, F.lit(None).cast("string"))
    frame = reader.options(**options | {"mergeSchema": True} | source.options).load(paths)
    return _with_nanosecond_times(frame, files[-1]) if form == "parquet" else frame


def _csv_options(dialect: Dialect, source: Source) -> dict[str, Any]:
    return {
        "sep": dialect.separator,
        "encoding": _encoding(source),
        "escape": '"',
        "multiLine": True,
        "ignoreLeadingWhiteSpace": dialect.padded,
        "unescapedQuoteHandling": "STOP_AT_DELIMITER",
    }


def _only_data(frame: DataFrame, dialect: Dialect) -> DataFrame:
    """Drops the header, what stands above it and empty rows, and marks swallowed rows."""
    cells = [sql.name(name) for name in dialect.names]
    joined = f"concat_ws('', {', '.join(cells)})"
    squeezed = ["".join(row).replace(" ", "") for row in dialect.not_data]
    cut = ["".join(row[: len(cells)]).replace(" ", "") for row in dialect.not_data]
    not_data = ", ".join(map(sql.text, {"", *squeezed, *cut}))
    separator = re.escape(dialect.separator).replace("\\\t", "\t")
    whole_row = sql.text(rf"\n([^\n{separator}]*{separator}){{{max(len(cells) - 1, 2)}}}")
    swallowed = f"if(instr({joined}, '\\n') > 0 and {joined} rlike {whole_row}, {joined}, null)"
    return frame.where(f"translate({joined}, ' \ufeff\\r', '') not in ({not_data})").withColumns(
        {
            c.MALFORMED: F.expr(f"coalesce({c.MALFORMED}, {swallowed})"),
            c.DECIMAL_COMMA: F.lit(dialect.decimal_comma),
        }
    )


def _undecodable_marked(frame: DataFrame) -> DataFrame:
    row = "to_json(struct(*))"
    marked = f"coalesce({c.MALFORMED}, if(instr({row}, '\ufffd') > 0, {row}, null))"
    return frame.withColumn(c.MALFORMED, F.expr(marked))


def _with_nanosecond_times(frame: DataFrame, file: File) -> DataFrame:
    """Spark reads them as bare numbers, which would lose whether they have a zone."""
    types = dict(frame.dtypes)
    with file.system.open(file.path) as stream:
        for field in pq.read_schema(stream):
            if pa.types.is_timestamp(field.type) and types.get(field.name) == "bigint":
                micros = f"{sql.name(field.name)} div 1000"
                naive = (
                    f"timestamp_ntz '1970-01-01' + make_dt_interval(0, 0, 0, 0.000001) * ({micros})"
                )
                time = f"timestamp_micros({micros})" if field.type.tz else naive
                frame = frame.withColumn(field.name, F.expr(time))
    return frame
