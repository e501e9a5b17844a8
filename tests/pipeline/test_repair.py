"""After a repair, all is as in a twin shop whose log was right from the start."""

import shutil

import pytest

import coec_spark as coec
from tests.helpers import (
    ACTIONS,
    ALL_STATS,
    KEYS,
    assert_same,
    assert_same_snapshots,
    at,
    files,
    on,
    orders_of,
    random_log,
    read,
    rewrite_days,
    snapshots,
    write_config,
)

pytestmark = pytest.mark.end_to_end
GOOD, BAD_DAY, DATES = random_log(0, days=12, pages=10), 5, (4, 7, 10)
SETTINGS = {
    "update": {"late": "1d", "history": "7d"},
    "curve": {"refit": "3d", "window": "4d"},
    "features": {"half_lives": ["3d", "all"]},
}


def is_bad(row):
    return row["ts"].date() == on(BAD_DAY)


BROKEN = [*GOOD, *(row | {"click": 1, "item": "bot"} for row in GOOD if is_bad(row))]


def job_on(spark, folder, rows, **changes):
    rewrite_days(folder / "log", rows)
    return coec.Job(write_config(folder, **SETTINGS | changes), spark)


def items(folder):
    return snapshots(folder / "out", "item", "item")


def shown(folder, day):
    return sum(row["impressions_all"] for row in items(folder)[on(day)].values())


@pytest.fixture(scope="module")
def broken(spark, tmp_path_factory):
    job = job_on(spark, folder := tmp_path_factory.mktemp("broken"), BROKEN)
    for day in DATES:
        job.update(on(day))
    return folder / "out"


@pytest.fixture
def shop(broken, tmp_path):
    shutil.copytree(broken, tmp_path / "out")
    return tmp_path


def assert_is_twin(spark, shop, rows, dates, **changes):
    twin = shop / "twin"
    job = job_on(spark, twin, rows, **changes)
    for day in dates:
        job.update(on(day))
    assert_same_snapshots(items(shop), items(twin))
    curves = [{p.name: read(p) for p in f.glob("out/curve/*")} for f in (shop, twin)]
    assert curves[0] == curves[1]


def test_a_mended_day_is_reported_and_then_taken_in(spark, cli, shop):
    job = job_on(spark, shop, [row for row in GOOD if row["ts"] >= at(BAD_DAY - 1)])
    (warning,) = job.update(on(10))["warnings"]
    assert "(impressions from 80 to 40, click from" in warning
    assert warning.endswith(f"run `coec update --redo {on(BAD_DAY)}`")
    summary = cli("update", shop / "coec.toml", "--as-of", on(11), "--redo", on(5), "--json").json
    assert summary["repair"] == {
        "days": [str(on(5))],
        "models": [str(on(7))],
        "snapshots": [str(on(7)), str(on(10))],
    }
    assert summary["warnings"] == []
    assert_is_twin(spark, shop, GOOD, (*DATES, 11))


@pytest.mark.on_sail
def test_a_settled_day_is_skipped_without_the_log_and_comes_back_with_it(spark, shop):
    before, skip = items(shop), {"quality": {"skip_days": [on(BAD_DAY)]}}
    job_on(spark, shop, [row for row in GOOD if row["ts"] >= at(9)], **skip).update(on(10))
    assert_is_twin(spark, shop, BROKEN, DATES, **skip)
    job_on(spark, shop, BROKEN).update(on(10))
    assert_same_snapshots(items(shop), before)


def test_days_that_the_log_has_lost_keep_their_counts(spark, shop):
    job = job_on(spark, shop, [row for row in GOOD if row["ts"] >= at(BAD_DAY)])
    summary = job.update(on(10), redo=f"{on(3)}..{on(5)}")
    assert summary["warnings"] == [f"the log has lost {on(3)} to {on(4)}, so the counts stay"]
    assert (shown(shop, 7), shown(shop, 10)) == (7 * 40, 10 * 40)


@pytest.mark.on_sail
def test_the_guard_against_lost_rows_lets_the_named_day_through(spark, shop):
    job = job_on(spark, shop, [row for row in BROKEN if row["position"] < 3 or row["ts"] < at(9)])
    with pytest.raises(coec.DataError, match=f"has lost rows.*--redo {on(9)}"):
        job.update(on(10), redo=on(8))
    job.update(on(10), redo=[on(9)])
    assert shown(shop, 10) == 11 * 40 - 20


def test_a_change_that_keeps_the_totals_is_seen_and_retention_is_not(spark, shop):
    renamed = [row | {"item": "x"} if is_bad(row) else row for row in BROKEN]
    summary = job_on(spark, shop, [row for row in renamed if row["ts"] >= at(3.5)]).update(on(10))
    assert summary["changed_days"] == [str(on(BAD_DAY))]
    assert "with the same totals" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        (["--redo", on(2)], {}, "--redo: 2026-03-03 is too old to repair; update.history = 7d"),
        ([], {"quality": {"skip_days": [on(2)]}}, "quality.skip_days: 2026-03-03 is too old"),
        (["--redo", f"{on(9)}..{on(10)}"], {}, "2026-03-11 is not before as_of"),
        (["--redo", f"{on(6)}..{on(5)}"], {}, "ends before it starts"),
        (["--redo", f"{on(6)}.."], {}, "is not a date"),
    ],
)
def test_a_repair_that_cannot_be_made_changes_nothing(spark, cli, shop, options, changes, message):
    job_on(spark, shop, GOOD, **changes)
    before = files(shop / "out")
    refused = cli("update", shop / "coec.toml", "--as-of", on(10), *options)
    assert (refused.status, message in refused.err) == (2, True), refused.err
    assert files(shop / "out") == before


@pytest.mark.on_sail
def test_a_day_that_run_counted_is_repaired_while_the_log_is_whole(spark, tmp_path):
    job_on(spark, tmp_path, BROKEN).run(on(8))
    with pytest.raises(coec.ConfigError, match=f"has no tile.*{on(0)}, which the log has lost"):
        job_on(spark, tmp_path, GOOD[40:]).update(on(9), redo=on(BAD_DAY))
    job_on(spark, tmp_path, GOOD).update(on(9), redo=on(BAD_DAY))
    assert_is_twin(spark, tmp_path, GOOD, (8, 9))


@pytest.mark.slow
@pytest.mark.parametrize("first", [4, 9])
@pytest.mark.on_sail
def test_a_repair_reaches_all_that_is_learnt(spark, tmp_path, first):
    """The curve, ripeness, priors and user activity; and orders that move to the day before."""
    learnt = {
        "impressions": {"id": ["request", "item"]},
        "curve": SETTINGS["curve"] | {"method": "debiased", "shrinkage": "auto", "user": "user"},
        "features": {"smoothing": "auto", "stats": ALL_STATS, "half_lives": ["3d"]},
        "events": {"orders": {"path": tmp_path / "orders", "timestamp": "ts", "match": ["item"]}},
        "actions": ACTIONS | {"revenue": ACTIONS["revenue"] | {"source": "orders", "window": "2d"}},
        "update": {"late": "0d", "history": "6d"},
        "quality": {"accept_days": [on(BAD_DAY)]},
        "keys": KEYS,
    }
    rewrite_days(tmp_path / "orders", orders_of(GOOD))
    mended = [row for row in GOOD if not (is_bad(row) and row["item"] < "004")]
    job = job_on(spark, tmp_path, [r | {"click": 1} if is_bad(r) else r for r in GOOD], **learnt)
    for day in (first, 10):
        job.update(on(day))
    summary = job_on(spark, tmp_path, mended, **learnt).update(on(11), redo=on(BAD_DAY))
    assert str(on(BAD_DAY - 1)) in summary["repair"]["days"]
    job = job_on(spark, tmp_path / "twin", mended, **learnt)
    for day in (first, 10, 11):
        job.update(on(day))
    found, wanted = (
        snapshots(f / "out", "pair", "query", "item") for f in (tmp_path, tmp_path / "twin")
    )
    assert_same_snapshots(found, wanted)


@pytest.mark.slow
def test_an_id_that_is_corrected_on_the_same_day_is_counted_with_events_too(spark, tmp_path):
    streams = {
        "impressions": {"id": ["request", "position"]},
        "events": {"orders": {"path": "log", "timestamp": "ts", "match": ["request", "position"]}},
        "actions": {"click": {"source": "orders", "column": "click"}},
    }
    job_on(spark, tmp_path, GOOD, **streams).update(on(3))
    wanted = items(tmp_path)[on(3)]
    corrected = [row | {"item": "x"} if row["ts"] >= at(2) else row for row in GOOD]
    summary = job_on(spark, tmp_path, corrected, **streams).update(on(3))
    assert (summary["counted_days"], "unchanged" in summary) == ([str(on(2))], False)
    assert items(tmp_path)[on(3)]["x",]["impressions_all"] == 40
    job_on(spark, tmp_path, GOOD, **streams).update(on(3))
    assert_same(items(tmp_path)[on(3)], wanted)
