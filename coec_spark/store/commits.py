"""A run stages its work in a folder of its own, then commits by creating one numbered file.

Only one run can create a given number. Whatever follows the commit can be repeated, so the next
run finishes what a crash interrupted.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from uuid import uuid4

from coec_spark.errors import CoecError, ConflictError
from coec_spark.store.snapshots import Snapshots

FORMAT = 2
FOLDER = "_state"


@dataclass(frozen=True)
class Commit:
    run: str = ""  # the folder that it staged in
    state: str | None = None  # the run whose folder holds the state
    snapshots: dict[str, list[str]] = field(default_factory=dict)  # the files of each folder
    settings: str = ""  # a hash of the config
    days: list[str] = field(default_factory=list)  # the folders of the state's open days
    format: int = FORMAT


class Commits:
    def __init__(self, store: Snapshots) -> None:
        self.store = store
        self.number = self._newest()
        self.last = self._read()
        self.run = f"run-{self.number + 1}-{uuid4().hex[:12]}"

    def folder(self, run: str | None = None) -> str:
        return f"{FOLDER}/{run or self.run}"

    def commit(self, commit: Commit) -> None:
        name = f"commit-{self.number + 1}.json"
        try:
            with self.store.files.open(self.store.path(FOLDER, name), "xb") as file:
                file.write(json.dumps(asdict(commit)).encode())
        except FileExistsError:
            raise self.conflict() from None
        if self._newest() > self.number + 1:  # the number had been used, and cleaned up
            self.store.remove(FOLDER, name)
            raise self.conflict()
        self.number, self.last = self.number + 1, commit

    def is_overtaken(self) -> bool:
        return self._read().run not in (self.last.run, self.run)

    def is_committed(self) -> bool:
        return self._read().run == self.run

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"another run published to {self.store.location} first; this one changed nothing"
        )

    def abandon(self) -> None:
        for name in self.store.names(FOLDER):
            if name.startswith(self.run):
                self.store.remove(FOLDER, name)

    def clean_up(self) -> None:
        """Removes older commits, and the folders of runs that can no longer commit."""
        number = int(self.last.run.split("-")[1]) if self.last.run else 0
        for name in self.store.names(FOLDER):
            if not (match := re.match(r"(run|commit)-(\d+)", name)) or int(match[2]) > number:
                continue
            if name == self.last.state:
                self.store.remove(FOLDER, name, "staged")
            elif name not in (f"commit-{number}.json", *self.last.days):
                self.store.remove(FOLDER, name)

    def _numbers(self) -> list[int]:
        found = (re.fullmatch(r"commit-(\d+)\.json", name) for name in self.store.names(FOLDER))
        return sorted(int(match[1]) for match in found if match)

    def _newest(self) -> int:
        return max(self._numbers(), default=0)

    def _read(self) -> Commit:
        """A run killed as it created its commit leaves an empty file, which counts for nothing."""
        for number in reversed(self._numbers()):
            if text := self.store.files.cat_file(self.store.path(FOLDER, f"commit-{number}.json")):
                stored = json.loads(text)
                if stored["format"] > FORMAT:
                    raise CoecError(
                        f"{self.store.location} holds state in format {stored['format']}, and this "
                        f"release reads up to {FORMAT}; upgrade coec-spark"
                    )
                return Commit(**stored)
        return Commit()
