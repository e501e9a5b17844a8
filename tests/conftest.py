"""One session for all tests: Spark by default, or COEC_TEST_ENGINE=sail."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest

from coec_spark.cli.app import main
from coec_spark.engine.session import session
from coec_spark.engine.settings import overridden

os.environ["PYSPARK_PYTHON"] = sys.executable  # for the rows that tests make from lists
SAIL = os.environ.get("COEC_TEST_ENGINE") == "sail"
SMALL = {
    "spark.sql.shuffle.partitions": "1",
    "spark.driver.memory": "3g",
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.dataFrameQueryContext.enabled": "false",
}
# On a few rows, generating code and replanning take longer than the work.
QUICK = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
COMPILED = dict.fromkeys(QUICK, "true") | {"spark.sql.codegen.factoryMode": "FALLBACK"}


def pytest_itemcollected(item):
    if item.get_closest_marker("on_sail"):  # or no target would run it
        item.add_marker("end_to_end")
        item.add_marker("slow")


def pytest_runtest_setup(item):
    if SAIL and item.get_closest_marker("jvm"):
        pytest.skip("needs Spark itself")


@pytest.fixture(scope="session")
def spark():
    master, conf = (None, {}) if SAIL else ("local[1]", SMALL | QUICK)
    with session(master, None, SAIL, conf, None) as started:
        yield started


@pytest.fixture(autouse=True)
def _code_generation(request):
    if (
        SAIL
        or "spark" not in request.fixturenames
        or not request.node.get_closest_marker("compiled")
    ):
        yield
        return
    with overridden(request.getfixturevalue("spark"), COMPILED):
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def cli(spark):
    """Runs `coec` in this process, on the shared session."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.setattr(sys, "argv", ["coec", *map(str, arguments)])
            try:
                status = main() or 0
            except SystemExit as stop:
                status = stop.code
                assert status, "Databricks takes any exit for a failure"
        return Outcome(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def public_logs():
    if not (folder := os.environ.get("COEC_DATA")):
        pytest.skip("set COEC_DATA to the folder of public logs")
    return Path(folder).absolute()
