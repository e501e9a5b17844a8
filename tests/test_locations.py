from types import SimpleNamespace

import pytest

import coec_spark as coec
from coec_spark.locations import _s3_options, file_system, for_spark
from coec_spark.uris import absolute
from tests.helpers import write_config


@pytest.mark.parametrize(
    ("location", "path", "uri"),
    [
        ("/a", "/a/b", "file:///a/b"),
        ("file:/a", "/a/b", "file:/a/b"),
        ("hdfs:/a", "/a/b", "hdfs:/a/b"),
        ("hdfs:///a", "/a/b", "hdfs:///a/b"),
        ("s3a://bucket/a", "bucket/a/b", "s3a://bucket/a/b"),
        ("abfss://box@account/a", "box/a/b", "abfss://box@account/a/b"),
    ],
)
def test_a_path_for_spark(location, path, uri):
    assert (absolute(location), for_spark(location, path)) == (location, uri)


def test_a_config_keeps_a_uri_with_one_slash(tmp_path):
    config = coec.Config.load(f"file:{write_config(tmp_path, output={'path': 'dbfs:/x'})}")
    assert (config.impressions.path, config.output.path) == ([f"file:{tmp_path}/log"], "dbfs:/x")
    with pytest.raises(coec.ConfigError, match="only Spark's own client reaches dbfs"):
        file_system(config.output.path, None)


@pytest.mark.parametrize("location", ["/Volumes/a", "dbfs:/Volumes/a"])
def test_a_databricks_volume_is_a_folder_here_and_no_local_file_for_spark(monkeypatch, location):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "client.3.0")
    path = file_system(location, None)[1]
    assert (path, for_spark(location, path)) == ("/Volumes/a", "dbfs:/Volumes/a")


def test_without_sparks_client_a_buckets_own_settings_win():
    s3a = {
        "access.key": "general",
        "bucket.shop.access.key": "own",
        "endpoint": "127.0.0.1:9",
        "connection.ssl.enabled": "false",
        "bucket.shop.encryption.algorithm": "SSE-KMS",
        "bucket.shop.encryption.key": "k",
    }
    spark = SimpleNamespace(conf={f"spark.hadoop.fs.s3a.{name}": v for name, v in s3a.items()})
    assert _s3_options(spark, "shop") == {
        "key": "own",
        "endpoint_url": "http://127.0.0.1:9",
        "s3_additional_kwargs": {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "k"},
    }
