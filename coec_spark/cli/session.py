"""Starts Spark for a command. Our settings are defaults: the user's and the cluster's win."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from coec_spark.config import Config
from coec_spark.errors import CoecError
from coec_spark.spark import SAIL_SCRATCH, overridden

_EVERYWHERE = {
    # The first-level map only slows an aggregation by millions of keys.
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "64m",
}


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
    defaults = _EVERYWHERE | {"spark.app.name": "coec", "spark.log.level": "WARN", "spark.ui.showConsoleProgress": "false"}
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
        defaults |= _local_mode()
    builder = SparkSession.Builder()
    for setting, value in (defaults | given).items():
        builder = builder.config(setting, value)
    return builder.getOrCreate()


def _site_defaults() -> dict[str, str]:
    """spark-defaults.conf, which a setting made from Python would otherwise override."""
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", "/"), "conf")
    file = Path(folder, "spark-defaults.conf")
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return dict(re.findall(r"(?m)^\s*(spark\.[^\s=]+)[\s=]+(\S.*?)\s*$", text))


def _local_mode() -> dict[str, str]:
    cores = os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    java = "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseParallelGC -XX:+UseTransparentHugePages"
    return {
        "spark.driver.memory": f"{max(min(memory // 2, 8192), 1024)}m",
        "spark.driver.defaultJavaOptions": java,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(2 * (cores or 1)),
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
    os.environ.setdefault("RUST_LOG", "error")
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
