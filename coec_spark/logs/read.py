"""Opens the files and tables that a config names."""

from collections import defaultdict
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import Source
from coec_spark.errors import ConfigError, raise_faults
from coec_spark.logs import drift, text
from coec_spark.logs.clean import Logs
from coec_spark.logs.dialect import Dialect, describe
from coec_spark.logs.files import FORMATS, File, list_files, table_format
from coec_spark.logs.formats import read_files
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
    files = list_files(where, source, spark, since)
    if since is not None:  # so that Sail, too, can skip a folder by its date
        known = known | {source.partition_column.casefold()}
    return _files(spark, where, files, form, source, known)


def _files(
    spark: SparkSession,
    where: str,
    files: list[File],
    form: str | None,
    source: Source,
    known: set[str],
) -> DataFrame:
    """Like files are read together, and the groups merge by name."""
    verified, sail = sum(file.size for file in files) <= text.MAX_VERIFIED_BYTES, is_sail(spark)
    groups: dict[tuple[Any, ...], list[File]] = defaultdict(list)
    for file in files:
        if not (kind := form or file.format):
            raise ConfigError(f"{where}: cannot tell what {file.uri} is; set format, or use a glob")
        if kind in ("csv", "json") and verified:
            text.verify(file, source.text_encoding)
        dialect = _dialect(file, source, known) if kind == "csv" else None
        # Sail takes no columns from the folders of listed files.
        told = [(n, v) for n, v in file.partition.items() if sail and n.casefold() in known]
        tree = (file.base, *file.partition) if file.partition else ()
        groups[kind, dialect, tuple(told), tree].append(file)
    parts = []
    for (kind, dialect, constants, _), alike in groups.items():
        for uri, frame in read_files(spark, alike, kind, dialect, source):
            for name, value in constants:
                frame = frame.withColumn(name, F.lit(value).cast("string"))
            parts.append((uri, frame))
    frame = drift.merged(parts, lambda name: name if name.strip().casefold() in known else None)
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


def _dialect(file: File, source: Source, known: set[str]) -> Dialect:
    separator = source.options.get("sep", source.options.get("delimiter"))
    has_header = str(source.options.get("header", True)).lower() == "true"
    head = text.head(file, source.text_encoding)
    given = str(separator).replace("\\t", "\t") if separator else None
    return describe(file.uri, head, given, has_header, known)


def _undecodable_marked(frame: DataFrame) -> DataFrame:
    cells = ", ".join(f"cast({sql.name(column)} as string)" for column in frame.columns)
    undecodable = f"contains(concat_ws('', {cells}), '\ufffd')"
    marked = f"coalesce({c.MALFORMED}, if({undecodable}, to_json(struct(*)), null))"
    return frame.withColumn(c.MALFORMED, F.expr(marked))
