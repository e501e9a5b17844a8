"""Replaces a folder in one step, which only a Linux disk can do."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_WORKING_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD, RENAME_EXCHANGE


@contextmanager
def exclusive(folder: str) -> Iterator[bool]:
    """Says whether it holds the folder's lock, which ends with the process."""
    if sys.platform != "linux":
        yield False
        return
    import fcntl

    handle, locked = os.open(folder, os.O_RDONLY), False
    try:
        with suppress(OSError):  # some network disks have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
            locked = True
        yield locked
    finally:
        os.close(handle)


def swap(one: str, other: str) -> bool:
    """False, with nothing changed, where the disk or the C library cannot."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = (_WORKING_FOLDER, os.fsencode(one), _WORKING_FOLDER, os.fsencode(other))
    return rename is not None and rename(*paths, _EXCHANGE) == 0
