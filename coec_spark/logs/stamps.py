"""Tells the folders of a log that are as they were, so that an update need not read them."""

import hashlib
import re
from collections import defaultdict

from pyspark.sql import SparkSession

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.logs.files import list_files, table_format
from coec_spark.spark import is_sail

# SQL that may give another answer for the same row tomorrow.
_UNSTEADY = re.compile(
    r"select|current_\w+|curdate|now|localtimestamp|unix_timestamp|rand\w*|uniform|uuid|shuffle"
)


def stamps_of(spark: SparkSession, config: Config, since: int | None) -> dict[str, str]:
    """By date, a hash of a folder's listing and the config. Empty unless those fix its facts."""
    source, column = config.impressions, config.impressions.partition_column
    if not (source.path and _rows_stand_alone(config)) or table_format(source.path[0], spark):
        return {}
    if since is None and is_sail(spark):  # a file's own column may then pass for the folder's
        return {}
    listings = defaultdict(list)
    for file in list_files("impressions", source, spark, since):
        date = file.partition.get(column) or ""
        is_columnar = (source.format or file.format or "").lower() in ("parquet", "orc")
        if not (is_columnar and re.fullmatch(r"\d{4}-\d\d-\d\d", date)):
            return {}
        listings[date].append(file.listing)
    settings = config.model_dump_json(exclude={"output"})
    return {
        date: hashlib.sha256(str([settings, *listing]).encode()).hexdigest()
        for date, listing in listings.items()
    }


def _rows_stand_alone(config: Config) -> bool:
    source = config.impressions
    if source.id or source.options or config.events or config.lookups or config.curve.user:
        return False
    if source.partition_column.casefold() in map(str.casefold, source.columns):
        return False
    expressions = [source.where, source.list, config.curve.randomized, *source.columns.values()]
    return not any(map(_UNSTEADY.fullmatch, sql.words(" ".join(filter(None, expressions)))))
