"""Starts Spark for a command: locally, on a cluster, through Connect, or as Sail."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from coec_spark.cli import tuning
from coec_spark.cli.archive import ClassArchive
from coec_spark.config import Config
from coec_spark.errors import CoecError
from coec_spark.spark import SAIL_SCRATCH, overridden


@contextmanager
def session(
    master: str | None,
    remote: str | None,
    sail: bool,
    conf: dict[str, str],
    config: Config | None,
    reads: Sequence[str] = (),
    recurring: bool = False,
) -> Iterator[SparkSession]:
    """`reads` are the paths that the command reads besides the config's.

    A `recurring` command may spend seconds on making the next one start sooner.
    """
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
        conf = conf | ({"spark.master": master} if master else {})
        with _classic(conf, config, reads, recurring) as spark:
            yield spark


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def _classic(
    conf: dict[str, str], config: Config | None, reads: Sequence[str], recurring: bool
) -> Iterator[SparkSession]:
    defaults = {
        "spark.app.name": "coec",
        "spark.log.level": "WARN",
        "spark.ui.showConsoleProgress": "false",
    }
    if config and (config.output.database or any(s.table for s in config.sources.values())):
        defaults["spark.sql.catalogImplementation"] = "hive"
    archive = None
    if is_submitted():
        SparkContext._ensure_initialized()  # only then does SparkConf see spark-submit's settings
        given = dict(SparkConf().getAll()) | conf
    else:
        given, archive = _site_defaults() | conf, ClassArchive(_java())
    if given.setdefault("spark.master", "local[*]").startswith("local"):
        small = config is not None and tuning.is_small(config, *reads)
        is_plain = not any(setting.startswith("spark.driver.extra") for setting in given)
        defaults |= tuning.local_mode(
            own_memory=not is_submitted() and "spark.driver.memory" not in given,
            small=small,
            java=archive.options(recurring and is_plain and not small) if archive else [],
        )
    settings = SparkConf().setAll(list((defaults | given).items()))
    with ThreadPoolExecutor() as meanwhile:  # the JVM takes as long to start as these to import
        meanwhile.submit(import_module, "coec_spark.store.jobs")
        spark = SparkSession.Builder().config(conf=settings).getOrCreate()
    yield spark
    if archive:
        archive.save()
    else:  # a cluster manager takes an open context for a failure
        spark.stop()


def _java() -> Path:
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which("java", path=Path(home, "bin") if home else None):
        return Path(found)
    raise CoecError(
        (f"JAVA_HOME is {home}, which has no bin/java. " if home else "")
        + "Java 17 or later is needed: `sudo apt install default-jre-headless`, or "
        "`conda install -c conda-forge openjdk`; or use --engine sail"
    )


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
def _sail(scratch: str) -> Iterator[str]:
    os.environ["SAIL_EXECUTION__CHECKPOINT__PATH"] = f"file://{scratch}"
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
    finally:
        server.stop()
