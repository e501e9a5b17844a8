"""The state's tables as Parquet. Each lists its files, so that damage to them is noticed."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from fsspec.implementations.local import LocalFileSystem
from pyspark.sql import DataFrame, SparkSession

from coec_spark import columns as c
from coec_spark.days import FIRST_HOUR, is_hour, to_date
from coec_spark.engine.abilities import abilities
from coec_spark.frames import no_rows, parallel_map
from coec_spark.pipeline.storage import Table
from coec_spark.sql import escape_glob
from coec_spark.store.snapshots import Snapshots

# A tile repeats each key value many times. An engine ignores the options that it does not know.
_COMPACT = {
    "compression": "zstd",
    "parquet.enable.dictionary": "true",
    "parquet.dictionary.page.size": str(8 << 20),
    "dictionary_enabled": "true",
}


@dataclass(frozen=True)
class FileTable(Table):
    storage: "FileStorage"
    folder: str  # under the output
    sizes: dict[str, int]  # by file name
    checksums: dict[str, int]  # CRC-32, if it was written on one machine's disk

    def read(self, *others: Self) -> DataFrame:
        spark, store = self.storage.spark, self.storage.store
        files = [store.uri(each.folder, name) for each in (self, *others) for name in each.sizes]
        if not files:
            return no_rows(spark, self.types)
        schema = ", ".join(f"{name} {kind}" for name, kind in self.types.items())
        return spark.read.schema(schema).parquet(*map(escape_glob, files))

    def damage(self) -> str | None:
        found = self.storage.sizes(self.folder)
        for name, size in self.sizes.items():
            path = f"{self.storage.store.location}/{self.folder}/{name}"
            if name not in found:
                return f"{path} is missing"
            if found[name] != size:
                return f"{path} is damaged: it has {found[name]:,} bytes, and had {size:,}"
            is_checked = self.storage.has_checksums and name in self.checksums
            if is_checked and self.storage.checksum(self.folder, name) != self.checksums[name]:
                return f"{path} is damaged: its checksum has changed"
        return None


class FileStorage:
    """Saves tables in a run's folder."""

    def __init__(self, spark: SparkSession, store: Snapshots, folder: str) -> None:
        self.spark, self.store, self.folder = spark, store, folder
        # A cluster's driver must not read the whole state. There Hadoop checks what tasks read.
        on_disk = isinstance(store.files, LocalFileSystem)
        self.has_checksums = on_disk and abilities(spark).survives_executors

    def save(self, name: str, rows: DataFrame, compact: bool = False) -> FileTable:
        rows.write.options(**(_COMPACT if compact else {})).parquet(
            self.store.uri(self.folder, name)
        )
        return self.table_at(f"{self.folder}/{name}", dict(rows.dtypes))

    def save_tiles(self, facts: DataFrame, days: Collection[int]) -> dict[int, Table]:
        dated = facts.selectExpr("*", f"{_as_date(any(map(is_hour, days)))} as date")
        folders = [f"{self.folder}/tiles/date={to_date(day)}" for day in days]
        for folder in folders:  # a first update starts again if it finds a broken day
            self.store.remove(folder)
        writer = dated.write.mode("append").partitionBy("date").options(**_COMPACT)
        writer.parquet(self.store.uri(self.folder, "tiles"))
        types = dict(facts.dtypes)
        tables = parallel_map(lambda folder: self.table_at(folder, types), folders)
        return dict(zip(days, tables, strict=True))

    def table_at(self, folder: str, types: dict[str, str]) -> FileTable:
        """With the files that the folder holds now."""
        sizes = self.sizes(folder)
        checksums = {name: self.checksum(folder, name) for name in sizes if self.has_checksums}
        return FileTable(types, self, folder, sizes, checksums)

    def table_from_json(self, stored: dict[str, Any]) -> FileTable:
        return FileTable(storage=self, **stored)

    def sizes(self, folder: str) -> dict[str, int]:
        listed = self.store.sizes(folder)
        return {name: size for name, size in listed.items() if name.endswith(".parquet")}

    def checksum(self, folder: str, name: str) -> int:
        checksum = 0
        with self.store.files.open(self.store.path(folder, name)) as file:
            while block := file.read(1 << 22):
                checksum = zlib.crc32(block, checksum)
        return checksum


def _as_date(is_hourly: bool) -> str:
    """SQL for `to_date` of a fact's day."""
    if not is_hourly:
        return f"date_add(date '1970-01-01', {c.DAY})"
    date = f"date_add(date '1970-01-01', cast(({c.DAY} - {FIRST_HOUR}) div 24 as int))"
    return f"concat(cast({date} as string), 'T', lpad(cast({c.DAY} % 24 as string), 2, '0'))"


def table_to_json(table: Table) -> dict[str, Any]:
    assert isinstance(table, FileTable)
    return {name: value for name, value in vars(table).items() if name != "storage"}
