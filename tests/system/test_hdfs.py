"""A real HDFS and a real YARN, from Hadoop's own test cluster."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JJavaError

from coec_spark.errors import ConflictError
from coec_spark.locations import file_system
from coec_spark.store.commits import Commit, Commits
from coec_spark.store.snapshots import Snapshots
from tests.helpers import assert_same, at, by_key, on, write_config
from tests.system.conftest import (
    LEARNT,
    PROJECT,
    QUICK,
    ROWS,
    SPARK_HOME,
    conf_options,
    finished,
    free_port,
    maven_jars,
    needs_jars,
)

pytestmark = [pytest.mark.system, pytest.mark.end_to_end, needs_jars]
ENVIRONMENTS = ("yarn.appMasterEnv", "executorEnv")
MINI_CLUSTER = "org.apache.hadoop:hadoop-client-minicluster:3.3.4"


@pytest.fixture
def hdfs(serve, tmp_path):
    jars = maven_jars(MINI_CLUSTER)
    java = ("java", "-cp", os.pathsep.join([*jars, f"{SPARK_HOME}/jars/*"]))
    port, ready = free_port(), tmp_path / "ready.json"
    options = ("-format", "-nnport", port, "-writeDetails", ready)
    serve(port, *java, "org.apache.hadoop.test.MiniDFSClusterManager", *options)
    for _ in range(600):
        if ready.exists():
            return f"hdfs://127.0.0.1:{port}"
        time.sleep(0.2)
    pytest.fail("HDFS did not start")


def test_updates_on_hdfs_equal_those_on_a_disk(spark, cli, shop, tmp_path, hdfs):
    files, _ = file_system(hdfs, spark)
    late = f"ts,item,position,click\n{at(11)},001,1,1\n"

    def updated(root, day):
        places = {"impressions": {"path": f"{root}/log"}}
        places["output"] = {"path": f"{root}/out", "keep": "1d"}
        assert cli("update", write_config(tmp_path, **places), "--as-of", on(day), "--json").json
        return by_key(spark.read.parquet(f"{root}/out/features/item/as_of={on(day)}"), "item")

    for file in tmp_path.glob("log/*/*"):
        files.pipe_file(f"/{file.relative_to(tmp_path)}", file.read_bytes())
    for day in (9, 12):
        assert_same(updated(hdfs, day), updated(tmp_path, day))
    (tmp_path / "log/late.csv").write_text(late)
    files.pipe_file("/log/late.csv", late.encode())
    assert_same(again := updated(hdfs, 12), updated(tmp_path, 12))
    assert sum(row["impressions_all"] for row in again.values()) == len(ROWS) + 1
    assert files.ls("/out/features/item", detail=False) == [f"/out/features/item/as_of={on(12)}"]
    assert not [name for name in files.find("/out", withdirs=True) if "staged" in name]

    first, second = (Commits(Snapshots(f"{hdfs}/out", spark)) for _ in range(2))
    first.commit(Commit(run=first.run))
    with pytest.raises(ConflictError):
        second.commit(Commit(run=second.run))


@pytest.fixture
def yarn(hdfs, tmp_path):
    """The environment in which spark-submit finds it. Containers log under `target`."""
    jars = maven_jars(MINI_CLUSTER) + maven_jars("org.bouncycastle:bcpkix-jdk15on:1.60")
    classpath = os.pathsep.join([*jars, f"{SPARK_HOME}/jars/*"])
    options = ["--add-opens=java.base/java.lang=ALL-UNNAMED", "-XX:TieredStopAtLevel=1"]
    options.append(f"-Dtest.build.data={tmp_path}/data")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        gateway = JavaGateway.launch_gateway(
            classpath=classpath, javaopts=options, die_on_exit=True
        )
    hadoop = gateway.jvm.org.apache.hadoop
    settings = hadoop.yarn.conf.YarnConfiguration()
    for name, value in {
        "fs.defaultFS": hdfs,
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    }.items():
        settings.set(name, value)
    cluster = hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
    try:
        cluster.init(settings)
        cluster.start()
        (folder := tmp_path / "hadoop").mkdir()
        for name in ("core-site.xml", "yarn-site.xml"):
            cluster.getConfig().writeXml(gateway.jvm.java.io.FileOutputStream(f"{folder}/{name}"))
        yield QUICK | {"HADOOP_CONF_DIR": str(folder)}
        cluster.stop()
    except Py4JJavaError as error:
        pytest.fail(str(error))  # its text needs the gateway
    finally:
        gateway.shutdown()
        gateway.java_process.kill()


@pytest.mark.platform
def test_updates_on_yarn_in_cluster_mode(spark, cli, shop, tmp_path, hdfs, yarn):
    """The nodes have a bare Python, and get the rest from `make dist`."""
    finished("make", "dist", f"DIST={tmp_path}", f"PYTHON={sys.executable}", cwd=PROJECT)
    settings = conf_options(
        f"spark.pyspark.python={Path(sys.base_prefix, 'bin/python3')}",
        "spark.yarn.appMasterEnv.PYTHONPATH=env",
        "spark.yarn.maxAppAttempts=1",
        f"spark.yarn.jars=local:{SPARK_HOME}/jars/*",
        *(f"spark.{side}.SPARK_LOCAL_IP=127.0.0.1" for side in ENVIRONMENTS),
        *(f"spark.{side}.JAVA_TOOL_OPTIONS={QUICK['JAVA_TOOL_OPTIONS']}" for side in ENVIRONMENTS),
        "spark.executor.instances=1",
        "spark.sql.shuffle.partitions=2",
        "spark.ui.enabled=false",
    )

    def submit(config, day, *files):
        command = [SPARK_HOME / "bin/spark-submit", "--master", "yarn", "--deploy-mode", "cluster"]
        command += ["--archives", "coec-env.tar.gz#env", *files, *settings]
        command += [PROJECT / "jobs/update_features.py", config, "--as-of", str(on(day))]
        bare = {name: value for name, value in yarn.items() if "PYTHON" not in name}
        return subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)

    def printed():
        return "".join(log.read_text() for log in tmp_path.glob("**/container_*/std*"))

    files, _ = file_system(hdfs, spark)
    for file in [shop, *tmp_path.glob("log/*/*")]:
        files.pipe_file(f"/shop/{file.relative_to(tmp_path)}", file.read_bytes())
    for day in (9, 12):
        assert cli("update", shop, "--as-of", on(day)).status == 0
    local = by_key(tmp_path / f"out/features/pair/as_of={on(12)}", "query", "item")

    failed = submit(shop.name, 9, "--files", shop)
    assert failed.returncode and "final status: FAILED" in failed.stderr, failed.stderr[-3000:]
    assert "error: output.path:" in printed() and "the cluster deletes" in printed()
    places = {"impressions": {"path": "hdfs:/shop/log"}, "output": {"path": "hdfs:///shop/out"}}
    shipped = write_config(tmp_path, **LEARNT, **places)
    assert submit(shipped.name, 9, "--files", shipped).returncode == 0, printed()[-3000:]
    assert submit(f"{hdfs}/shop/{shop.name}", 12).returncode == 0, printed()[-3000:]
    table = spark.read.parquet(f"{hdfs}/shop/out/features/pair/as_of={on(12)}")
    assert_same(by_key(table, "query", "item"), local)
