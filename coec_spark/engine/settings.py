"""Session settings that hold for the length of a call, and are then put back."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from coec_spark.engine.abilities import FOLDER_TYPES, is_local_master
from coec_spark.errors import ConfigError

TIMEZONE = "spark.sql.session.timeZone"
# A small hash map in front of an aggregation's own: faster for few groups, slower for millions.
FEW_GROUPS = "spark.sql.codegen.aggregate.map.twolevel.enabled"

# For files that we open ourselves. On Connect they would also change a caller's lazy DataFrame.
READING = {
    FOLDER_TYPES: "false",  # '007' is not 7
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # pruning hides malformed rows
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.javaCharsets": "true",
}
_REQUIRED = {
    "spark.sql.ansi.enabled": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    FEW_GROUPS: "false",
}
_PREFERRED = {
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never compiles a longer method
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "64m",
    "spark.sql.constraintPropagation.enabled": "false",  # slow to plan on hundreds of columns
}
# Few large tasks: each one's partial sums hold most of the keys, and must be shuffled.
_PREFERRED_LOCALLY = {"spark.sql.files.maxPartitionBytes": "1g"}
_FAILED_CAST = r"(?s)(?:Cannot|Can't) cast (?:(?:string|value) .* )?to (?:value of |type )?(\w+)"


@contextmanager
def pinned_settings(spark: SparkSession, timezone: str) -> Iterator[None]:
    """Pins what a result depends on, and what its cost depends on unless the caller has set it."""
    is_local = is_local_master(value_of(spark, "spark.master"))
    with (
        overridden(spark, _REQUIRED | {TIMEZONE: timezone}),
        overridden(spark, _PREFERRED | (_PREFERRED_LOCALLY if is_local else {}), unless_set=True),
        _explaining_engine_limits(),
    ):
        yield


def value_of(spark: SparkSession, setting: str) -> str | None:
    """None also where the session refuses to say."""
    with suppress(PySparkException):
        return spark.conf.get(setting, None)
    return None


@contextmanager
def overridden(
    spark: SparkSession, settings: Mapping[str, str], unless_set: bool = False
) -> Iterator[None]:
    before = {}
    for setting, value in settings.items():
        with suppress(PySparkException):  # serverless sessions refuse most settings
            old = spark.conf.get(setting, None)
            if old is None or not unless_set:
                spark.conf.set(setting, value)
                before[setting] = old
    try:
        yield
    finally:
        for setting, old in before.items():
            if old is None:
                spark.conf.unset(setting)
            else:
                spark.conf.set(setting, old)


@contextmanager
def _explaining_engine_limits() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The client's protobuf or the server's, whichever meets it first.
        if re.search("DecodeOptions_MaxDepth|recursion limit reached", str(error)):
            raise ConfigError(
                "the plan has more steps than Spark Connect and Sail can take. Use fewer lookups, "
                "or fewer derived columns that build on each other; or run on Spark itself."
            ) from error
        cast = isinstance(error, PySparkException) and re.search(_FAILED_CAST, str(error))
        if cast:  # Sail's own message quotes the log
            raise ConfigError(
                f"Sail cannot cast a value of the log to {cast[1]}, where Spark would go on. In "
                "the config's SQL, write try_cast for cast, and compare text with a number as in "
                "try_cast(x as double) > 0.5e0; or use --engine spark"
            ) from None
        raise
