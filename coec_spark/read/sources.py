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
from coec_spark.engine.abilities import abilities, refresh_table, unsupported
from coec_spark.errors import ConfigError, raise_faults
from coec_spark.facts.clean import Logs
from coec_spark.facts.column_types import Part, union_in_common_types
from coec_spark.frames import union
from coec_spark.read import text
from coec_spark.read.dialect import describe
from coec_spark.read.files import FORMATS, File
from coec_spark.read.formats import read_files
from coec_spark.read.listing import list_log
from coec_spark.read.tables import read_table
from coec_spark.read.transcode import JsonKeys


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
    spark: SparkSession,
    where: str,
    source: Source,
    config_words: set[str],
    since: int | None = None,
) -> DataFrame:
    """`config_words` are names that may be columns; they help to find a CSV file's header.

    The rows must be computed under the settings `engine.settings.READING`.
    """
    if source.table:
        return _table(spark, where, source.table)
    if not source.path:
        raise ConfigError(f"{where}: set path or table")
    form = source.file_format
    if form and form not in FORMATS.values():
        reader = spark.read.format(form).options(**source.options)
        return union(reader.load(path) for path in dict.fromkeys(source.path))
    files, tables = list_log(where, source, spark, since)
    if since is not None:  # an update skips folders by this column, so every engine must read it
        config_words = config_words | {source.partition_column.casefold()}
    parts = [(table.uri, read_table(spark, where, table, source)) for table in tables]
    parts += _files(spark, where, files, form, source, config_words)
    return union_in_common_types(
        parts, lambda name: name if name.strip().casefold() in config_words else None
    )


def _files(
    spark: SparkSession,
    where: str,
    files: list[File],
    form: str | None,
    source: Source,
    config_words: set[str],
) -> list[Part]:
    """Similar files are read together."""
    verified = sum(file.size for file in files) <= text.MAX_VERIFIED_BYTES
    adds_folder_columns = abilities(spark).folder_columns
    groups: dict[tuple[Any, ...], list[File]] = defaultdict(list)
    for file in files:
        if not (kind := form or file.format):
            raise ConfigError(
                f"{where}: cannot tell what {file.uri} is; set format (for init, --format), or use "
                "a glob"
            )
        dialect = None
        if kind == "csv":
            dialect = describe(
                file.uri, text.head(file, source.text_encoding), source, config_words
            )
        if kind in ("csv", "json"):
            text.verify(file, source.text_encoding, dialect, whole=verified)
        constants = tuple(
            (name, value)
            for name, value in file.partition.items()
            if name.casefold() in config_words and not adds_folder_columns
        )
        tree = (file.base, *file.partition) if file.partition else ()
        groups[kind, dialect, constants, tree].append(file)
    parts, keys = [], JsonKeys(used=config_words)
    for (kind, dialect, constants, _), group in groups.items():
        for uri, frame in read_files(spark, group, kind, dialect, source, keys):
            for name, value in constants:
                frame = frame.withColumn(name, F.lit(value).cast("string"))
            is_unverified_text = not verified and c.MALFORMED in frame.columns
            parts.append((uri, _undecodable_marked(frame) if is_unverified_text else frame))
    return parts


def _table(spark: SparkSession, where: str, table: str) -> DataFrame:
    if not abilities(spark).catalog:
        raise unsupported(f"{where}.table", "read a catalog table, only a path")
    try:
        refresh_table(spark, table)
        frame = spark.table(table)
        frame.schema  # noqa: B018 - Connect looks for the table only now
    except AnalysisException as error:
        raise ConfigError(f"{where}.table: {str(error).splitlines()[0]}") from None
    return frame


def _undecodable_marked(frame: DataFrame) -> DataFrame:
    columns = [sql.name(column) for column in frame.columns if column != c.FILE]
    cells = ", ".join(f"cast({column} as string)" for column in columns)
    undecodable = f"contains(concat_ws('', {cells}), '\ufffd')"
    row = f"to_json(struct({', '.join(columns)}))"
    marked = f"coalesce({c.MALFORMED}, if({undecodable}, {row}, null))"
    return frame.withColumn(c.MALFORMED, F.expr(marked))
