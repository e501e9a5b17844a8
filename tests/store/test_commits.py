"""A store whose client cannot create a file exclusively still takes one commit for a number."""

import os

import pytest
from fsspec.implementations.local import LocalFileSystem

from coec_spark.errors import ConflictError
from coec_spark.store.commits import FOLDER, Commit, Commits
from coec_spark.store.snapshots import Snapshots


def commit(commits):
    commits.commit(Commit(run=commits.run))


def test_a_rival_that_comes_between_the_claim_and_the_commit_loses(tmp_path, monkeypatch):
    first, second = (Commits(Snapshots(str(tmp_path))) for _ in range(2))
    real = LocalFileSystem._open

    def overwriting(files, path, mode, **options):
        if mode == "xb":
            with pytest.raises(ConflictError):
                commit(second)
        return real(files, path, mode.replace("x", "w"), **options)

    monkeypatch.setattr(LocalFileSystem, "_open", overwriting)
    commit(first)
    with pytest.raises(ConflictError):
        commit(second)
    assert Commits(first.store).last.run == first.run
    assert first.store.names(FOLDER) == ["commit-1.json"]


def test_a_loser_that_still_writes_does_not_fail_the_winner(tmp_path, monkeypatch):
    winner, loser = (Commits(Snapshots(str(tmp_path))) for _ in range(2))
    loser.store.write(b"", loser.folder(), "part-0")
    commit(winner)
    real = os.rmdir

    def after_another_part(*arguments, **options):
        loser.store.write(b"", loser.folder(), "part-1")
        real(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rmdir", after_another_part)
        winner.clean_up()
    assert winner.store.names(loser.folder()) == ["part-1"]
    loser.abandon()
    assert winner.store.names(FOLDER) == ["commit-1.json"]


def test_a_claim_that_a_crash_has_left_blocks_nothing(tmp_path):
    (store := Snapshots(str(tmp_path))).write(b"", FOLDER, "claim-1-killed")
    commit(commits := Commits(store))
    commits.clean_up()
    assert store.names(FOLDER) == ["commit-2.json"]
