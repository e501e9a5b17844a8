"""The few things that differ between Spark 3.5, Spark 4, Connect and Sail."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any, TypeVar
from uuid import uuid4

import pandas as pd
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

ENGINE = "spark.coec.engine"
MAX_BROADCAST_HASHES = 5_000_000

T = TypeVar("T")
U = TypeVar("U")


@contextmanager
def settled(spark: SparkSession, timezone: str) -> Iterator[None]:
    """Pins the settings that a result could depend on, and puts the caller's back afterwards."""
    wanted = {
        "spark.sql.session.timeZone": timezone,
        "spark.sql.ansi.enabled": "false",
        "spark.sql.legacy.timeParserPolicy": "CORRECTED",
        "spark.sql.execution.arrow.pyspark.enabled": "true",
    }
    with overridden(spark, wanted):
        yield


@contextmanager
def overridden(spark: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    before = {}
    for setting, value in settings.items():
        with suppress(PySparkException):  # serverless sessions refuse most settings
            old = spark.conf.get(setting, None)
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


def is_sail(spark: SparkSession) -> bool:
    return spark.conf.get(ENGINE, None) == "sail"


def materialize(frame: DataFrame) -> DataFrame:
    """Computes a frame now and once, so that what follows never goes back to the log."""
    try:
        return frame.localCheckpoint()
    except NotImplementedError:
        # Connect 3.5 can only cache. The mark keeps another run's plan from matching this one.
        cached = frame.withColumn("_mark", F.lit(uuid4().hex)).persist()
        cached.count()
        return cached.drop("_mark")


def from_pandas(spark: SparkSession, table: pd.DataFrame, schema: str | None = None) -> DataFrame:
    """A small table, by Arrow, so that no executor needs Python."""
    return spark.createDataFrame(table, schema)


def aggregate(frame: DataFrame, by: Iterable[str], expressions: Iterable[str]) -> DataFrame:
    return frame.groupBy(*by).agg(*map(F.expr, expressions))


def total(frame: DataFrame, by: Iterable[str], columns: Iterable[str]) -> DataFrame:
    return aggregate(frame, by, (f"sum({column}) as {column}" for column in columns))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)


def sieve(hashes: DataFrame, count: int) -> DataFrame:
    """A column of hashes to filter a log by, sent to every executor if it is small enough."""
    return hashes.hint("broadcast") if count <= MAX_BROADCAST_HASHES else hashes


def at_once(*jobs: Callable[[], Any]) -> list[Any]:
    return together(lambda job: job(), jobs)


def together(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Runs Spark jobs side by side, so that one is planned while another computes."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))
