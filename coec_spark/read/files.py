"""A file of a log."""

import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from coec_spark.errors import DataError

FORMATS = {".parquet": "parquet", ".pq": "parquet", ".orc": "orc"}
FORMATS |= dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv")
FORMATS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "json")
COLUMNAR = ("parquet", "orc")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    system: AbstractFileSystem
    path: str  # for fsspec
    uri: str  # for Spark
    size: int
    listing: str  # its size, time and whatever else the store lists: a rewrite changes this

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

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Its bytes, decompressed."""
        try:
            with self.system.open(self.path, compression="infer") as stream:
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            # A decompressor's message may quote the file.
            cause = getattr(error, "strerror", None) or "it is cut short, or damaged"
            raise DataError(f"{self.uri}: cannot be read: {cause}") from None
