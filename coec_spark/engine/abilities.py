"""What a session's engine can do. Other modules ask for an ability, never for the engine."""

import re
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from coec_spark.errors import ConfigError

FOLDER_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"


@dataclass(frozen=True)
class Abilities:
    """The defaults are those of Spark on a cluster."""

    catalog: bool = True
    orc: bool = True
    streaming_sinks: bool = True  # knows which files a sink has committed
    untidy_text: bool = True  # reads CSV and JSON as people save them
    nanosecond_times: bool = True  # reads them from Parquet without being given a schema
    folder_columns: bool = True  # takes text columns from listed files' `name=value` folders
    spark_sql: bool = True  # gives Spark's answer to any SQL that it accepts
    local_checkpoint: bool = True  # needs no setting for `DataFrame.localCheckpoint`
    spark_context: bool = True  # and with it Hadoop's file client
    serverless: bool = False  # refuses most settings, and every kind of caching
    survives_executors: bool = False  # has none that could be lost while the driver lives


_CONNECT = Abilities(spark_context=False)
_SERVERLESS = Abilities(spark_context=False, serverless=True, folder_columns=False)
_SAIL = Abilities(
    catalog=False,
    orc=False,
    streaming_sinks=False,
    untidy_text=False,
    nanosecond_times=False,
    folder_columns=False,
    spark_sql=False,
    local_checkpoint=False,
    spark_context=False,
    survives_executors=True,
)
_BY_SESSION: WeakKeyDictionary[SparkSession, Abilities] = WeakKeyDictionary()


def abilities(spark: SparkSession) -> Abilities:
    if spark not in _BY_SESSION:
        _BY_SESSION[spark] = _detect(spark)
    return _BY_SESSION[spark]


def is_local_master(master: str | None) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", master or ""))


def refresh_table(spark: SparkSession, table: str) -> None:
    """A long-lived session remembers yesterday's files, if it caches at all."""
    if not abilities(spark).serverless:
        spark.catalog.refreshTable(table)


def unsupported(setting: str, what: str) -> ConfigError:
    """The error for an ability that only Sail lacks."""
    return ConfigError(f"{setting}: Sail cannot {what}; use --engine spark")


def _detect(spark: SparkSession) -> Abilities:
    if "connect" not in type(spark).__module__:
        return Abilities(survives_executors=is_local_master(spark.conf.get("spark.master", None)))
    # Sail reports a Spark release as the session's version, but its own release in SQL.
    release = spark.sql("select version()").collect()[0][0]
    if int(release.partition(".")[0]) < 3:
        return _SAIL
    try:
        spark.conf.get(FOLDER_TYPES)
    except PySparkException:
        return _SERVERLESS
    return _CONNECT
