"""Starts Spark for a command: locally, on a cluster, through Connect, or as Sail."""

import os
import re
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from coec_spark.config import Config
from coec_spark.engine import tuning
from coec_spark.engine.abilities import abilities, is_local_master
from coec_spark.engine.java import refuse_unsupported, require_java
from coec_spark.engine.settings import overridden
from coec_spark.engine.signals import stopping_on_signals
from coec_spark.errors import CoecError


@contextmanager
def session(
    master: str | None,
    remote: str | None,
    sail: bool,
    conf: dict[str, str],
    config: Config | str | None,
    reads: Sequence[str] = (),
) -> Iterator[SparkSession]:
    """`reads` are the paths that the command reads besides the config's.

    A config that is still a URI is read only once there is a session.
    """
    warnings.filterwarnings("ignore", module="pyspark")
    if sail:
        with _sail_server() as address, _connected(address, conf) as spark:
            from pyspark.sql.connect.client.retries import DefaultPolicy

            # A busy server misses its own keep-alive pings and drops the call, which a retry
            # resumes. One that has stopped never comes back, so there are few retries.
            spark.client.set_retry_policies([DefaultPolicy(max_retries=2)])
            # Sail takes SIGINT for itself when it starts to serve. Once it has, we take it back.
            abilities(spark)
            with stopping_on_signals(spark.interruptAll):
                yield spark
    elif not remote and (existing := _existing()):
        with overridden(existing, conf):
            yield existing
    elif remote := remote or (None if master else os.environ.get("SPARK_REMOTE")):
        with _connected(remote, conf) as spark, stopping_on_signals(spark.interruptAll):
            yield spark
    else:
        conf = conf | ({"spark.master": master} if master else {})
        with _classic(conf, config, reads) as spark:
            yield spark


def _existing() -> SparkSession | None:
    """A platform's own, in any thread. It is not ours to tune or to stop."""
    with suppress(PySparkException):
        return SparkSession.active()
    return None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def _classic(
    conf: dict[str, str], config: Config | str | None, reads: Sequence[str]
) -> Iterator[SparkSession]:
    from pyspark import SparkConf, SparkContext  # a client for Connect alone has neither

    is_ours = SparkContext._active_spark_context is None
    defaults = {
        "spark.app.name": "coec",
        "spark.log.level": "WARN",
        "spark.ui.showConsoleProgress": "false",
    }
    if isinstance(config, str) or (config and _names_tables(config)):
        defaults["spark.sql.catalogImplementation"] = "hive"  # it is opened only if it is used
    if is_submitted():
        SparkContext._ensure_initialized()  # only then does SparkConf see spark-submit's settings
        given = dict(SparkConf().getAll()) | conf
        if is_ours and (jvm := SparkContext._jvm):
            refuse_unsupported(jvm.System.getProperty("java.version"), pyspark.__version__)
    else:
        require_java()
        given = _site_defaults() | conf
    if is_local_master(given.setdefault("spark.master", "local[*]")):
        defaults |= tuning.local_mode(
            own_memory=not is_submitted() and "spark.driver.memory" not in given,
            small=isinstance(config, Config) and tuning.is_small(config, *reads),
        )
    settings = SparkConf().setAll(list((defaults | given).items()))
    with ThreadPoolExecutor() as background:  # imports the product while the JVM starts
        background.submit(import_module, "coec_spark.job")
        spark = SparkSession.Builder().config(conf=settings).getOrCreate()
    with stopping_on_signals(spark.sparkContext.cancelAllJobs):
        yield spark
    if is_submitted() and is_ours:  # a cluster manager takes an open context for a failure
        spark.stop()


def _names_tables(config: Config) -> bool:
    return bool(config.output.database or any(source.table for source in config.sources.values()))


def _site_defaults() -> dict[str, str]:
    """spark-defaults.conf, which a setting made from Python would otherwise override."""
    folder = os.environ.get("SPARK_CONF_DIR") or Path(os.environ.get("SPARK_HOME", "/"), "conf")
    file = Path(folder, "spark-defaults.conf")
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return dict(re.findall(r"(?m)^\s*(spark\.[^\s=]+)[ \t=]+(\S.*?)\s*$", text))


@contextmanager
def _connected(address: str, conf: dict[str, str]) -> Iterator[SparkSession]:
    try:
        spark = SparkSession.Builder().remote(address).create()
    except ImportError as error:
        raise CoecError(f"Spark Connect needs the extra coec-spark[connect]: {error}") from None
    try:
        for setting, value in conf.items():
            spark.conf.set(setting, value)
        yield spark
    finally:
        spark.stop()


@contextmanager
def _sail_server() -> Iterator[str]:
    for setting, value in tuning.SAIL.items():
        os.environ.setdefault(setting, value)
    try:
        from pysail.spark import SparkConnectServer
    except ImportError:
        raise CoecError("--engine sail needs the extra coec-spark[sail]") from None
    server = SparkConnectServer(ip="127.0.0.1")
    server.start(background=True)
    try:
        yield f"sc://127.0.0.1:{server.listening_address[1]}"
    except SystemExit:  # a signal
        _wait_until_idle()
        raise
    finally:
        server.stop()


def _wait_until_idle() -> None:
    """Sail's threads go on writing for a moment after their job is cancelled; at most 5 s here."""
    for _ in range(25):
        used = time.process_time()
        time.sleep(0.2)
        if time.process_time() - used < 0.005:
            return
