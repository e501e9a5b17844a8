"""With `arrival`, the past holds only what production could have known."""

import random
from datetime import timedelta

import pytest

import coec_spark as coec
from tests.helpers import (
    ACTIONS,
    KEYS,
    SCHEMA,
    assert_same,
    assert_same_snapshots,
    at,
    by_key,
    config,
    frame,
    on,
    on_sail,
    orders_of,
    random_log,
    rewrite_days,
    snapshots,
    write_config,
)

pytestmark = pytest.mark.end_to_end
ARRIVAL = {"arrival": "received"}


def with_arrival(rows, seed):
    """A fifth come up to three days late, and a few after their day has settled."""
    rng = random.Random(seed)
    delays = (rng.choices([0, 3 * rng.random(), 7], [79, 20, 1])[0] for _ in rows)
    return [
        row | {"received": row["ts"] + timedelta(d)} for row, d in zip(rows, delays, strict=True)
    ]


def test_a_late_row_is_known_from_its_arrival_and_belongs_to_its_own_day(spark):
    row = {"ts": at(0), "item": "a", "position": 1, "click": 1}
    log = [row, row | {"received": at(0, hours=5)}, row | {"received": at(3)}]
    chosen = config(impressions=ARRIVAL, features={"half_lives": ["1d"]})
    asked = frame(spark, [{"ts": at(day, hours=12), "item": "a"} for day in (3, 4)])
    logs = frame(spark, log, f"{SCHEMA}, received timestamp")
    found = coec.training_set(logs, chosen, asked).orderBy("ts").collect()
    assert [row.item_click_actual_1d for row in found] == pytest.approx([2 / 4, 3 / 8])


def test_a_joined_row_is_known_once_its_lookup_is(spark):
    brands = [{"item": "a", "brand": "x", "ts": at(0)}, {"item": "b", "brand": "x", "ts": at(2)}]
    log = [{"ts": at(0), "item": item, "position": 1} for item in "abc"]
    logs = coec.Logs(
        frame(spark, log).drop("brand"),
        lookups={"brands": frame(spark, brands).selectExpr("item", "brand", "ts received")},
    )
    chosen = config(
        lookups={"brands": {"match": "item", **ARRIVAL}}, keys={"brand": {"columns": "brand"}}
    )
    asked = frame(spark, [{"ts": at(day), "brand": "x"} for day in (2, 3)])
    found = coec.training_set(logs, chosen, asked).orderBy("ts").collect()
    assert [row.brand_impressions_all for row in found] == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("updates_have_arrival", [on_sail(True), False])
def test_a_training_set_and_a_backfill_equal_what_updates_published(
    spark, tmp_path, updates_have_arrival
):
    rows = with_arrival(random_log(5, days=11, pages=12), 0)
    orders = with_arrival(orders_of(rows), 1)

    def job(arrival, out):
        events = {"path": "orders", "timestamp": "ts", "match": ["request", "item"], **arrival}
        chosen = write_config(
            tmp_path,
            impressions=arrival,
            events={"orders": events},
            actions=ACTIONS
            | {"revenue": ACTIONS["revenue"] | {"source": "orders", "window": "2d"}},
            keys=KEYS,
            curve={"method": "debiased", "refit": "3d", "window": "4d"},
            features={
                "smoothing": "auto",
                "stats": ["actual", "expected", "score"],
                "half_lives": "3d",
            },
            update={"late": "2d"},
            output={"path": out},
        )
        return coec.Job(chosen, spark)

    dates = range(4, 12) if updates_have_arrival else range(4, 8)
    for day in dates:
        rewrite_days(tmp_path / "log", [row for row in rows if row["received"] < at(day)])
        rewrite_days(tmp_path / "orders", [row for row in orders if row["received"] < at(day)])
        job(ARRIVAL if updates_have_arrival else {}, "daily").update(on(day))
    published = snapshots(tmp_path / "daily", "pair", "query", "item")

    rewrite_days(tmp_path / "log", rows)
    rewrite_days(tmp_path / "orders", orders)
    asked = [{"ts": at(d), "query": q, "item": i} for d in dates for q, i in published[on(d)]]
    job(ARRIVAL, "later").training_set(frame(spark, asked), "ts", tmp_path / "set")
    columns = [f"pair_{name} {name}" for name in next(iter(published[on(4)].values()))]
    built = spark.read.parquet(str(tmp_path / "set"))
    day = "cast(unix_seconds(ts) div 86400 as int) day"
    assert_same(
        by_key(built.selectExpr(day, "query", "item", *columns), "day", "query", "item"),
        {
            (at(d).timestamp() // 86400, *key): row
            for d in dates
            for key, row in published[on(d)].items()
        },
    )
    if updates_have_arrival:
        job(ARRIVAL, "later").backfill(on(4), on(11))
        assert_same_snapshots(snapshots(tmp_path / "later", "pair", "query", "item"), published)
