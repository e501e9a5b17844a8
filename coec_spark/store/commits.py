"""A run stages its work in a folder of its own, then commits by creating one numbered file.

Only one run can take a given number. Whatever follows the commit can be repeated, so the next
run finishes what a crash interrupted.
"""

import errno
import json
import re
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

from coec_spark.errors import CoecError, ConflictError
from coec_spark.store.snapshots import Snapshots

FORMAT = 3
FOLDER, STATE_FILE, STAGED = "_state", "state.json", "staged"


@dataclass(frozen=True, kw_only=True)
class StateReference:
    run: str  # the run whose folder holds STATE_FILE
    checksum: int | None = None  # of that file; format 2 has none
    folders: list[str] = field(default_factory=list)  # of its tables, under the output
    format: int = FORMAT


@dataclass(frozen=True, kw_only=True)
class Commit:
    run: str = ""  # the folder that it staged in
    state: StateReference | None = None
    snapshots: dict[str, list[str]] = field(default_factory=dict)  # the files of each folder
    config_hash: str = ""  # if it published its state's own snapshot
    expire_before: str | None = None  # snapshots of earlier dates are to be deleted
    expire_rejected_before: str | None = None  # likewise, of rejected and unmatched rows
    thin_before: str | None = None  # of earlier hours, one snapshot a day is to stay
    format: int = FORMAT


class Commits:
    def __init__(self, store: Snapshots) -> None:
        self.store = store
        self.number = max(self._taken().values(), default=0)
        self.last, self.damage = self._read()
        self.run = f"run-{self.number + 1}-{uuid4().hex[:12]}"

    def folder(self, run: str | None = None) -> str:
        return f"{FOLDER}/{run or self.run}"

    def commit(self, commit: Commit) -> None:
        """Not every client creates a file exclusively, but every store lists what it holds.

        So a run claims its number first, and goes on only if it then sees no rival. The next run
        passes over the number of a claim that a crash has left.
        """
        claim, fields = self.run.replace("run", "claim"), asdict(commit)
        self.store.write(b"", FOLDER, claim)
        try:
            rivals = [name for name, number in self._taken().items() if number > self.number]
            if rivals != [claim] or self.is_overtaken():
                raise self.conflict()
            path = self.store.path(FOLDER, f"commit-{self.number + 1}.json")
            with self.store.files.open(path, "xb") as file:
                file.write(json.dumps(fields | {"checksum": _checksum(fields)}).encode())
        except FileExistsError:
            raise self.conflict() from None
        finally:
            self.store.remove(FOLDER, claim)
        self.number, self.last, self.damage = self.number + 1, commit, None

    def is_overtaken(self) -> bool:
        return self._read()[0].run not in (self.last.run, self.run)

    def is_committed(self) -> bool:
        return self._read()[0].run == self.run

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"another run published to {self.store.location} first, or was about to; this one "
            "changed nothing"
        )

    def abandon(self) -> None:
        self._discard(self.folder())

    def clean_up(self) -> None:
        """Removes older commits, and all that finished runs hold but the state does not use."""
        number = int(self.last.run.split("-")[1]) if self.last.run else 0
        used = {f"{FOLDER}/commit-{number}.json"}
        if state := self.last.state:
            used |= {f"{self.folder(state.run)}/{STATE_FILE}", *state.folders}
        for name in self.store.names(FOLDER):
            if (match := re.match(r"(run|claim|commit)-(\d+)", name)) and int(match[2]) <= number:
                self._remove_unused(f"{FOLDER}/{name}", used)

    def _remove_unused(self, path: str, used: set[str]) -> None:
        if any(other.startswith(f"{path}/") for other in used):
            for name in self.store.names(path):
                self._remove_unused(f"{path}/{name}", used)
        elif path not in used:
            self._discard(path)

    def _discard(self, path: str) -> None:
        """Removes a path, unless a rival run is still writing in it. A later clean-up then does."""
        try:
            self.store.remove(path)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise

    def _numbers(self) -> list[int]:
        found = (re.fullmatch(r"commit-(\d+)\.json", name) for name in self.store.names(FOLDER))
        return sorted(int(match[1]) for match in found if match)

    def _taken(self) -> dict[str, int]:
        """The commits and claims, with their numbers."""
        found = (re.match(r"(?:claim|commit)-(\d+).*", name) for name in self.store.names(FOLDER))
        return {match[0]: int(match[1]) for match in found if match}

    def _read(self) -> tuple[Commit, str | None]:
        """The last commit, or else what is wrong with it.

        A run killed as it created its commit leaves an empty file, which counts for nothing.
        """
        for number in reversed(self._numbers()):
            name = f"{FOLDER}/commit-{number}.json"
            if text := self.store.files.cat_file(self.store.path(name)):
                try:
                    return self._parsed(json.loads(text)), None
                except (ValueError, KeyError, TypeError):
                    return Commit(), f"{self.store.location}/{name} is damaged"
        return Commit(), None

    def _parsed(self, stored: dict[str, Any]) -> Commit:
        if stored["format"] > FORMAT:
            raise CoecError(
                f"{self.store.location} holds state in format {stored['format']}, and this "
                f"release reads up to {FORMAT}; upgrade coec-spark"
            )
        if stored["format"] == 2:
            return self._from_format_2(stored)
        if stored.pop("checksum") != _checksum(stored):  # or cleaning up could remove used folders
            raise ValueError("checksum")
        state = stored.pop("state")
        return Commit(**stored, state=StateReference(**state) if state else None)

    def _from_format_2(self, stored: dict[str, Any]) -> Commit:
        state = None
        if run := stored["state"]:
            names = [*stored["days"], *(f"{run}/{name}" for name in ("sums", "users", "audit"))]
            state = StateReference(run=run, folders=list(map(self.folder, names)), format=2)
        return Commit(run=stored["run"], state=state, snapshots=stored["snapshots"])


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())
