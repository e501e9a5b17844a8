"""Real components, each in a process of its own and on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pyspark
import pytest

from tests.helpers import ACTIONS, KEYS, random_log, write_config, write_days

PROJECT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
ENV = os.environ | {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_HOME": str(SPARK_HOME),
    "PYSPARK_PYTHON": sys.executable,
    "AWS_EC2_METADATA_DISABLED": "true",
}
# On a few rows, the optimizing compiler takes more time than the work.
QUICK = ENV | {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"}
needs_jars = pytest.mark.skipif(
    not pyspark.__version__.startswith("3.5"), reason="jars for Spark 3.5"
)
ROWS = random_log(0, days=12, pages=10)
LEARNT = {
    "curve": {"method": "debiased", "shrinkage": "auto", "context": ["device"]},
    "features": {"smoothing": "auto", "stats": ["actual", "expected", "coec", "score"]},
    "actions": ACTIONS,
    "keys": KEYS,
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def finished(*command, cwd, env=QUICK):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]
    return done.stdout


def maven_jars(coordinates, alone=False):
    """Fetched by Spark's own Ivy, with what it depends on unless `alone`."""
    group, name, version, *classifiers = coordinates.split(":")
    artifacts = "".join(f'<artifact name="{name}" m:classifier="{c}"/>' for c in classifiers)
    module = f"""
        <ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven">
        <info organisation="tests" module="{name}-{os.getpid()}"/><dependencies>
        <dependency org="{group}" name="{name}" rev="{version}" conf="default->default"
            transitive="{str(not alone).lower()}">{artifacts}</dependency>
        </dependencies></ivy-module>"""
    with TemporaryDirectory() as folder:
        Path(folder, "ivy.xml").write_text(module.strip())
        ivy = ("java", "-jar", *SPARK_HOME.glob("jars/ivy-*.jar"), "-cachepath", "found")
        finished(*ivy, "-cache", Path.home() / ".ivy2/coec-tests", cwd=folder)
        return Path(folder, "found").read_text().strip().split(os.pathsep)


def conf_options(*settings):
    return [part for setting in settings for part in ("--conf", setting)]


def coec(*arguments, cwd, conf=None):
    settings = conf_options(*map("=".join, (conf or {}).items()))
    return json.loads(
        finished(sys.executable, "-m", "coec_spark", *arguments, *settings, "--json", cwd=cwd)
    )


@pytest.fixture
def serve(tmp_path):
    """Starts a server, waits for its port, and returns its process."""
    started = []

    def serve(port, *command):
        log = (tmp_path / f"server-{len(started)}.log").open("w")
        started.append(
            subprocess.Popen(
                list(map(str, command)), cwd=tmp_path, env=QUICK, stdout=log, stderr=log
            )
        )
        for _ in range(600):
            assert started[-1].poll() is None, Path(log.name).read_text()[-3000:]
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return started[-1]
            time.sleep(0.2)
        pytest.fail(f"nothing listens on {port}")

    yield serve
    for process in reversed(started):
        process.terminate()
        process.wait()


@pytest.fixture
def shop(tmp_path):
    write_days(tmp_path / "log", ROWS)
    return write_config(tmp_path, **LEARNT)
