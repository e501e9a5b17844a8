"""Where a job materializes its frames, so that losing an executor costs only time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from pyspark.sql import SparkSession

from coec_spark.config.sections import Output
from coec_spark.days import to_date, today
from coec_spark.engine.abilities import abilities
from coec_spark.engine.materialize import scratch_at
from coec_spark.engine.settings import value_of
from coec_spark.errors import ConfigError
from coec_spark.store.snapshots import Snapshots
from coec_spark.uris import absolute

FOLDER = "_scratch"
_DAYS_KEPT = 2  # of what a killed job or a returned DataFrame has left; no job runs longer


@contextmanager
def scratch(spark: SparkSession, output: str, large: bool = False) -> Iterator[None]:
    """On a cluster it is under the output. Local mode keeps frames in memory unless `large`."""
    can = abilities(spark)
    if not can.survives_executors:
        _refuse_container_folder(spark, output)
        with _under_output(Snapshots(output, spark)):
            yield
    elif large or not can.local_checkpoint:
        with TemporaryDirectory(prefix="coec-") as folder, scratch_at(f"file://{folder}"):
            yield
    else:
        yield


@contextmanager
def lasting_scratch(spark: SparkSession, output: Output) -> Iterator[None]:
    """For a call that returns DataFrames, in a session that cannot cache them."""
    if abilities(spark).serverless and "path" in output.model_fields_set:
        store = Snapshots(absolute(output.path), spark)
        with scratch_at(store.uri(_new_folder(store))):
            yield
    else:
        yield


@contextmanager
def scratch_beside(spark: SparkSession, file: Path) -> Iterator[None]:
    """For a command that has no output, in a session that cannot cache."""
    beside = Snapshots(absolute(file.parent), spark)
    with _under_output(beside) if abilities(spark).serverless else nullcontext():
        yield


@contextmanager
def _under_output(store: Snapshots) -> Iterator[None]:
    folder = _new_folder(store)
    try:
        with scratch_at(store.uri(folder)):
            yield
    finally:
        store.remove(folder)


def _new_folder(store: Snapshots) -> str:
    """Old ones are removed."""
    now = today("UTC")
    for name in store.names(FOLDER):
        if name < str(to_date(now - _DAYS_KEPT)):
            store.remove(FOLDER, name)
    return f"{FOLDER}/{to_date(now)}-{uuid4().hex[:12]}"


def _refuse_container_folder(spark: SparkSession, output: str) -> None:
    """A config that `--files` has shipped lies there, and its relative paths start there."""
    in_container = value_of(spark, "spark.submit.deployMode") == "cluster"
    if in_container and Path(absolute(output)).is_relative_to(Path.cwd()):
        raise ConfigError(
            f"output.path: {output} is in the driver's own folder, which the cluster deletes "
            "when the job ends; set it to a URI, such as hdfs:///coec/out"
        )
