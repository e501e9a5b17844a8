"""Mistyped dates, wrong clocks, shared outputs, and events that cannot be matched once."""

import shutil
from datetime import date
from pathlib import Path

import pytest

import coec_spark as coec
from benchmarks.workloads import DEFAULTS
from coec_spark.simulate.shop import FIRST_DAY, Shop, World
from tests.helpers import (
    assert_same,
    at,
    by_key,
    config,
    files,
    frame,
    on,
    random_log,
    rewrite_days,
    snapshots,
    write_config,
    write_days,
)

ROWS = random_log(0, days=5, pages=20)


@pytest.mark.parametrize("command", ["update", "run", "curve", "features"])
def test_a_date_in_the_future_is_refused(cli, tmp_path, command):
    write_days(tmp_path / "log", ROWS[:4])
    refused = cli(command, write_config(tmp_path), "--as-of", "2072-01-01")
    assert (refused.status, "2072-01-01 is in the future" in refused.err) == (2, True)


@pytest.mark.on_sail
def test_a_snapshot_in_the_future_is_not_served_and_expires_nothing(spark, tmp_path):
    write_days(tmp_path / "log", ROWS)
    job, out = coec.Job(write_config(tmp_path, output={"keep": "1d"}), spark), tmp_path / "out"
    job.run(on(2))
    for folder in list(out.glob(f"**/as_of={on(2)}")):
        shutil.copytree(folder, folder.with_name("as_of=2072-01-01"))
    job.curve(on(5))
    assert list(snapshots(out, "item", "item")) == [on(2), date(2072, 1, 1)]
    assert job.model().as_of == on(5)
    job.run(on(3), logs=frame(spark, ROWS).where("item = '001'"), fit=True)
    assert [row["item"] for row in job.rank("item")] == ["001"]


def test_a_row_with_a_wrong_clock_changes_nothing_else(spark):
    chosen, stray = config(features={"half_lives": ["7d"]}), ROWS[0] | {"ts": at(110)}
    clean, found = (coec.run(frame(spark, rows), chosen) for rows in (ROWS, [*ROWS, stray]))
    assert found.as_of == on(5)
    assert f"{on(110)} follow the log's end" in found.summary["warnings"][0]
    assert_same(by_key(found.features["item"], "item"), by_key(clean.features["item"], "item"))


@pytest.mark.slow
@pytest.mark.on_sail
def test_on_an_old_log_a_score_fades_and_keeps_its_order(spark, tmp_path):
    Shop(World(days=7, pages=1500, queries=100, items=200)).write(tmp_path)
    log = spark.read.parquet(str(tmp_path)).drop("date")
    log = log.unionByName(log.limit(1).selectExpr(*log.columns[1:], "timestamp '2026-04-23' ts"))
    keys = {name: DEFAULTS["keys"][name] for name in ("item", "query_item")}
    chosen = coec.Config(**DEFAULTS | {"keys": keys, "actions": {"click": {"column": "click"}}})
    fresh, old = (
        coec.run(log, chosen, date.fromordinal(FIRST_DAY.toordinal() + days)).features
        for days in (7, 113)
    )
    for key, section in keys.items():
        both = fresh[key].toPandas().merge(old[key].toPandas(), on=section["columns"])
        then, now = both["click_score_7d_x"], both["click_score_7d_y"]
        assert then.corr(now, "spearman") > 0.5
        assert now.std() < then.std() / 10


@pytest.mark.on_sail
@pytest.mark.parametrize("first", ["run", "update"])
def test_another_log_is_refused_and_one_that_has_moved_goes_on(spark, tmp_path, first):
    def job(path):
        return coec.Job(
            write_config(tmp_path, impressions={"path": path}, update={"late": "1d"}), spark
        )

    write_days(tmp_path / "log", ROWS)
    write_days(tmp_path / "other days", random_log(1, days=5, pages=20))
    write_days(tmp_path / "other items", [row | {"item": f"x{row['item']}"} for row in ROWS])
    getattr(job("log"), first)(on(4))
    before = files(tmp_path / "out")
    for other, command in (
        ("other days", "run"),
        ("other days", "update"),
        ("other items", "update"),
    ):
        with pytest.raises(coec.ConfigError, match=f"{other}, which is another log"):
            getattr(job(other), command)(on(5))
    assert files(tmp_path / "out") == before
    (tmp_path / "log").rename(tmp_path / "moved")
    job("moved").update(on(5))
    assert sum(row.impressions_all for row in job("moved").features("item").collect()) == len(ROWS)


@pytest.mark.on_sail
def test_another_log_with_no_time_is_refused_and_one_that_has_moved_goes_on(spark, tmp_path):
    def job(path, item="item"):
        impressions, keys = {"path": path, "timestamp": None}, {item: {"columns": [item]}}
        return coec.Job(write_config(tmp_path, impressions=impressions, keys=keys), spark)

    write_days(tmp_path / "log", ROWS[:40])
    write_days(tmp_path / "moved", ROWS[:60])
    write_days(tmp_path / "other", [row | {"item": f"x{row['item']}"} for row in ROWS[:40]])
    job("log").run()
    for command in (job("other").run, job("other").update, job("other", "brand").update):
        with pytest.raises(coec.ConfigError, match="other, which is another log"):
            command()
    assert job("moved").update()["rows"]["used"] == 60


@pytest.mark.on_sail
def test_format_2_tells_another_log_from_its_own_open_days_with_late_rows(spark, tmp_path):
    """The sample holds days 0 to 5 of these rows, and days 4 and 5 are open."""
    shutil.copytree(Path(__file__).parents[1] / "store/samples/2-simple/out", tmp_path / "out")
    learnt = {"smoothing": "auto", "stats": ["actual", "score"], "half_lives": ["3d", "all"]}
    sections = {"update": {"late": "2d"}, "curve": {"user": "user"}, "features": learnt}
    shop = write_config(tmp_path, quality={"max_per_user": 1000}, **sections)
    job, own = coec.Job(shop, spark), random_log(0, days=6, pages=10)
    for other, command in (
        (random_log(1, days=6, pages=12), job.run),
        (random_log(1, days=2, pages=30, first=4), job.update),
        ([row | {"item": f"x{row['item']}"} for row in own[-40:]], job.update),
    ):
        rewrite_days(tmp_path / "log", other)
        with pytest.raises(coec.ConfigError, match="which is another log"):
            command(on(6))
    late = [own[0] | {"ts": at(day)} for day in (4, 5)]
    rewrite_days(tmp_path / "log", [*own[-80:], *late])
    job.update(on(6))
    assert sum(row.impressions_all for row in job.features("item").collect()) == len(own) + 2


@pytest.mark.end_to_end
def test_an_impression_that_no_event_could_match_expects_none(spark):
    """Both items are clicked one time in five. Half of b's visitors gave no consent."""
    shown = [
        {"ts": at(), "item": item, "user": f"u{n}" if n < known else None, "position": 1}
        for item, known in (("a", 100), ("b", 50))
        for n in range(100)
    ]
    clicks = [row for n, row in enumerate(shown) if n % 5 == 0]
    chosen = config(
        events={"clicks": {"timestamp": "ts", "match": ["user", "item"]}},
        actions={"click": {"source": "clicks"}, "cart": {"source": "clicks", "after": "click"}},
    )
    logs = coec.Logs(frame(spark, shown), {"clicks": frame(spark, clicks)})
    found = by_key(coec.run(logs, chosen).features["item"], "item")
    for action in ("click", "cart"):
        expected = [found[item,][f"{action}_expected_all"] for item in "ab"]
        assert expected == pytest.approx([20, 10])


@pytest.mark.slow
def test_an_event_with_no_time_is_never_counted_twice(spark, tmp_path):
    shown = {"ts": at(0), "user": "u", "item": "a", "position": 1}
    write_days(
        tmp_path / "log", [shown, shown | {"ts": at(20), "user": "v"}, shown | {"ts": at(30)}]
    )
    (tmp_path / "orders.csv").write_text("user,item\nu,a\n")
    orders = {"orders": {"path": "orders.csv", "match": ["user", "item"]}}
    job = coec.Job(
        write_config(tmp_path, events=orders, actions={"buy": {"source": "orders"}}), spark
    )
    shutil.move(later := tmp_path / f"log/date={on(30)}", tmp_path / "later")
    job.update(on(20))
    job.update(on(29))
    assert job.features("item").first().buy_actual_all == 1
    shutil.move(tmp_path / "later", later)
    with pytest.raises(coec.ConfigError, match=r"Set events\.orders\.timestamp"):
        job.update(on(31))


@pytest.mark.on_sail
@pytest.mark.parametrize("ids", [[], ["request"]])
def test_an_event_with_no_time_does_not_move_when_the_log_loses_its_impression(spark, ids):
    """Without an id, nothing shows that the later request is not the earlier one again."""
    shown = {"ts": at(0), "request": "first", "item": "a", "position": 1}
    later = shown | {"ts": at(9), "request": "second" if ids else "first"}
    chosen = config(
        impressions={"id": ids},
        events={"orders": {"match": ["request", "item"]}},
        actions={"buy": {"source": "orders", "window": "1d"}},
    )

    def update(row, state, day):
        logs = coec.Logs(frame(spark, [row]), {"orders": frame(spark, [shown])})
        return coec.update(logs, chosen, state, on(day))

    state = update(shown, None, 9).state
    if ids:
        assert update(later, state, 10).features["item"].first().buy_actual_all == 1
    else:
        with pytest.raises(coec.ConfigError, match=f"has lost impressions of {on(0)}"):
            update(later, state, 10)


@pytest.mark.on_sail
def test_only_what_is_new_is_a_warning(spark):
    chosen, logs = config(), frame(spark, [row | {"click": 0} for row in ROWS[:80]])
    first = coec.update(logs, chosen, None, on(1))
    second = coec.update(logs, chosen, first.state, on(2))
    third = coec.update(logs, chosen, second.state, on(2))
    assert first.summary["warnings"] == second.summary["notes"] == ["no click in the days fitted"]
    assert second.summary["warnings"] == [f"no impressions on {on(1)}"]
    assert (third.summary["warnings"], third.summary["empty_days"]) == ([], [str(on(1))])
