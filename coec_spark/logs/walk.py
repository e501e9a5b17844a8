"""Lists folders and globs. fsspec's own enter every folder, and omit those they may not read."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from glob import has_magic
from itertools import takewhile
from posixpath import basename, dirname
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

Entry = dict[str, Any]  # what fsspec says of a file or folder
_AT_ONCE = 16  # an object store takes a round trip for each folder


@dataclass(frozen=True)
class Walk:
    """Raises OSError where it would otherwise lose or repeat a file."""

    system: AbstractFileSystem
    is_old: Callable[[str], bool]  # such a folder is not entered

    def matches(self, path: str) -> list[str]:
        """The files and folders that a path or glob names, and old folders on the way to them."""
        if self.system.exists(path):
            return [path]
        parts = path.split("/")
        fixed = list(takewhile(lambda part: not has_magic(part), parts))
        found = set(filter(self.system.exists, ["/".join(fixed) or "/"]))
        for part in parts[len(fixed) :]:
            if part == "**":
                found |= {e["name"] for e in self._below(found) if e["type"] == "directory"}
            else:
                inside = (e for e in self._listed(found) if dirname(e["name"]) in found)
                named = {e["name"] for e in inside if _fits(e, part)}
                found = named | set(filter(self.is_old, found))
        return sorted(found)

    def files(self, roots: list[str]) -> dict[str, Entry]:
        recent = (entry for entry in self._below(roots) if not self.is_old(entry["name"]))
        files = {entry["name"]: entry for entry in recent if entry["type"] != "directory"}
        if isinstance(self.system, LocalFileSystem):
            seen: dict[str, str] = {}
            for folder in sorted(set(map(dirname, files))):
                if (first := seen.setdefault(os.path.realpath(folder), folder)) != folder:
                    raise OSError(f"{first} and {folder} are the same folder; leave one out")
        return dict(sorted(files.items()))

    def _below(self, roots: Iterable[str]) -> list[Entry]:
        found, folders = [], set(roots)
        while folders:
            entries = [entry for entry in self._listed(folders) if _fits(entry, "*")]
            for link in (entry["name"] for entry in entries if entry.get("islink")):
                if self.system.isdir(link) and not self.is_old(link):
                    raise OSError(
                        f"{link} is a link to a folder, and is not followed; set path to a glob "
                        "or a list of the folders to read"
                    )
            found += entries
            folders = {e["name"] for e in entries if e["type"] == "directory"} - folders
        return found

    def _listed(self, paths: Iterable[str]) -> list[Entry]:
        """What is in each folder. A file lists as itself."""
        recent = [path for path in paths if not self.is_old(path)]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            listings = list(pool.map(partial(self.system.ls, detail=True), recent))
        return [e | {"name": e["name"].rstrip("/")} for listing in listings for e in listing]


def _fits(entry: Entry, pattern: str) -> bool:
    """A wildcard takes no hidden folder, such as one that a writer is still filling."""
    name = basename(entry["name"])
    is_hidden = entry["type"] != "file" and name[:1] in "._" and "=" not in name
    return fnmatchcase(name, pattern) and not (is_hidden and has_magic(pattern))
