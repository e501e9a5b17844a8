"""Refuses a Java that the installed Spark cannot work with, before it fails obscurely."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pyspark

from coec_spark.errors import CoecError

# The oldest and the newest Java, by the first Spark release that has those bounds.
# Spark 3.5 starts on Java 21, but its Arrow then fails.
_SUPPORTED = {(3, 5): (8, 20), (4, 0): (17, 22), (4, 2): (17, 25)}
_LONG_TERM = (17, 21, 25)


def require_java() -> None:
    """The one that Spark would start."""
    home = os.environ.get("JAVA_HOME")
    if not (java := shutil.which("java", path=Path(home, "bin") if home else None)):
        where = f"JAVA_HOME is {home}, which has no bin/java. " if home else ""
        raise CoecError(f"{where}Java is needed: {_remedy(pyspark.__version__)}")
    printed = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    if version := re.search(r'version "([^"]+)', printed):
        refuse_unsupported(version[1], pyspark.__version__)


def refuse_unsupported(java: str, spark: str) -> None:
    major, (oldest, newest) = int(re.findall(r"\d+", java.removeprefix("1."))[0]), _bounds(spark)
    if not oldest <= major <= newest:
        raise CoecError(
            f"Spark {spark} needs Java {oldest} to {newest}, not {major}: {_remedy(spark)}"
        )


def _bounds(spark: str) -> tuple[int, int]:
    release = tuple(map(int, re.findall(r"\d+", spark)))
    return _SUPPORTED[max((each for each in _SUPPORTED if each <= release), default=(3, 5))]


def _remedy(spark: str) -> str:
    best = max(each for each in _LONG_TERM if each <= _bounds(spark)[1])
    return (
        f"install it, as with `conda install -c conda-forge openjdk={best}`, and set JAVA_HOME; or "
        "use --engine sail"
    )
