"""Which files and tables a source's paths mean."""

import re
from collections.abc import Iterator
from functools import cache
from posixpath import basename, dirname

from fsspec import AbstractFileSystem
from pyspark.sql import SparkSession

from coec_spark.config.sections import Source
from coec_spark.days import date_before
from coec_spark.errors import ConfigError, DataError
from coec_spark.locations import file_system, for_spark
from coec_spark.read.copies import refuse_copies
from coec_spark.read.files import COLUMNAR, File
from coec_spark.read.tables import SINK, ManagedTable, committed_names
from coec_spark.read.walk import Walk

_HIVE_TRANSACTION = re.compile(r"/(base|(delete_)?delta_\d{7})_\d{7}(_\d{4})?(_v\d+)?/[^/]+$")
_PLAIN_FOLDER = re.compile(r"/[^/=]+/")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".snappy")


def list_log(
    where: str, source: Source, spark: SparkSession, since: int | None
) -> tuple[list[File], list[ManagedTable]]:
    """Folders of days before `since` are not entered, but for a day's margin for time zones."""
    try:
        listing = _Listing(where, source, spark, since)
        found = {_address(part): part for path in source.path for part in listing.parts(path)}
        files = [part for part in found.values() if isinstance(part, File)]
        refuse_copies(where, files, source.file_format)
    except OSError as error:
        raise DataError(f"{where}: cannot list the log: {error}") from None
    if found:
        return files, [part for part in found.values() if isinstance(part, ManagedTable)]
    if since is None:
        raise DataError(f"{where}: the log is empty: {', '.join(source.path)} holds no data")
    files, tables = list_log(where, source, spark, None)
    return files[-1:], tables[-1:]  # to give the columns


class _Listing:
    """Remembers what it learns of folders from one of a source's paths to the next."""

    def __init__(self, where: str, source: Source, spark: SparkSession, since: int | None) -> None:
        day = re.compile(rf"/{re.escape(source.partition_column)}=(\d{{4}}-\d\d-\d\d)(/|$)")
        first = "" if since is None else str(date_before(since))

        def is_old(path: str) -> bool:
            return bool((match := day.search(path)) and match[1] < first)

        def walk_of(system: AbstractFileSystem) -> Walk:
            return Walk(system, is_old)

        self.where, self.spark, self.walk_of = where, spark, cache(walk_of)
        self.committed_names = cache(lambda sink: committed_names(spark, where, sink))

    def parts(self, location: str) -> Iterator[File | ManagedTable]:
        """Every data file and table at or below a file, folder or glob."""
        system, path = file_system(location, self.spark)
        walk = self.walk_of(system)
        if not (roots := walk.matches(path)):
            raise ConfigError(f"{self.where}.path: nothing is at {location}")
        found = walk.files_and_tables(roots)
        tables = {walk.target(entry) for entry in found.values() if entry["type"] == "directory"}
        for name, entry in found.items():
            uri, target = for_spark(location, name), walk.target(entry)
            parent = walk.managed_parent(target)
            if parent and walk.manager(parent) != SINK:
                if parent in tables:
                    continue
                raise ConfigError(
                    f"{self.where}.path: {uri} is part of a table in the format "
                    f"{walk.manager(parent)}, whose files also hold deleted rows. Set path to "
                    f"{for_spark(location, parent)}, and choose rows with where."
                )
            if entry["type"] == "directory":
                yield ManagedTable(str(walk.manager(name)), for_spark(location, target))
                continue
            file = File(system, name, uri, entry["size"], str(sorted(entry.items())))
            is_uncommitted = (
                parent
                and _sink_writes_to(parent, dirname(target))
                and basename(target) not in self.committed_names(for_spark(location, parent))
            )
            if not is_uncommitted and _holds_data(self.where, file):
                yield file


def _address(part: File | ManagedTable) -> str:
    return re.sub("^s3[an]:", "s3:", part.uri)


def _sink_writes_to(sink: str, folder: str) -> bool:
    """A sink makes no subfolders but `name=value` ones."""
    return not _PLAIN_FOLDER.search(f"{folder.removeprefix(sink)}/")


def _holds_data(where: str, file: File) -> bool:
    """Refuses a file that can be neither read nor passed over."""
    name = basename(file.path)
    if name.startswith("_") and file.format and not name.startswith(("_committed", "_started")):
        raise DataError(f"{where}: Spark skips names that start with _; rename {file.uri}")
    if name[:1] in "._":
        return False
    if "/_temporary/" in file.path:
        raise DataError(f"{where}: {file.uri} is from a write that has not finished; leave it out")
    if _HIVE_TRANSACTION.search(file.path):
        raise DataError(
            f"{where}: {file.uri} is part of a transactional Hive table, which only Hive can "
            "read; export the table as Parquet or ORC"
        )
    # Writers leave empty text files and markers, but these formats always have some bytes.
    if not file.size and (file.format in COLUMNAR or name.lower().endswith(_COMPRESSED)):
        raise DataError(f"{where}: {file.uri} has no bytes; write it again, or remove it")
    return file.size > 0
