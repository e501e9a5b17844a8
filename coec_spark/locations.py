"""Spark reads and writes the data. The driver sees the same paths, to list, move and commit."""

import os
import re
from typing import TYPE_CHECKING, Any

import fsspec
from fsspec import AbstractFileSystem

from coec_spark.errors import ConfigError
from coec_spark.uris import scheme, split

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NEVER_HADOOP = ("", "file", "http", "https")
_ONLY_HADOOP = ("hdfs", "dbfs", "viewfs")
_VOLUME = re.compile(r"(?:dbfs:/*)?/(Volumes/.*)")


def file_system(location: str, spark: "SparkSession | None") -> tuple[AbstractFileSystem, str]:
    """Spark's own client where the session has one, and else fsspec's; and the path within it."""
    location = _mounted(location) or location
    kind = scheme(location)
    if spark and kind not in _NEVER_HADOOP and (own := _sparks_client(location, spark)):
        return own, own._strip_protocol(location)
    if kind in _ONLY_HADOOP and (spark or kind != "hdfs"):
        raise ConfigError(
            f"{location}: only Spark's own client reaches {kind}, and this command has none. Use "
            "spark-submit or coec.Job in a classic session; on Databricks, a path in /Volumes."
        )
    options: dict[str, Any] = {} if kind in _NEVER_HADOOP else {"use_listings_cache": False}
    if spark and kind in ("s3", "s3a"):
        options |= _s3_options(spark, split(location)[0].partition("//")[2])
    try:
        files, path = fsspec.url_to_fs(location, **options)
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{location}: {error}") from None
    return files, path


def for_spark(location: str, path: str) -> str:
    """One of the client's paths under a location, as a URI. Spark's default may not be local."""
    if _mounted(location):
        return f"dbfs:{path}"
    root = split(location)[0] or "file://"
    # fsspec's paths in an object store start with the bucket, and on Azure lack the account.
    return f"{root}{path}" if path.startswith("/") else f"{root}/{path.partition('/')[2]}"


def _mounted(location: str) -> str | None:
    """Databricks mounts a volume on the driver, but its Spark refuses `file:` paths."""
    volume = "DATABRICKS_RUNTIME_VERSION" in os.environ and _VOLUME.fullmatch(location)
    return f"/{volume[1]}" if volume else None


def _sparks_client(location: str, spark: "SparkSession") -> AbstractFileSystem | None:
    from coec_spark.engine.abilities import abilities

    if not abilities(spark).spark_context:
        return None
    from coec_spark.engine.hadoop import HadoopFiles, has_client

    return HadoopFiles(location, spark) if has_client(spark, scheme(location)) else None


def _s3_options(spark: "SparkSession", bucket: str) -> dict[str, Any]:
    """For s3fs, from those S3A settings that a Connect session shows. A bucket's own win."""
    from coec_spark.engine.settings import value_of

    def setting(name: str) -> str | None:
        scopes = (f"spark.hadoop.fs.s3a.{scope}{name}" for scope in (f"bucket.{bucket}.", ""))
        return next(filter(None, (value_of(spark, each) for each in scopes)), None)

    names = {"key": "access.key", "secret": "secret.key", "token": "session.token"}
    options: dict[str, Any] = {option: setting(name) for option, name in names.items()}
    if host := setting("endpoint"):
        protocol = "http" if setting("connection.ssl.enabled") == "false" else "https"
        options["endpoint_url"] = host if "://" in host else f"{protocol}://{host}"
    if region := setting("endpoint.region"):
        options["client_kwargs"] = {"region_name": region}
    if setting("encryption.algorithm") == "SSE-KMS":  # or a moved file gets the bucket's default
        key = {"SSEKMSKeyId": kms} if (kms := setting("encryption.key")) else {}
        options["s3_additional_kwargs"] = {"ServerSideEncryption": "aws:kms", **key}
    return {option: value for option, value in options.items() if value}
