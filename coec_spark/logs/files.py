"""Which files a source's paths mean, and in what format."""

import re
from dataclasses import dataclass
from glob import has_magic
from pathlib import PurePosixPath
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from pyspark.sql import SparkSession

from coec_spark.days import to_date
from coec_spark.errors import ConfigError, DataError
from coec_spark.locations import file_system, for_spark

FORMATS = {".parquet": "parquet", ".pq": "parquet", ".orc": "orc"}
FORMATS |= dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv")
FORMATS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    system: AbstractFileSystem
    path: str  # for fsspec
    uri: str  # for Spark
    size: int
    listing: str  # all that the store says of it, which a rewrite changes

    @property
    def format(self) -> str | None:
        known = [FORMATS[s] for s in PurePosixPath(self.path.lower()).suffixes if s in FORMATS]
        return known[-1] if known else None

    @property
    def base(self) -> str:
        """The folder above the `name=value` folders that hold this file."""
        return re.sub(r"(/[^/=]+=[^/]*)*/[^/]+$", "", self.uri, count=1)

    @property
    def partition(self) -> dict[str, str | None]:
        folders = re.findall(r"/([^/=]+)=([^/]*)(?=/)", self.uri[len(self.base) :])
        return {name: None if value == _NULL else unquote(value) for name, value in folders}


def literal(path: str) -> str:
    """Spark takes every path that it reads for a glob."""
    return re.sub(r"[\\{}\[\]*?]", r"\\\g<0>", path)


def table_format(location: str, spark: SparkSession | None) -> str | None:
    """A table's folder also holds deleted rows, so it must never be read as plain files."""
    system, path = file_system(location, spark)
    if system.isdir(f"{path}/_delta_log"):
        return "delta"
    if system.isdir(f"{path}/metadata") and system.glob(f"{path}/metadata/*.metadata.json"):
        return "iceberg"
    return None


def list_files(where: str, location: str, spark: SparkSession | None) -> list[File]:
    """Every data file at or below a file, folder or glob."""
    system, path = file_system(location, spark)
    is_glob = has_magic(path) and not system.exists(path)
    roots = system.glob(path) if is_glob else [path] * system.exists(path)
    if not roots:
        raise ConfigError(f"{where}.path: nothing is at {location}")
    found = []
    for root in roots:
        for name, info in sorted(system.find(root, detail=True).items()):
            told = system.info(name) if info.get("islink") and system.exists(name) else info
            file = File(
                system, name, for_spark(location, name), info["size"], str(sorted(told.items()))
            )
            *folders, base = name[len(root.rpartition("/")[0]) + 1 :].split("/")
            if any(part[:1] in "._" and "=" not in part for part in folders[not is_glob :]):
                continue
            if (
                base.startswith("_")
                and file.format
                and not base.startswith(("_committed", "_started"))
            ):
                raise DataError(f"{where}: Spark skips names that start with _; rename {file.uri}")
            if not file.size or base[:1] in "._":
                continue
            if info.get("islink") and system.isdir(name):  # as `latest`, it would repeat rows
                raise DataError(
                    f"{where}: {name} is a link to a folder, and is not followed; set path to a "
                    "glob or a list of the folders to read"
                )
            found.append(file)
    return found


def without_days_before(files: list[File], column: str, day: int | None) -> list[File]:
    """Leaves a day's margin for time zones, and at least one file to give the columns."""
    if day is None:
        return files
    folder, first = re.compile(rf"/{re.escape(column)}=(\d{{4}}-\d\d-\d\d)/"), str(to_date(day - 1))
    kept = [file for file in files if not (match := folder.search(file.uri)) or match[1] >= first]
    return kept or files[-1:]
