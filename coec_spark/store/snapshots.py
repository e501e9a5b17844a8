"""The published folders, `<table>/as_of=DATE/`. One is complete only while it holds _SUCCESS."""

import json
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from datetime import date
from posixpath import basename
from typing import TYPE_CHECKING, Any

from fsspec.implementations.local import LocalFileSystem

from coec_spark.days import is_future, parse_date
from coec_spark.errors import ConfigError
from coec_spark.locations import file_system, for_spark
from coec_spark.store.swap import exclusive, swap

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SUCCESS = "_SUCCESS"
CURVE, DEFAULTS, REJECTED, UNMATCHED, SUMMARY = (
    "curve",
    "defaults",
    "rejected",
    "unmatched",
    "summary",
)
MODEL_FILE, SUMMARY_FILE, EVALUATION_FILE = "_model.json", "summary.json", "evaluation.json"


def features(key: str) -> str:
    return f"features/{key}"


def fallback(name: str) -> str:
    return f"fallback/{name}"


def snapshot(table: str, as_of: date) -> str:
    return f"{table}/as_of={as_of}"


def table_and_date(folder: str) -> tuple[str, date]:
    table, as_of = folder.split("/as_of=")
    return table, parse_date(as_of)


class Snapshots:
    """Paths are relative to the output's root."""

    def __init__(self, location: str, spark: "SparkSession | None" = None) -> None:
        self.location = location.rstrip("/")
        self.files, self.root = file_system(self.location, spark)

    def path(self, *parts: str) -> str:
        return "/".join([self.root, *parts])

    def uri(self, *parts: str) -> str:
        return "/".join([for_spark(self.location, self.root), *parts])

    def names(self, *parts: str) -> list[str]:
        return sorted(self.sizes(*parts))

    def sizes(self, *parts: str) -> dict[str, int]:
        """Of what a folder holds, by name. An object store may also list the folder itself."""
        try:
            listed = self.files.ls(self.path(*parts), detail=True)
        except FileNotFoundError:
            return {}
        paths = {entry["name"].rstrip("/"): entry["size"] for entry in listed}
        return {basename(path): size for path, size in paths.items() if path != self.path(*parts)}

    def exists(self, *parts: str) -> bool:
        return bool(self.files.exists(self.path(*parts)))

    def read_json(self, *parts: str) -> Any:
        return json.loads(self.files.cat_file(self.path(*parts)))

    def write(self, content: bytes, *parts: str) -> None:
        self.files.makedirs(self.path(*parts).rpartition("/")[0], exist_ok=True)
        self.files.pipe_file(self.path(*parts), content)

    def remove(self, *parts: str) -> None:
        with suppress(FileNotFoundError):
            self.files.rm(self.path(*parts), recursive=True)

    def dates(self, table: str) -> list[date]:
        """Of every snapshot, complete or not."""
        found = (
            re.fullmatch(r"as_of=(\d{4}-\d\d-\d\d(T\d\d)?)", name) for name in self.names(table)
        )
        return [parse_date(match[1]) for match in found if match]

    def tables_with_keys(self) -> list[str]:
        return [*map(features, self.names("features")), *map(fallback, self.names("fallback"))]

    def is_complete(self, table: str, as_of: date) -> bool:
        return self.exists(snapshot(table, as_of), SUCCESS)

    def newest(self, table: str, until: date | None = None) -> date:
        """Never one that is dated in the future."""
        for as_of in reversed(self.dates(table)):
            if (
                str(as_of) <= str(until or as_of)
                and not is_future(as_of)
                and self.is_complete(table, as_of)
            ):
                return as_of
        when = f" on or before {until}" if until else ""
        first = "curve" if table == CURVE else "run"
        raise ConfigError(
            f"{self.location} has no complete {table}{when}; run `coec {first}` first"
        )

    def place(
        self, staged: str, folder: str, names: list[str], run: str, withdraw: Callable[[], None]
    ) -> None:
        """Puts staged files in place. It can be repeated from any point, also by two runs.

        `withdraw` is called first if a complete snapshot must be taken apart.
        """
        on_disk = isinstance(self.files, LocalFileSystem)
        with exclusive(self.root) if on_disk else nullcontext(False) as locked:
            if (owner := self._owner(folder)) == run:
                return
            if owner is not None and not set(names) <= set(self.names(staged, folder)):
                return  # another run has finished this one, and then replaced it
            if locked and owner is not None:  # the snapshot that it replaces stays whole meanwhile
                self._prune(f"{staged}/{folder}", names)
                self.write(run.encode(), staged, folder, SUCCESS)
                if swap(self.path(staged, folder), self.path(folder)):
                    return
            if owner is not None:
                withdraw()
            self._move_in(staged, folder, names, run)

    def _owner(self, folder: str) -> str | None:
        """The run that completed a snapshot."""
        try:
            return str(self.files.cat_file(self.path(folder, SUCCESS)).decode())
        except FileNotFoundError:
            return None

    def _prune(self, folder: str, names: list[str]) -> None:
        for name in set(self.names(folder)) - {*names, SUCCESS}:
            self.remove(folder, name)

    def _move_in(self, staged: str, folder: str, names: list[str], run: str) -> None:
        self.remove(folder, SUCCESS)
        self.files.makedirs(self.path(folder), exist_ok=True)
        self._prune(folder, names)
        for name in names:
            try:
                self.files.mv(self.path(staged, folder, name), self.path(folder, name))
            except FileNotFoundError:
                if not self.exists(folder, name):
                    raise
        self.write(run.encode(), folder, SUCCESS)

    def drop(self, folder: str) -> None:
        self.remove(folder, SUCCESS)
        self.remove(folder)
