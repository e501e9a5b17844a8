"""A failure at any operation of the store, in an update or a repair, loses nothing."""

import copy
import itertools
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fsspec.implementations.local import LocalFileSystem

import coec_spark as coec
from coec_spark import job as jobs
from coec_spark.store import commits
from coec_spark.store.publisher import Publisher
from coec_spark.store.snapshots import SUCCESS, Snapshots
from tests.helpers import (
    debris,
    files,
    on,
    on_sail,
    random_log,
    snapshots,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=12, pages=10)
DAILY = {"update": {"late": "2d"}, "curve": {"refit": "2d", "window": "3d"}}


class Killed(BaseException):
    """Like SIGKILL, it leaves no chance to clean up."""


def fail_at(step, failure, patch):
    operations = itertools.count()

    def failing(real):
        def operation(*arguments, **options):
            if next(operations) == step:
                raise failure
            return real(*arguments, **options)

        return operation

    for name in ("_open", "mv", "rm", "makedirs"):
        patch.setattr(LocalFileSystem, name, failing(getattr(LocalFileSystem, name)))


def shown(out):
    """The impressions in each complete snapshot, by its day."""
    return {
        as_of.day - 1: sum(row["impressions_all"] for row in table.values())
        for as_of, table in snapshots(out, "item", "item").items()
    }


class ComputedOnce:
    """Only the first update computes. Later ones copy its files, so every step can be tried."""

    def __init__(self, out):
        self.out, self.result, self.written = out, None, {}
        self.update, self.write = jobs.update, Publisher._write

    def patch(self, patch):
        patch.setattr(commits, "uuid4", lambda: SimpleNamespace(hex="same"))
        patch.setattr(jobs, "update", self.replayed_update)
        patch.setattr(Publisher, "_write", lambda *arguments: self.replayed_write(*arguments))

    def replayed_update(self, *arguments, **options):
        storage = arguments[4]
        if not self.result:
            result = self.update(*arguments, **options)
            self.result = replace(result, repaired=list(result.repaired))
        self.copy(storage.store, storage.folder)
        return replace(self.result, summary=copy.deepcopy(self.result.summary))

    def replayed_write(self, publisher, folder, rows):
        if folder not in self.written:
            self.write(publisher, folder, rows)
        self.copy(publisher.store, folder)

    def copy(self, store, folder):
        if folder not in self.written:
            self.written[folder] = {
                n: c for n, c in files(self.out / folder).items() if ".crc" not in n
            }
        for name, content in self.written[folder].items():
            store.write(content, folder, name)


@pytest.mark.slow
@pytest.mark.parametrize("failure", [Killed, on_sail(OSError)])
@pytest.mark.parametrize("repair", [on_sail(False), True])
def test_a_failure_at_any_operation_loses_nothing(spark, tmp_path, monkeypatch, failure, repair):
    write_days(tmp_path / "log", ROWS)
    out, keep = tmp_path / "out", {} if repair else {"output": {"keep": "1d"}}
    job = coec.Job(write_config(tmp_path, **DAILY, **keep), spark)
    job.update(on(6))
    saved = shutil.copytree(out, tmp_path / "saved")
    if repair:  # day 3 has settled, and gains 40 rows
        write_days(tmp_path / "log", ROWS[120:160])
    old, gain = {6: 240}, 40 * repair
    new = {8: 320 + gain} | ({6: 240 + gain} if repair else {})
    once = ComputedOnce(out)

    def publish():
        with monkeypatch.context() as patch:
            once.patch(patch)
            job.update(on(8), redo=on(3) if repair else None)

    publish()
    for step in itertools.count():
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        with monkeypatch.context() as patch, suppress(failure):
            fail_at(step, failure, patch)
            publish()
            break
        assert (complete := shown(out))
        assert all(count in (old.get(day), new.get(day)) for day, count in complete.items())
        with (publisher := Publisher(spark, job.config)).working():
            is_committed = publisher.state().as_of == on(8)
        if not is_committed:
            assert shown(out) == old
            publish()
        assert shown(out) == new
        assert not any(table.damage() for table in Publisher(spark, job.config).state().tables)
        assert not debris(out)
        if step % 50 == 0:
            job.update(on(9))
            assert shown(out)[9] == 360 + gain
    assert step > 50


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps folders")
def test_a_date_that_is_published_again_is_whole_at_every_step(tmp_path, monkeypatch):
    store, old, new = Snapshots(str(tmp_path)), {"a": b"1", "b": b"2"}, {"c": b"3", "d": b"4"}
    old[SUCCESS], new[SUCCESS] = b"old", b"new"
    for step in itertools.count():
        store.remove()
        for name, content in old.items():
            store.write(content, "table", name)
        for name, content in (new | {SUCCESS: b"", ".c.crc": b""}).items():
            store.write(content, "staged/table", name)
        with monkeypatch.context() as patch, suppress(Killed):
            fail_at(step, Killed, patch)
            store.place("staged", "table", ["c", "d"], "new", pytest.fail)
            break
        assert files(tmp_path / "table") in (old, new)
    store.place("staged", "table", ["c", "d"], "new", pytest.fail)
    assert (files(tmp_path / "table"), step > 2) == (new, True)
    store.place("cleaned up", "table", ["a", "b"], "old", pytest.fail)  # as a stalled run would
    assert files(tmp_path / "table") == new
