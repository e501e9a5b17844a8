"""`period = "1h"`."""

import random
from collections import Counter
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import coec_spark as coec
from coec_spark.simulate.shop import Shop, World
from tests import oracle
from tests.conftest import SAIL
from tests.helpers import (
    ACTIONS,
    START,
    assert_same,
    at,
    by_key,
    config,
    frame,
    random_log,
    rewrite_days,
    write_config,
)

pytestmark = pytest.mark.end_to_end
PAIR = ["query", "item"]


def hour(number):
    return f"{at(hours=number):%Y-%m-%dT%H}"


def as_hours(time):
    """Time that runs 24 times as fast, so that the oracle's days are the product's hours."""
    return START + (time - START) / 24


def hourly_log(seed, hours, pages=6):
    return [row | {"ts": as_hours(row["ts"])} for row in random_log(seed, days=hours, pages=pages)]


def published(out, table="features/item"):
    return sorted(path.name.removeprefix("as_of=") for path in (out / table).iterdir())


@pytest.mark.slow
def test_hourly_updates_and_a_training_set_match_the_oracle(spark, tmp_path):
    """With gaps, late rows, delayed events and refits. On Spark, which is slower, fewer hours."""
    rng, rows = random.Random(0), random_log(0, days=84, pages=8)
    for row in rows:
        row["arrives"] = row["ts"] + timedelta(rng.choice([0, 0, 0, 1, 2]))
        row["ordered"] = row["ts"] + timedelta(rng.random() * 2) if rng.random() < 0.3 else None
    shown = [row | {"ts": as_hours(row["ts"]), "arrives": as_hours(row["arrives"])} for row in rows]
    orders = [
        own | {"ts": as_hours(row["ordered"])}
        for row, own in zip(rows, shown, strict=True)
        if row["ordered"]
    ]
    settings = {
        "period": "1h",
        "impressions": {"arrival": "arrives"},
        "features": {"half_lives": ["3h", "all"]},
        "curve": {"refit": "1d", "window": "1d"},
        "events": {"orders": {"path": "orders", "timestamp": "ts", "match": ["request", "item"]}},
        "actions": {"click": ACTIONS["click"], "buy": {"source": "orders", "window": "2h"}},
        "keys": {"pair": {"columns": PAIR}},
        "update": {"late": "3h"},
    }
    rewrite_days(tmp_path / "orders", orders)
    job, models, wanted = coec.Job(write_config(tmp_path, **settings), spark), {}, {}
    hours = [*range(6, 20), *range(24, 53), *range(56, 85)]
    assert len(hours) == 72
    for now in hours if SAIL else [6, 7, 29, 31, 58]:
        rewrite_days(tmp_path / "log", [row for row in shown if row["arrives"] < at(hours=now)])
        job.update(f"{hour(now)}:00")
        for due in range(6, now + 1, 24):
            window = [r for r in rows if r["arrives"] < at(due) and r["ts"] >= at(due - 24)]
            known = list(oracle.known(window, at(due).date()))
            models[at(due).date()] = oracle.delayed_model(known, at(due).date(), 2)
        arrived = [row for row in rows if row["arrives"] < at(now)]
        table = oracle.delayed_features(arrived, PAIR, ["3d", "all"], at(now).date(), models)
        wanted[now] = {
            k: {n.replace("3d", "3h"): v for n, v in r.items()} for k, r in table.items()
        }
        folder = tmp_path / f"out/features/pair/as_of={hour(now)}"
        assert_same(by_key(folder, *PAIR), wanted[now])
    asked = [
        {"ts": at(hours=now, minutes=59), "query": query, "item": item, "position": now}
        for now, table in wanted.items()
        for query, item in table
    ]
    job.training_set(frame(spark, asked), "ts", tmp_path / "set")
    for (now, *pair), row in by_key(tmp_path / "set", "position", *PAIR).items():
        served = {n.removeprefix("pair_"): v for n, v in row.items() if n.startswith("pair_")}
        assert served == pytest.approx(wanted[now][tuple(pair)], rel=1e-9, abs=1e-12)
    old = [each for each in published(tmp_path / "out", "features/pair") if each < hour(now - 48)]
    old.remove(hour(6))
    assert old == ([hour(24)] if SAIL else []) and hour(now) in published(
        tmp_path / "out", "summary"
    )


@pytest.mark.slow
def test_every_command_takes_hours(spark, cli, tmp_path):
    rows, out = hourly_log(0, hours=8), tmp_path / "out"
    rewrite_days(tmp_path / "log", rows[24:])
    catalog = {} if SAIL else {"output": {"database": f"hourly_{tmp_path.name[-8:]}"}}
    sections = {"features": {"half_lives": ["2h", "all"]}, "update": {"late": "1h"}, **catalog}
    if catalog:
        spark.sql(f"create database {catalog['output']['database']} location '{tmp_path}/db'")
    path = write_config(tmp_path, period="1h", timezone="Asia/Kolkata", **sections)
    job = coec.Job(path, spark)

    def shown(now):
        table = job.features("item", hour(now))
        return sum(row.impressions_all for row in table.collect())

    job.update(at(hours=6).astimezone(timezone(timedelta(hours=5.5))))
    rewrite_days(tmp_path / "log", rows)
    summary = cli("update", path, "--as-of", hour(8), "--redo", hour(0), "--json").json
    assert (summary["repair"]["snapshots"], shown(6), shown(8)) == ([hour(6)], 6 * 24, 8 * 24)
    job.backfill(hour(3), hour(4))
    assert (published(out), shown(4)) == (list(map(hour, (3, 4, 6, 8))), 4 * 24)
    assert job.erase("item", ["003"])["erased"]["rows"]["features/item"] == 4
    assert job.evaluate()["best"]["key"] == "item"
    assert job.run()["as_of"] == hour(8)
    job.report(tmp_path / "report.html")
    assert hour(8) in (tmp_path / "report.html").read_text()
    if catalog:
        table = spark.table(f"{catalog['output']['database']}.features_item")
        assert table.selectExpr("max(as_of)").first()[0] == hour(8)
    with pytest.raises(coec.ConfigError, match="days and hours cannot share"):
        coec.Job(write_config(tmp_path), spark).run()


@pytest.mark.slow
@pytest.mark.on_sail
def test_old_hours_share_a_table_and_can_still_be_repaired(spark, tmp_path):
    rows, state = hourly_log(0, hours=54), tmp_path / "out/_state"
    settings = {"features": {"half_lives": ["all"]}, "output": {"keep_hourly": "1h"}}
    settings |= {"period": "1h", "update": {"late": "1h"}, "curve": {"refit": "never"}}
    rewrite_days(tmp_path / "log", rows)
    job = coec.Job(write_config(tmp_path, **settings), spark)

    def assert_counts(now, tables):
        assert len([*state.glob("*/tiles/*"), *state.glob("*/merged/*")]) == tables
        found = {row.item: row.impressions_all for row in job.features("item").collect()}
        assert found == Counter(row["item"] for row in rows if row["ts"] < at(hours=now))

    job.update(hour(30))
    assert_counts(30, tables=1 + 6)
    job.update(hour(51))
    assert_counts(51, tables=2 + 3)

    rows = [row for index, row in enumerate(rows) if index not in range(5 * 24, 5 * 24 + 4)]
    rewrite_days(tmp_path / "log", rows)
    job.update(hour(52), redo=hour(5))
    assert_counts(52, tables=2 + 4)

    next(state.glob(f"*/merged/{hour(24)}/*.parquet")).unlink()
    with pytest.raises(coec.DataError, match=f"--redo {hour(24)}..{hour(47)}`"):
        job.update(hour(53))
    job.update(hour(53), redo=f"{hour(24)}..{hour(47)}")
    assert_counts(53, tables=2 + 5)

    job.erase("item", ["003"])
    rows = [row for row in rows if row["item"] != "003"]
    job.update(hour(54), redo=hour(0))
    assert_counts(54, tables=2 + 6)


def flash_sale(seed, noon):
    """Five days, and the popular query's third best item, whose appeal triples from `noon` on.

    Nights are thin, and their visitors click a quarter as much.
    """
    shop, tables = Shop(World(queries=100, items=500), seed), []
    on_sale = np.argsort(-shop.relevance[0])[2]
    for now in range(5 * 24):
        shop.relevance[0, on_sale] *= 3 if now == noon else 1
        pages = 1 + shop.rng.poisson(1 if now % 24 < 3 else 100 if now % 24 < 6 else 1000)
        rows = pd.DataFrame(shop.draw(pages)).assign(ts=at(hours=now).timestamp())
        rows["click"] *= shop.rng.random(len(rows)) < (0.25 if now % 24 < 6 else 1)
        tables.append(rows[["ts", "query", "item", "position", "click"]])
    return pd.concat(tables), shop.item[0, on_sale]


@pytest.mark.slow
@pytest.mark.on_sail
def test_a_days_rhythm_passes_a_flash_sale_shows_and_an_outage_stops(spark, tmp_path):
    log, on_sale = flash_sale(2, noon := 4 * 24 + 12)
    learnt = {"features": {"half_lives": ["2h"], "stats": ["score"], "smoothing": "auto"}}
    learnt |= {
        "curve": {"method": "debiased", "shrinkage": "auto"},
        "keys": {"pair": {"columns": PAIR}},
    }
    log.to_parquet(tmp_path / "log.parquet", index=False)
    path = write_config(tmp_path, period="1h", impressions={"path": "log.parquet"}, **learnt)
    job = coec.Job(path, spark)

    def best(now):
        summary = job.update(hour(now))
        assert (summary["broken_days"], summary["warnings"]) == ({}, [])
        return job.rank("pair", where="query = 0")[0]["item"]

    assert best(3 * 24 + 20) != on_sale != best(noon)
    assert best(noon + 2) == on_sale
    log.loc[log.ts >= at(hours=noon + 2).timestamp(), "click"] = 0
    log.to_parquet(tmp_path / "log.parquet", index=False)
    with pytest.raises(coec.DataError, match=f"{hour(noon + 2)} looks broken beside the hours"):
        job.update(hour(noon + 3))
    assert list(job.check()["broken_days"]) == list(map(hour, range(noon + 2, noon + 12)))


def test_a_half_life_shorter_than_the_period_is_refused():
    with pytest.raises(coec.ConfigError, match=r'6h is shorter .* set period = "1h"'):
        config(features={"half_lives": ["6h"]})


def test_dates_and_hours():
    hourly = config(period="1h", quality={"skip_days": ["2026-03-01", "2026-03-02T05:00"]})
    clock = hourly.replace(output={"path": "x"}).clock
    assert hourly.skip_days == {*clock.days("2026-03-01T00..2026-03-01"), clock.day(hour(29))}
    assert len(hourly.skip_days) == 25
    assert clock.day("2026-03-01T02:00+02:00") == clock.day(datetime(2026, 3, 1, 0, 59))
    with pytest.raises(coec.ConfigError, match="or an hour"):
        clock.day("2026-03-01T02:30")
    with pytest.raises(coec.ConfigError, match='needs period = "1h"'):
        config().clock.day(hour(5))
