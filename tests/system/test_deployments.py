import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pyspark
import pytest

from tests.helpers import assert_same, by_key, debris, on
from tests.system.conftest import (
    ENV,
    PROJECT,
    SPARK_HOME,
    coec,
    conf_options,
    finished,
    free_port,
    needs_jars,
)

pytestmark = pytest.mark.system


def taken(shop):
    """The pair table; the output is then removed."""
    table = by_key(shop.parent / f"out/features/pair/as_of={on(12)}", "query", "item")
    shutil.rmtree(shop.parent / "out")
    return table


@pytest.fixture
def local(cli, shop):
    assert cli("run", shop).status == 0
    return taken(shop)


@pytest.fixture
def cluster(serve, shop, tmp_path):
    """Two workers, and the command that submits a job to them."""
    start, port = SPARK_HOME / "bin/spark-class", free_port()
    master = f"spark://127.0.0.1:{port}"

    def listen(port):
        return "--host", "127.0.0.1", "--port", port, "--webui-port", free_port()

    def worker(name):
        size = "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name
        own = free_port()
        return serve(
            own, start, "org.apache.spark.deploy.worker.Worker", *listen(own), *size, master
        )

    serve(port, start, "org.apache.spark.deploy.master.Master", *listen(port))
    settings = conf_options(
        "spark.ui.enabled=false",
        "spark.cores.max=2",
        "spark.scheduler.minRegisteredResourcesRatio=1",
        "spark.sql.shuffle.partitions=2",
        "spark.shuffle.io.retryWait=100ms",
        f"spark.pyspark.driver.python={sys.executable}",
        "spark.pyspark.python=/bin/false",  # executors need no Python
    )

    def command(job, *arguments):
        launcher = SPARK_HOME / "bin/spark-submit", "--master", master, *settings
        return [*launcher, PROJECT / f"jobs/{job}.py", shop, *arguments, "--json"]

    return [worker("a"), worker("b")], command


def test_a_worker_killed_in_mid_job_costs_only_time(cluster, shop, local, tmp_path):
    """It is the only worker, and so holds all that executors hold; the other then takes over."""
    (first, second), command = cluster
    out = shop.parent / "out"
    second.send_signal(signal.SIGSTOP)
    alone = "--conf", "spark.scheduler.minRegisteredResourcesRatio=0.5"
    with ThreadPoolExecutor() as pool:
        try:
            job = pool.submit(
                finished, *command("update_features", "--as-of", on(12), *alone), cwd=tmp_path
            )
            # Once a checkpoint is being written, the sums by all keys have been materialized.
            while not (job.done() or any(out.glob("_state/*/checkpoint-*"))):
                time.sleep(0.01)
            assert not job.done(), job.result()
            executors = psutil.Process(first.pid).children(recursive=True)
            for process in (first, *executors):
                process.kill()
        finally:
            second.send_signal(signal.SIGCONT)
        assert executors
        assert json.loads(job.result())["rows"]["used"] == 480
    assert not debris(out)
    assert_same(taken(shop), local)


def test_spark_submit_on_a_cluster_of_two_workers(cluster, shop, local, tmp_path):
    def submit(job, *arguments):
        return json.loads(finished(*cluster[1](job, *arguments), cwd=tmp_path))

    submit("estimate_curve")
    assert submit("build_features")["rows"]["used"] == 480
    assert all(list((tmp_path / name).glob("app-*/*/stderr")) for name in ("a", "b"))
    assert submit("update_features", "--as-of", on(13))["empty_days"] == [str(on(12))]
    assert_same(taken(shop), local)
    rows = "--rows", shop.parent / f"log/date={on(11)}", "--timestamp", "ts"
    assert submit("build_training_set", *rows, "--to", "set")["match_rate"]["item"] == 1


@pytest.fixture
def connect(serve):
    port = free_port()
    settings = [
        f"spark.connect.grpc.binding.port={port}",
        "spark.connect.grpc.binding.address=127.0.0.1",
        "spark.ui.enabled=false",
        "spark.sql.shuffle.partitions=2",
    ]
    if pyspark.__version__ < "4":
        settings.append(
            f"spark.jars.packages=org.apache.spark:spark-connect_2.12:{pyspark.__version__}"
        )
    server = "--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"
    serve(port, SPARK_HOME / "bin/spark-submit", *conf_options(*settings), *server)
    return f"sc://127.0.0.1:{port}"


@pytest.mark.end_to_end
def test_spark_connect(connect, shop, local, tmp_path):
    coec("run", shop, "--remote", connect, cwd=tmp_path)
    coec("update", shop, "--as-of", on(12), "--remote", connect, cwd=tmp_path)
    assert_same(taken(shop), local)


def test_every_job_under_the_restrictions_of_serverless(connect, cli, shop, tmp_path):
    for day in (9, 12):
        assert cli("update", shop, "--as-of", on(day)).status == 0
    wanted = taken(shop)
    script = ("-m", "tests.system.serverless", connect, shop)
    finished(sys.executable, *script, cwd=PROJECT)
    assert_same(taken(shop), wanted)


@needs_jars
@pytest.mark.end_to_end
@pytest.mark.platform
def test_the_lowest_versions_run_the_demo(tmp_path):
    """On the lowest Python too, which is that of the Spark 3.5 tests."""
    uv, python = (sys.executable, "-m", "uv"), tmp_path / "env/bin/python"
    finished(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    lowest = ("--resolution", "lowest-direct", "--python", python, "-e", PROJECT)
    env = os.environ | {"UV_NATIVE_TLS": "1", "SPARK_LOCAL_IP": "127.0.0.1"}
    finished(*uv, "pip", "install", *lowest, cwd=tmp_path, env=env)
    assert "black slim jeans" in finished(python, "-m", "coec_spark", "demo", cwd=tmp_path, env=env)
    report = ("report", "coec-demo/coec.toml", "--to", "r.html")
    finished(python, "-m", "coec_spark", *report, cwd=tmp_path, env=env)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.platform)])
def test_the_demo_runs_when_installed_elsewhere(tmp_path, source):
    """Only this package is installed anew; its dependencies are the running ones."""
    pip, target = (sys.executable, "-m", "pip"), f"git+{PROJECT.as_uri()}"
    if source == "wheel":
        finished(*pip, "wheel", "--no-deps", PROJECT, cwd=tmp_path)
        target = next(tmp_path.glob("*.whl"))
    finished(*pip, "install", "--no-deps", "--target", tmp_path / "site", target, cwd=tmp_path)
    env = ENV | {"PYTHONPATH": str(tmp_path / "site")}
    where = finished(
        sys.executable, "-c", "import coec_spark as c; print(c.__file__)", cwd=tmp_path, env=env
    )
    assert where.startswith(str(tmp_path))
    template = tmp_path / "site/coec_spark/starter/templates/ga4.toml"
    assert template.read_text() == (PROJECT / "conf/ga4.toml").read_text()
    assert "black slim jeans" in finished(tmp_path / "site/bin/coec", "demo", cwd=tmp_path, env=env)
    finished(
        tmp_path / "site/bin/coec",
        "report",
        "coec-demo/coec.toml",
        "--to",
        "r.html",
        cwd=tmp_path,
        env=env,
    )
