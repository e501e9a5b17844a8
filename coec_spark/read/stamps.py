"""A stamp is a hash of a folder's listing. While it stays the same, so do the folder's facts."""

import hashlib
import re
from collections import defaultdict

from pyspark.sql import SparkSession

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.abilities import abilities
from coec_spark.read.files import COLUMNAR
from coec_spark.read.listing import list_log

# SQL that may give another answer for the same row tomorrow.
_NOT_DETERMINISTIC = re.compile(
    r"select|current_\w+|curdate|now|localtimestamp|unix_timestamp|rand\w*|uniform|uuid|shuffle"
)


def stamps_of(spark: SparkSession, config: Config, since: int | None) -> dict[str, str]:
    """The stamp of each date's folder; none if the facts depend on more than files and config."""
    source, column = config.impressions, config.impressions.partition_column
    may_be_columnar = not source.file_format or source.file_format in COLUMNAR
    if not (source.path and may_be_columnar and _rows_are_independent(config)):
        return {}
    if since is None and not abilities(spark).folder_columns:
        return {}  # the folder's column is not read, and a file's own column may have its name
    files, tables = list_log("impressions", source, spark, since)
    if tables:
        return {}
    listings = defaultdict(list)
    for file in files:
        date = file.partition.get(column) or ""
        is_columnar = (source.file_format or file.format) in COLUMNAR
        if not (is_columnar and re.fullmatch(r"\d{4}-\d\d-\d\d", date)):
            return {}
        listings[date].append(file.listing)
    settings = config.model_dump_json(exclude={"output"})
    return {
        date: hashlib.sha256(str([settings, *listing]).encode()).hexdigest()
        for date, listing in listings.items()
    }


def _rows_are_independent(config: Config) -> bool:
    """Whether a row's facts follow from that row alone, whatever other rows there are."""
    source = config.impressions
    if source.id or source.options or config.events or config.lookups or config.caps_users:
        return False
    if source.partition_column.casefold() in map(str.casefold, source.columns):
        return False
    expressions = [source.where, source.list, config.curve.randomized, *source.columns.values()]
    return not any(
        map(_NOT_DETERMINISTIC.fullmatch, sql.words(" ".join(filter(None, expressions))))
    )
