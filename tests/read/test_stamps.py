"""An update reads only the folders that are new or have changed."""

import os
import random
import shutil

import pytest

import coec_spark as coec
from coec_spark import columns as c
from coec_spark.facts.ledger import Ledger
from coec_spark.read.stamps import stamps_of
from tests import oracle
from tests.helpers import (
    ACTIONS,
    KEYS,
    assert_same,
    at,
    by_key,
    on,
    random_log,
    read,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=9, pages=10)
SEED = 5
DAILY = {"update": {"late": "3d"}, "curve": {"refit": "never"}}
ROW = ROWS[0] | {"revenue": 1.5}


@pytest.mark.slow
def test_updates_follow_the_folders_that_change(cli, tmp_path, monkeypatch):
    log, shop, opened = tmp_path / "log", write_config(tmp_path, **DAILY), []

    def spy(facts, config, fingerprints_from=None, ledger_of=Ledger.of):
        ledger = ledger_of(facts, config, fingerprints_from)
        if fingerprints_from is not None:
            opened.append({int(date[-2:]) - 1 for date in ledger.entries.get(c.PARTITION, [])})
        return ledger

    def update(day):
        summary = cli("update", shop, "--as-of", on(day), "--json").json
        table = by_key(tmp_path / f"out/features/item/as_of={on(day)}", "item")
        shown = {item: row["impressions_all"] for (item,), row in table.items()}
        return summary, [int(date[-2:]) - 1 for date in summary["counted_days"]], shown

    monkeypatch.setattr(Ledger, "of", spy)
    write_days(log, [*ROWS, ROW | {"ts": at(5), "click": 7}])
    update(5)
    update(6)
    summary, counted, _ = update(7)
    assert (counted, summary["rows"]["used"]) == ([6], 4 * 40)
    assert opened[-1] == set()
    assert len(read(tmp_path / f"out/rejected/as_of={on(7)}")) == 1

    # A row of an open day in an old folder, a row too late, and a file rewritten at its size.
    write_days(tmp_path / "misfiled", [ROW | {"ts": at(6), "item": "new"}])
    next(tmp_path.glob("misfiled/*/*")).rename(log / f"date={on(1)}/late.parquet")
    write_days(log, [ROW | {"ts": at(2), "click": 0}])
    shutil.rmtree(log / f"date={on(4)}")
    renamed = [r | {"item": r["item"].replace("008", "009")} for r in ROWS if at(4) <= r["ts"]]
    write_days(log, renamed[:40])
    summary, counted, shown = update(8)
    assert opened[-1] == {1, 2, 4}
    assert (counted, summary["late"]) == ([4, 6, 7], {str(on(2)): {"impressions": 1}})
    assert sum(shown.values()) == 8 * 40 + 1
    assert (shown["new"], shown["009"]) == (1, sum(r["item"] == "009" for r in renamed[:40]))

    write_config(tmp_path, **DAILY, quality={"skip_days": [on(7)]})
    assert sum(update(9)[2].values()) == 8 * 40 + 1


@pytest.mark.slow
@pytest.mark.on_sail
def test_thirty_updates_of_a_log_that_is_rewritten_at_random_match_the_oracle(cli, tmp_path):
    """Open days gain, lose and change rows, and old ones go; with gaps, repeats and refits."""
    rng, log = random.Random(SEED), tmp_path / "log"
    rows = [row | {"revenue": row["revenue"] or 0.0} for row in random_log(SEED, 42, pages=8)]
    lives, curves = ["3d", "all"], {}
    settings = DAILY | {
        "curve": {"refit": "5d", "window": "12d"},
        "features": {"half_lives": lives},
        "quality": {"max_lost": 1},
    }
    shop = write_config(tmp_path, **settings, actions=ACTIONS, keys=KEYS)
    write_days(log, rows)

    def expect(row, action, _):
        fitted = max([5, *(due for due in curves if at(due) <= row["ts"])])
        return curves[fitted][action, row["position"]]

    for day in sorted([*range(5, 14), 7, *range(21, 32), 25, *range(35, 43)]):
        assert cli("update", shop, "--as-of", on(day), "--json").json
        for due in range(5, day + 1, 5):
            window = [row for row in rows if at(due - 12) <= row["ts"] < at(due)]
            curves.setdefault(due, oracle.empirical_curve(window, list(ACTIONS), []))
        counted = [row for row in rows if row["ts"] < at(day)]
        for key, columns in ((key, KEYS[key]["columns"]) for key in KEYS):
            wanted = oracle.features(counted, columns, list(ACTIONS), lives, 1, on(day), expect)
            assert_same(by_key(tmp_path / f"out/features/{key}/as_of={on(day)}", *columns), wanted)
        shutil.rmtree(log / f"date={on(day - 12)}", ignore_errors=True)
        for changed in map(on, rng.sample(range(day - 3, day), rng.randrange(3))):
            row = rng.choice([row for row in rows if row["ts"].date() == changed])
            rows.remove(row)
            rows += rng.choice([[], [row, row], [row | {"item": f"new {day}"}]])
            shutil.rmtree(log / f"date={changed}")
            write_days(log, [row for row in rows if row["ts"].date() == changed])


@pytest.mark.parametrize("date", [None, "other", on(0), str(on(0))])
@pytest.mark.slow
def test_a_column_named_as_the_folders_loses_and_repeats_no_row(cli, tmp_path, date):
    write_days(tmp_path / "log", [r | {"date": date or r["query"]} for r in ROWS])
    shop = write_config(tmp_path, **DAILY)
    for late, day in enumerate((6, 7, 8)):
        summary = cli("update", shop, "--as-of", on(day), "--json").json
        assert summary["rows"]["read"] == len(ROWS) + late
        write_days(tmp_path / "log", [ROW | {"ts": at(day - 1), "date": date or "x"}])
    rows = read(tmp_path / f"out/features/item/as_of={on(8)}")
    assert sum(row["impressions_all"] for row in rows) == 8 * 40 + 2


def test_a_linked_file_is_stamped_by_its_target(spark, tmp_path):
    (target := tmp_path / "target").write_text("one")
    (folder := tmp_path / f"log/date={on(0)}").mkdir(parents=True)
    (folder / "part.parquet").symlink_to(target)
    config = coec.Config.load(write_config(tmp_path))
    before = stamps_of(spark, config, 2)
    os.utime(target, (0, 0))
    assert before and stamps_of(spark, config, 2) != before


@pytest.mark.parametrize(
    "change",
    [
        {"impressions": {"id": ["request", "item"]}},
        {"impressions": {"where": "user not in (select id from bots)"}},
        {"impressions": {"columns": {"fresh": "ts > current_date()"}}},
        {"impressions": {"columns": {"Date": "'2026-03-01'"}}},
        {"impressions": {"partition": "device"}},
        {"impressions": {"options": {"recursiveFileLookup": True}}},
        {"impressions": {"format": "delta"}},
        {"lookups": {"items": {"path": "log", "match": ["item"]}}},
    ],
)
def test_files_that_do_not_fix_the_facts_have_no_stamps(spark, tmp_path, change):
    write_days(tmp_path / "log", ROWS)
    assert len(stamps_of(spark, coec.Config.load(write_config(tmp_path)), 2)) == 9
    assert stamps_of(spark, coec.Config.load(write_config(tmp_path, **change)), 2) == {}
