"""The few things that differ between Spark 3.5, Spark 4, Connect and Sail."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import sql
from coec_spark.errors import ConfigError

if TYPE_CHECKING:
    import pandas as pd

SAIL_SCRATCH = "spark.coec.sail.scratch"  # set by the command that starts Sail
TIMEZONE = "spark.sql.session.timeZone"
FIRST_LEVEL_MAP = "spark.sql.codegen.aggregate.map.twolevel.enabled"
MAX_BROADCAST_HASHES = 5_000_000

_PREFERRED = {
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never compiles a longer method
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "64m",
    "spark.sql.constraintPropagation.enabled": "false",  # slow to plan on hundreds of columns
}
# Few large tasks: each one's partial sums hold most of the keys, and must be shuffled.
_PREFERRED_LOCALLY = {"spark.sql.files.maxPartitionBytes": "1g"}

T = TypeVar("T")
U = TypeVar("U")


@contextmanager
def settled(spark: SparkSession, timezone: str) -> Iterator[None]:
    """Pins the settings that a result or its cost depends on, then puts the caller's back."""
    wanted = {
        TIMEZONE: timezone,
        "spark.sql.ansi.enabled": "false",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
        FIRST_LEVEL_MAP: "false",  # it only slows an aggregation by millions of keys
    }
    is_local = str(spark.conf.get("spark.master", "")).startswith("local")
    preferred = _PREFERRED | (_PREFERRED_LOCALLY if is_local else {})
    with overridden(spark, wanted), overridden(spark, preferred, unless_set=True), _within_depth():
        yield


@contextmanager
def _within_depth() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's protobuf or the server's, whichever meets it first
        if re.search("DecodeOptions_MaxDepth|recursion limit reached", str(error)):
            raise ConfigError(
                "the plan has more steps than Spark Connect and Sail can take. Use fewer lookups, "
                "or fewer derived columns that build on each other; or run on Spark itself."
            ) from error
        raise


@contextmanager
def overridden(
    spark: SparkSession, settings: dict[str, str], unless_set: bool = False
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


def sail_scratch(spark: SparkSession) -> str | None:
    return spark.conf.get(SAIL_SCRATCH, None)


def is_sail(spark: SparkSession) -> bool:
    return sail_scratch(spark) is not None


def materialize(frame: DataFrame) -> DataFrame:
    """Computes a frame now and once, so that what follows never goes back to the log."""
    try:
        return frame.localCheckpoint()
    except NotImplementedError:
        # Connect 3.5 can only cache. The mark keeps another run's plan from matching this one.
        cached = frame.withColumn("_mark", F.lit(uuid4().hex)).persist()
        cached.count()
        return cached.drop("_mark")


def from_pandas(spark: SparkSession, table: "pd.DataFrame", schema: str | None = None) -> DataFrame:
    """A small table, by Arrow, so that no executor needs Python."""
    return spark.createDataFrame(table, schema)


def aggregate(frame: DataFrame, by: Iterable[str], expressions: Iterable[str]) -> DataFrame:
    return frame.groupBy(*by).agg(*map(F.expr, expressions))


def total(frame: DataFrame, by: Iterable[str], columns: Iterable[str]) -> DataFrame:
    return aggregate(frame, by, (f"sum({column}) as {column}" for column in columns))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """By name. A column that a frame lacks is a null of the right type, which Sail needs told."""
    first, *others = listed = list(frames)
    if not others:
        return first
    types = {field.name.casefold(): field for frame in listed for field in frame.schema}

    def completed(frame: DataFrame) -> DataFrame:
        missing = [types[name] for name in types if name not in map(str.casefold, frame.columns)]
        # Sail's cast makes nested fields nullable, and wants both sides to agree on that.
        nested = {
            f.name: F.col(sql.name(f.name)).cast(f.dataType)
            for f in frame.schema
            if "<" in f.simpleString()
        }
        nulls = {field.name: F.lit(None).cast(field.dataType) for field in missing}
        return frame.withColumns(nested | nulls) if nested or nulls else frame

    return _in_halves(list(map(completed, listed)))


def _in_halves(frames: list[DataFrame]) -> DataFrame:
    """Connect refuses a plan that is nested about 50 steps deep, as a chain of unions would be."""
    if not (half := len(frames) // 2):
        return frames[0]
    first, second = _in_halves(frames[:half]), _in_halves(frames[half:])
    return first.unionByName(second, allowMissingColumns=True)


def sieve(hashes: DataFrame, count: int) -> DataFrame:
    """A column of hashes to filter a log by, sent to every executor if it is small enough."""
    return hashes.hint("broadcast") if count <= MAX_BROADCAST_HASHES else hashes


def at_once(*jobs: Callable[[], Any]) -> list[Any]:
    return together(lambda job: job(), jobs)


def together(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Runs Spark jobs side by side, so that one is planned while another computes."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))
