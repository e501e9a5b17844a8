"""What each release stored opens whole. A sample is never written again: a new format adds one.

A sample is the output after its commands on `ROWS`. Beside it, `next.json` holds the pairs that
the same release published on day 13 from the log of `next_log`.
"""

import json
import shutil
from pathlib import Path

import pytest

import coec_spark as coec
from coec_spark.store.commits import FORMAT
from tests.helpers import (
    ACTIONS,
    KEYS,
    assert_same,
    at,
    by_key,
    debris,
    on,
    orders_of,
    random_log,
    read,
    rewrite_days,
    slow,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
SAMPLES = Path(__file__).parent / "samples"
ROWS = random_log(0, days=13, pages=10)
SETTINGS = {
    "update": {"late": "2d"},
    "curve": {"method": "debiased", "user": "user", "refit": "4d", "window": "4d"},
    "features": {
        "smoothing": "auto",
        "stats": ["actual", "expected", "coec", "score"],
        "half_lives": ["3d", "all"],
    },
    "events": {"orders": {"path": "orders", "timestamp": "ts", "match": ["request", "item"]}},
    "actions": ACTIONS | {"revenue": ACTIONS["revenue"] | {"source": "orders", "window": "1d"}},
    "keys": KEYS,
    "quality": {"max_per_user": 1000},  # format 2 knew no cap
}


def next_log(folder):
    """The settled days are gone, and an open one has a late row."""
    late = ROWS[0] | {"ts": at(9), "request": "late", "revenue": None}
    rewrite_days(folder / "log", [row for row in (*ROWS, late) if row["ts"] >= at(7)])
    rewrite_days(folder / "orders", [row for row in orders_of(ROWS) if row["ts"] >= at(7)])


@pytest.mark.parametrize("sample", ["2-updates", slow("2-run"), slow(f"{FORMAT}-updates")])
def test_it_carries_on_with_the_numbers_of_its_own_release(spark, tmp_path, sample):
    out = shutil.copytree(SAMPLES / sample / "out", tmp_path / "out")
    next_log(tmp_path)
    job = coec.Job(write_config(tmp_path, **SETTINGS), spark)
    assert job.rank("pair", top=1)[0]["low"] > 0
    job.update(on(13))
    stored = json.loads((SAMPLES / sample / "next.json").read_text())
    wanted = {(row.pop("query"), row.pop("item")): row for row in stored}
    assert_same(by_key(job.features("pair"), "query", "item"), wanted)
    assert not debris(out)


@pytest.mark.on_sail
def test_format_2_outlives_a_command_that_stores_no_state(cli, tmp_path):
    """This sample holds days 0 to 5 of a simpler config."""
    out = shutil.copytree(SAMPLES / "2-simple/out", tmp_path / "out")
    late = ROWS[0] | {"ts": at(5), "click": 0}
    write_days(tmp_path / "log", [row for row in (*ROWS, late) if row["ts"] >= at(4)])
    learnt = {"smoothing": "auto", "stats": ["actual", "score"], "half_lives": ["3d", "all"]}
    same = {name: SETTINGS[name] for name in ("update", "quality")}
    shop = write_config(tmp_path, curve={"user": "user"}, features=learnt, **same)
    assert "was kept" in cli("run", shop, "--as-of", on(7)).out
    assert cli("update", shop, "--as-of", on(8), "--json").json["model"]["as_of"] == str(on(6))
    rows = read(out / f"features/item/as_of={on(8)}")
    assert [sum(row[name] for row in rows) for name in ("impressions_all", "click_actual_all")] == [
        8 * 40 + 1,
        sum(row["click"] for row in ROWS if row["ts"] < at(8)),
    ]


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_damage_in_format_2_is_not_migrated(cli, tmp_path, harm):
    shutil.copytree(SAMPLES / "2-updates/out", tmp_path / "out")
    harm(file := next(tmp_path.glob("out/_state/*/sums/item/*.parquet")))
    next_log(tmp_path)
    refused = cli("update", write_config(tmp_path, **SETTINGS), "--as-of", on(13))
    assert (refused.status, str(file) in refused.err) == (3, True)


def test_state_from_a_newer_release_is_refused(cli, tmp_path):
    (tmp_path / "out/_state").mkdir(parents=True)
    (tmp_path / "out/_state/commit-1.json").write_text(f'{{"format": {FORMAT + 1}}}')
    assert "upgrade coec-spark" in cli("update", write_config(tmp_path)).err
