"""Folders that a table format or a streaming sink manages.

They also hold deleted, replaced and uncommitted rows, so only their own readers may read them.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from posixpath import basename
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from pyspark.sql import DataFrame, SparkSession

from coec_spark.config.sections import Source
from coec_spark.engine.abilities import abilities, unsupported
from coec_spark.errors import ConfigError
from coec_spark.sql import escape_glob

SINK = "streaming sink"
# Each format's folder of metadata, and the name of a file in it if the folder's is a common word.
_METADATA = {
    "delta": ("_delta_log", None),
    "hudi": (".hoodie", None),
    "iceberg": ("metadata", r".*\.metadata\.json(\.gz)?"),
    "paimon": ("schema", r"schema-\d+"),
    SINK: ("_spark_metadata", None),
}


@dataclass(frozen=True)
class ManagedTable:
    format: str
    uri: str


def manager_of(
    system: AbstractFileSystem, folder: str, names: Collection[str] | None = None
) -> str | None:
    """The format that manages a folder. Knowing the `names` in it saves requests to the store."""
    for manager, (name, pattern) in _METADATA.items():
        metadata = f"{folder}/{name}"
        if (names is not None and name not in names) or not system.isdir(metadata):
            continue
        if not pattern or any(
            re.fullmatch(pattern, basename(path)) for path in system.ls(metadata, detail=False)
        ):
            return manager
    return None


def read_table(spark: SparkSession, where: str, table: ManagedTable, source: Source) -> DataFrame:
    try:
        frame = spark.read.format(table.format).options(**source.options).load(table.uri)
        frame.schema  # noqa: B018 - Connect opens the table only now
    except Exception as error:  # from Py4J, Connect or Sail, which share no class
        cause = str(getattr(error, "java_exception", error)).strip().splitlines()[0]
        raise ConfigError(
            f"{where}: {table.uri} is a table in the format {table.format}, and cannot be opened. "
            f"Run on Spark with that format's package, or set table to its name. {cause}"
        ) from None
    return frame


def committed_names(spark: SparkSession, where: str, sink: str) -> set[str]:
    """The files of a sink's finished batches. Their names are unique, and outlast a move."""
    if not abilities(spark).streaming_sinks:
        raise unsupported(where, f"tell which files the streaming sink {sink} has committed")
    if escape_glob(sink) != sink:
        raise ConfigError(
            f"{where}: Spark takes {sink} for a glob, and would ignore its _spark_metadata; "
            "rename the folder"
        )
    # The list is the same in every format, and for text Spark opens no file.
    return {unquote(basename(uri)) for uri in spark.read.text(sink).inputFiles()}
