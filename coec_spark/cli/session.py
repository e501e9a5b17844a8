"""Starts Spark for a command. Our settings are defaults: the user's and the cluster's win."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from coec_spark.config import Config
from coec_spark.errors import CoecError
from coec_spark.spark import SAIL_SCRATCH, overridden

_EVERYWHERE = {
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never compiles a longer method
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "64m",
}
_SAIL_DEFAULTS = {
    "RUST_LOG": "error",
    "SAIL_PARQUET__COMPRESSION": "snappy",
    "SAIL_PARQUET__DICTIONARY_ENABLED": "false",  # sums rarely repeat
}
_JAVA_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseParallelGC",
    "-XX:+UseTransparentHugePages",
    "-XX:MetaspaceSize=512m",  # or loading Spark's classes sets off full collections
    # The optimizing compiler pays on loops over rows, but not on the planner.
    "-XX:Tier4InvocationThreshold=150000",
    "-XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=400000",
)


@contextmanager
def session(
    master: str | None, remote: str | None, sail: bool, conf: dict[str, str], config: Config | None
) -> Iterator[SparkSession]:
    warnings.filterwarnings("ignore", module="pyspark")
    if sail:
        with (
            TemporaryDirectory(prefix="coec-") as scratch,
            _sail(scratch) as address,
            _connected(address, conf | {SAIL_SCRATCH: scratch}) as spark,
        ):
            yield spark
    elif remote := remote or (None if master else os.environ.get("SPARK_REMOTE")):
        with _connected(remote, conf) as spark:
            yield spark
    elif active := SparkSession.getActiveSession():
        with overridden(active, conf):
            yield active
    else:
        spark = _classic(conf | ({"spark.master": master} if master else {}), config)
        yield spark
        if is_submitted():  # a cluster manager takes an open context for a failure
            spark.stop()


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _classic(conf: dict[str, str], config: Config | None) -> SparkSession:
    defaults = _EVERYWHERE | {
        "spark.app.name": "coec",
        "spark.log.level": "WARN",
        "spark.ui.showConsoleProgress": "false",
    }
    if config and (config.output.database or any(s.table for s in config.sources.values())):
        defaults["spark.sql.catalogImplementation"] = "hive"
    if is_submitted():
        SparkContext._ensure_initialized()  # only then does SparkConf see spark-submit's settings
        given = dict(SparkConf().getAll())
    elif os.environ.get("JAVA_HOME") or shutil.which("java"):
        given = _site_defaults()
    else:
        raise CoecError(
            "Java 17 or later is needed: `sudo apt install default-jre-headless`, or "
            "`conda install -c conda-forge openjdk`; or use --engine sail"
        )
    given |= conf
    if given.setdefault("spark.master", "local[*]").startswith("local"):
        defaults |= _local_mode(
            own_memory=not is_submitted() and "spark.driver.memory" not in given
        )
    settings = SparkConf().setAll(list((defaults | given).items()))
    with ThreadPoolExecutor() as meanwhile:  # the JVM takes as long to start as these to import
        meanwhile.submit(import_module, "coec_spark.store.jobs")
        SparkContext._ensure_initialized(conf=settings)
    return SparkSession.Builder().config(conf=settings).getOrCreate()


def _site_defaults() -> dict[str, str]:
    """spark-defaults.conf, which a setting made from Python would otherwise override."""
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", "/"), "conf")
    file = Path(folder, "spark-defaults.conf")
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return dict(re.findall(r"(?m)^\s*(spark\.[^\s=]+)[ \t=]+(\S.*?)\s*$", text))


def _local_mode(own_memory: bool) -> dict[str, str]:
    cores = os.cpu_count() or 1
    quarter = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 22
    size = f"{max(min(quarter, 2048 * max(cores, 2)), 1024)}m"
    # Hash tables outside the heap are never copied by the garbage collector.
    memory = {
        "spark.driver.memory": size,
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": size,
    }
    return (memory if own_memory else {}) | {
        "spark.driver.defaultJavaOptions": " ".join(_JAVA_OPTIONS),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(2 * cores),
        # Few large tasks: each one's partial sums hold most of the keys, and must be shuffled.
        "spark.sql.files.maxPartitionBytes": "1g",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
        "spark.shuffle.compress": "false",
        "spark.hadoop.parquet.enable.dictionary": "false",
    }


@contextmanager
def _connected(address: str, conf: dict[str, str]) -> Iterator[SparkSession]:
    try:
        spark = SparkSession.Builder().remote(address).create()
    except ImportError as error:
        raise CoecError(f"Spark Connect needs the extra coec-spark[connect]: {error}") from None
    try:
        for setting, value in conf.items():
            spark.conf.set(setting, value)
        with overridden(spark, {k: v for k, v in _EVERYWHERE.items() if k not in conf}):
            yield spark
    finally:
        spark.stop()


@contextmanager
def _sail(scratch: str) -> Iterator[str]:
    os.environ["SAIL_EXECUTION__CHECKPOINT__PATH"] = f"file://{scratch}"
    for setting, value in _SAIL_DEFAULTS.items():
        os.environ.setdefault(setting, value)
    try:
        from pysail.spark import SparkConnectServer
    except ImportError:
        raise CoecError("--engine sail needs the extra coec-spark[sail]") from None
    server = SparkConnectServer(ip="127.0.0.1")
    server.start(background=True)
    try:
        yield f"sc://127.0.0.1:{server.listening_address[1]}"
    finally:
        server.stop()
