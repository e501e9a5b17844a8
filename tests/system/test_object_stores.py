"""Emulated S3, Azure and GCS behind Spark's own clients, as source and as output."""

import json
import os
import sys
from xml.sax.saxutils import escape

import fsspec
import pyspark
import pytest

from tests.helpers import assert_same, by_key, debris, on
from tests.system.conftest import (
    PROJECT,
    QUICK,
    SPARK_HOME,
    finished,
    free_port,
    maven_jars,
    needs_jars,
)

pytestmark = [pytest.mark.system, pytest.mark.end_to_end]
# The store holds the log and the config. The driver has no keys of its own.
TWO_UPDATES = """
import json, sys
from pathlib import Path
import coec_spark as coec
from coec_spark.engine.session import session
from coec_spark.locations import file_system
from tests.conftest import QUICK, SMALL
folder, root, conf = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
with session("local[1]", None, False, SMALL | QUICK | conf, None) as spark:
    files, _ = file_system(root, spark)
    for file in [folder / "coec.toml", *folder.glob("log/*/*")]:
        files.makedirs(f"/{file.parent.relative_to(folder.parent)}".replace(folder.name, "shop"))
        files.pipe_file(f"/shop/{file.relative_to(folder)}", file.read_bytes())
    job = coec.Job(f"{root}/shop/coec.toml", spark)
    for options in ({"as_of": "2026-03-10"}, {"as_of": "2026-03-13"}):
        job.update(**options)
    job.update("2026-03-13", redo="2026-03-12")
    assert not [name for name in files.find("/shop/out", withdirs=True) if "staged" in name]
    files.get("/shop/out", str(folder / "copy"), recursive=True)
"""
# From Hadoop 3.4 on, the SDK is 650 MB.
LARGE_ON_SPARK_4 = pytest.mark.platform if pyspark.__version__ >= "4" else pytest.mark.system
MAGIC_COMMITTER = {
    "spark.hadoop.fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol"
    ),
    "spark.sql.parquet.output.committer.class": (
        "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter"
    ),
}


@pytest.fixture
def updates_as_on_a_disk(cli, shop, tmp_path):
    """Returns the best item, for a reader to compare with."""

    def check(root, jars, core_site, conf=None):
        properties = "".join(
            f"<property><name>{name}</name><value>{escape(value)}</value></property>"
            for name, value in core_site.items()
        )
        (folder := tmp_path / "hadoop").mkdir()
        (folder / "core-site.xml").write_text(f"<configuration>{properties}</configuration>")
        conf = (conf or {}) | {"spark.driver.extraClassPath": os.pathsep.join(jars)}
        script = ("-c", TWO_UPDATES, tmp_path, root, json.dumps(conf))
        finished(sys.executable, *script, cwd=PROJECT, env=QUICK | {"HADOOP_CONF_DIR": str(folder)})
        for day in (9, 12):
            assert cli("update", shop, "--as-of", on(day)).status == 0
        found, wanted = (
            by_key(tmp_path / out / f"features/pair/as_of={on(12)}", "query", "item")
            for out in ("copy", "out")
        )
        assert_same(found, wanted)
        assert not debris(tmp_path / "copy")
        return cli("rank", shop, "--key", "item", "--json").json[0]["item"]

    return check


def best_item(root, **env):
    """Through the store's fsspec package, as `rank` starts no Spark."""
    command = ("-m", "coec_spark", "rank", f"{root}/shop/coec.toml", "--key", "item", "--json")
    return json.loads(finished(sys.executable, *command, cwd=PROJECT, env=QUICK | env))[0]["item"]


def s3_jars():
    """Those of the Hadoop that this Spark comes with."""
    (hadoop,) = (jar.stem.rpartition("-")[2] for jar in SPARK_HOME.glob("jars/hadoop-client-api-*"))
    jars = maven_jars(f"org.apache.hadoop:hadoop-aws:{hadoop}")
    if hadoop < "3.4":
        return jars, {}
    cloud = f"org.apache.spark:spark-hadoop-cloud_2.13:{pyspark.__version__}"
    return jars + maven_jars(cloud, alone=True), MAGIC_COMMITTER


@LARGE_ON_SPARK_4
def test_s3_with_a_buckets_own_keys_and_encryption(serve, updates_as_on_a_disk):
    port = free_port()
    serve(port, sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    endpoint = f"http://127.0.0.1:{port}"
    s3 = fsspec.filesystem("s3", endpoint_url=endpoint, key="dummy", secret="dummy")
    s3.mkdir("bucket")
    own = {
        "endpoint": f"127.0.0.1:{port}",
        "endpoint.region": "us-east-1",
        "connection.ssl.enabled": "false",
        "path.style.access": "true",
        "access.key": "dummy",
        "secret.key": "dummy",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "encryption.algorithm": "SSE-KMS",
        "encryption.key": "our-key",
    }
    jars, conf = s3_jars()
    if not conf:  # the SDK of Hadoop 3.3 sends a key only over TLS
        del own["encryption.algorithm"], own["encryption.key"]
    core_site = {f"fs.s3a.bucket.bucket.{name}": value for name, value in own.items()}
    best = updates_as_on_a_disk("s3a://bucket", jars, core_site, conf)
    keys = [each["Key"] for each in s3.call_s3("list_objects_v2", Bucket="bucket")["Contents"]]
    assert ("shop/log/date=2026-03-01/" in keys) == bool(conf)  # Hadoop 3.4 keeps its markers
    published = (key for key in keys if "/features/" in key and not key.endswith("/"))
    heads = (s3.call_s3("head_object", Bucket="bucket", Key=key) for key in published)
    assert {head.get("SSEKMSKeyId") for head in heads} == {own.get("encryption.key")}
    dummy = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy")
    assert best_item("s3a://bucket", AWS_ENDPOINT_URL=endpoint, **dummy) == best


@needs_jars
@pytest.mark.platform
def test_azure(serve, updates_as_on_a_disk, tmp_path):
    """Azurite has only the blob API, and Hadoop's driver for that looks for it on port 10000."""
    finished("npm", "install", "--prefix", "azurite", "azurite@3.38.0", cwd=tmp_path)
    azurite = tmp_path / "azurite/node_modules/.bin/azurite-blob"
    serve(10000, azurite, "--blobHost", "127.0.0.1", "--inMemoryPersistence", "--disableTelemetry")
    jars = maven_jars("org.apache.hadoop:hadoop-azure:3.3.4")
    updates_as_on_a_disk(
        "wasb://box@local", jars, {"fs.azure.storage.emulator.account.name": "local"}
    )


@needs_jars
@pytest.mark.platform
def test_gcs(serve, updates_as_on_a_disk, tmp_path):
    port = free_port()
    build = ("go", "install", "github.com/fsouza/fake-gcs-server@v1.52.2")
    finished(*build, cwd=tmp_path, env=os.environ | {"GOBIN": str(tmp_path)})
    (tmp_path / "gcs/bucket").mkdir(parents=True)
    endpoint = f"http://127.0.0.1:{port}"
    address = ("-scheme", "http", "-host", "127.0.0.1", "-port", port, "-external-url", endpoint)
    serve(port, tmp_path / "fake-gcs-server", *address, "-backend", "memory", "-data", "gcs")
    core_site = {
        "fs.gs.storage.root.url": f"{endpoint}/",
        "fs.gs.auth.service.account.enable": "false",
        "fs.gs.auth.null.enable": "true",
        "fs.gs.project.id": "dummy",
    }
    jars = maven_jars("com.google.cloud.bigdataoss:gcs-connector:hadoop3-2.2.26:shaded", alone=True)
    best = updates_as_on_a_disk("gs://bucket", jars, core_site)
    anonymous = {"FSSPEC_GS_TOKEN": "anon", "FSSPEC_GCS_TOKEN": "anon", "NO_GCE_CHECK": "true"}
    anonymous["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
    assert best_item("gs://bucket", STORAGE_EMULATOR_HOST=endpoint, **anonymous) == best
