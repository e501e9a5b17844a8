"""Whole processes, killed and raced. COEC_KILLS sets how many moments are tried."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import assert_same, by_key, on, read
from tests.system.conftest import ENV, ROWS

pytestmark = pytest.mark.system
OPEN_DAYS = 7
KILLS = int(os.environ.get("COEC_KILLS", 3))


def start(shop):
    command = [sys.executable, "-m", "coec_spark", "update", shop, "--as-of", str(on(11))]
    return subprocess.Popen(
        command,
        env=ENV,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for(pattern, out, process):
    before = set(out.glob(pattern))
    while process.poll() is None and set(out.glob(pattern)) <= before:
        time.sleep(0.0005)


@pytest.fixture
def last_day(cli, shop):
    """After day 9, and a way to get the table of day 12."""
    assert cli("update", shop, "--as-of", on(9)).status == 0

    def last_day():
        assert cli("update", shop, "--as-of", on(12)).status == 0
        assert len(list((shop.parent / "out/_state").iterdir())) == 2 + OPEN_DAYS
        return by_key(shop.parent / f"out/features/pair/as_of={on(12)}", "query", "item")

    return last_day


def test_sigkill_loses_nothing_and_counts_nothing_twice(shop, last_day):
    out = shop.parent / "out"
    saved = shutil.copytree(out, shop.parent / "saved")
    wanted = last_day()
    for kill in range(KILLS):
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        process = start(shop)
        if kill % 2:  # while Spark writes
            wait_for("_state/run-*", out, process)
            time.sleep(0.4 * kill / KILLS)
        else:  # in the milliseconds after the commit
            wait_for("_state/commit-*", out, process)
            time.sleep(0.0003 * kill)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        complete = {
            path.parent.name: read(path.parent) for path in out.glob("features/item/*/_SUCCESS")
        }
        assert f"as_of={on(9)}" in complete
        for name, rows in complete.items():
            assert sum(row["impressions_all"] for row in rows) == 40 * (int(name[-2:]) - 1)
        assert_same(last_day(), wanted)


def test_of_two_processes_at_once_one_fails_cleanly(shop, last_day):
    racers = [start(shop), start(shop)]
    outcomes = sorted((racer.communicate()[1], racer.returncode) for racer in racers)
    assert sorted(status for _, status in outcomes) == [0, 1]
    assert any("another run published" in message for message, _ in outcomes)
    assert sum(row["impressions_all"] for row in last_day().values()) == sum(
        row["query"] is not None for row in ROWS
    )
