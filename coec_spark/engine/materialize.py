"""Computes a frame once, and keeps its rows where losing an executor cannot lose them."""

import atexit
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark.engine.abilities import abilities
from coec_spark.errors import ConfigError
from coec_spark.sql import escape_glob

_SCRATCH: ContextVar[str | None] = ContextVar("scratch", default=None)


@contextmanager
def scratch_at(uri: str) -> Iterator[None]:
    """Within the block, frames are materialized as Parquet in this folder."""
    token = _SCRATCH.set(uri)
    try:
        yield
    except BaseException:
        if uri.startswith("file://"):  # a job that is still stopping may make the folder again
            atexit.register(shutil.rmtree, uri.removeprefix("file://"), ignore_errors=True)
        raise
    finally:
        _SCRATCH.reset(token)


def materialize(frame: DataFrame) -> DataFrame:
    """The same rows, computed now, so that what follows never goes back to the log."""
    spark = frame.sparkSession
    if scratch := _SCRATCH.get() or _session_scratch(spark):
        folder = f"{scratch}/{uuid4().hex}"
        frame.write.parquet(folder)
        return spark.read.schema(frame.schema).parquet(escape_glob(folder))
    if abilities(spark).serverless:
        raise ConfigError(
            "output.path: this session cannot cache, so set it to a folder that can hold "
            "intermediate tables, such as one in /Volumes"
        )
    try:  # in local mode, or for a caller that has given us no storage
        # New column ids: Spark 3.5 cannot join two checkpoints that have inherited the same one.
        return frame.toDF(*frame.columns).localCheckpoint()
    except NotImplementedError:
        # Connect 3.5 can only cache. The mark keeps another call's plan from matching this one.
        cached = frame.withColumn("_mark", F.lit(uuid4().hex)).persist()
        cached.count()
        return cached.drop("_mark")


def new_local_folder() -> Path:
    """For files that the driver prepares for Sail, whose scratch folder is on this machine."""
    scratch = _SCRATCH.get() or _process_folder().name
    (folder := Path(scratch.removeprefix("file://"), uuid4().hex)).mkdir()
    return folder


def _session_scratch(spark: SparkSession) -> str | None:
    can = abilities(spark)
    if not can.local_checkpoint:
        return _process_folder().name
    if can.spark_context and not can.survives_executors:
        return spark.sparkContext.getCheckpointDir()
    return None


@cache
def _process_folder() -> TemporaryDirectory[str]:
    """Removed when the process ends."""
    return TemporaryDirectory(prefix="coec-")
