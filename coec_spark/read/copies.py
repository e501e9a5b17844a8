"""Finds files that would count the same rows twice."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import pairwise

from fsspec.implementations.local import LocalFileSystem

from coec_spark.errors import DataError
from coec_spark.read.files import COLUMNAR, File

_COMPARED_BYTES = 1 << 16
_COPY = "(copy|copie|copia|cópia|kopie|kopia)"
# What browsers, file managers, editors and compressors add to the name of a file or folder.
_COPY_MARK = re.compile(
    rf"( ?\(\d+\)| ?\([^/()]*{_COPY}[^/()]*\)|( - |[ _-]){_COPY}( \d+)?|[._-](bak|backup|old|orig)"
    r"|\.(gz|bz2|xz|zst|lz4|tmp|part|crdownload|_copying_)|~)(?=[./ (]|$)|(?<=/)copy of ",
    re.IGNORECASE,
)


def refuse_copies(where: str, files: list[File], form: str | None) -> None:
    """Equal bytes alone make no copy, as two parts may hold the same rows; nor does a name."""
    local = [file for file in files if isinstance(file.system, LocalFileSystem)]
    for first, second, *_ in _groups(local, _inode):
        raise DataError(f"{where}: {first.uri} and {second.uri} are the same file; leave one out")
    for namesakes in _groups(files, lambda file: _COPY_MARK.sub("", file.uri)):
        samples = sorted((_sample(file, form), file.uri) for file in namesakes)
        for (shorter, uri), (longer, other_uri) in pairwise(samples):
            # A text file may have grown since it was copied; a header alone shows nothing.
            has_grown = shorter.count(b"\n") > 1 and longer.startswith(shorter)
            if shorter and (shorter == longer or has_grown):
                original, copy = sorted((uri, other_uri), key=len)
                raise DataError(
                    f"{where}: {copy} repeats the rows of {original}; remove one of them"
                )


def _groups(files: list[File], key: Callable[[File], Hashable]) -> list[list[File]]:
    """Those of two files or more."""
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return [group for group in groups.values() if len(group) > 1]


def _inode(file: File) -> Hashable:
    status = os.stat(file.path)  # noqa: PTH116 - a Path for each file is slow
    return status.st_dev, status.st_ino or file.path  # some mounts have no inodes


def _sample(file: File, form: str | None) -> bytes:
    """The start of a text file; the end of a columnar one, whose footer describes all of it."""
    if (form or file.format) in COLUMNAR:
        return bytes(file.system.cat_file(file.path, start=max(file.size - _COMPARED_BYTES, 0)))
    with file.open() as stream:
        return stream.read(_COMPARED_BYTES)
