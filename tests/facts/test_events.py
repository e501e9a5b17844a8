import random
import re
from collections import Counter, defaultdict
from datetime import timedelta

import pytest

import coec_spark as coec
from tests import oracle
from tests.helpers import (
    ACTIONS,
    SCHEMA,
    assert_same,
    at,
    by_key,
    config,
    frame,
    learning,
    on,
    random_log,
)

pytestmark = pytest.mark.end_to_end
CLICKS = {"clicks": {"timestamp": "ts", "match": ["request", "item"]}}


@pytest.mark.slow
@pytest.mark.compiled
def test_every_shape_of_one_log_gives_the_same_features(spark):
    rows, as_of = random_log(0, days=5), on(8)

    def run(logs, **changes):
        result = coec.run(logs, learning(**{"actions": ACTIONS, **changes}), as_of)
        return by_key(result.features["pair"], "query", "item")

    flat = run(frame(spark, rows))

    pages = frame(spark, rows).groupBy("ts", "request", "query", "device").agg({"position": "max"})
    slots = defaultdict(list)
    for row in rows:
        slots[row["request"]].append(f"{row['item']}|{row['click']}|{row['revenue'] or ''}")
    lists = frame(
        spark,
        [{"request": k, "slots": v} for k, v in slots.items()],
        "request string, slots array<string>",
    )
    parts = {
        name: f"split(element, '[|]')[{n}]" for n, name in enumerate(["item", "click", "revenue"])
    }
    assert_same(
        run(pages.join(lists, "request"), impressions={"list": "slots", "columns": parts}), flat
    )

    counts = defaultdict(Counter)
    for row in rows:
        cell = (
            row["ts"].replace(hour=0, minute=0, second=0),
            row["query"],
            row["item"],
            row["device"],
            row["position"],
        )
        counts[cell].update(shown=1, click=row["click"], revenue=row["revenue"] or 0)
    names = ("ts", "query", "item", "device", "position")
    summed = [dict(zip(names, cell, strict=True)) | dict(sums) for cell, sums in counts.items()]
    assert len(summed) < len(rows)

    def without_orders(table):
        """A summed row does not say how many orders made its amount, which the model needs."""
        learnt = re.compile("revenue_(?!actual)")
        return {k: {n: v for n, v in r.items() if not learnt.match(n)} for k, r in table.items()}

    aggregated = run(frame(spark, summed, SCHEMA + ", shown int"), impressions={"count": "shown"})
    assert_same(without_orders(aggregated), without_orders(flat))

    again = [row | {"ts": row["ts"] + timedelta(hours=30)} for row in rows[::7]]
    clicks = [row | {"ts": row["ts"] + timedelta(hours=5)} for row in rows if row["click"]]
    logs = coec.Logs(
        frame(spark, rows + again).drop("click", "revenue"),
        {"clicks": frame(spark, clicks + clicks[::3])},
    )
    streams = {
        "impressions": {"id": ["request", "item"]},
        "events": {"clicks": CLICKS["clicks"] | {"id": ["request", "item"]}},
        "actions": {
            "click": {"source": "clicks"},
            "revenue": ACTIONS["revenue"] | {"source": "clicks"},
        },
    }
    assert_same(run(logs, **streams), flat)


def test_attribution_agrees_with_brute_force(spark):
    rng, rows, as_of = random.Random(1), random_log(1, days=6), on(5)
    rows += [row | {"position": row["position"] + 4, "brand": "lower"} for row in rows[::9]]
    clicks = [
        r | {"ts": r["ts"] + timedelta(minutes=rng.randrange(-20, 90)), "position": 1}
        for r in rng.choices(rows, k=300)
    ]
    clicks += [clicks[0] | {"request": "unknown"}, clicks[0] | {"item": None}]
    orders = [
        r
        | {
            "ts": r["ts"] + timedelta(hours=rng.randrange(70)),
            "revenue": rng.randrange(1, 50) * 1.0,
        }
        for r in rng.choices(rows, k=200)
    ]
    order = {"source": "orders", "window": "2d", "after": "click"}
    chosen = config(
        events=CLICKS | {"orders": {"timestamp": "ts", "match": ["user", "item"]}},
        actions={
            "click": {"source": "clicks", "window": "1h"},
            "buy": order,
            "revenue": order | ACTIONS["revenue"],
        },
        keys={"row": {"columns": ["request", "item", "brand"]}},
    )
    logs = coec.Logs(
        frame(spark, rows), {"clicks": frame(spark, clicks), "orders": frame(spark, orders)}
    )
    result = coec.run(logs, chosen, as_of)

    rows, clicks, orders = ([r for r in log if r["ts"] < at(5)] for log in (rows, clicks, orders))
    for row in rows:
        row.update(clicked=[], orders=[])
    credited = list(oracle.credit(rows, clicks, ["request", "item"], timedelta(hours=1)))
    for row, click in credited:
        row["clicked"].append(click["ts"])
    for row, event in oracle.credit(
        rows,
        orders,
        ["user", "item"],
        timedelta(2),
        lambda r, e: any(t <= e["ts"] for t in r["clicked"]),
    ):
        row["orders"].append(event["revenue"])
    found = {
        (r.request, r.item, r.brand): (r.click_actual_all, r.buy_actual_all, r.revenue_actual_all)
        for r in result.features["row"].collect()
    }
    assert found == {
        (r["request"], r["item"], r["brand"]): (
            bool(r["clicked"]),
            bool(r["orders"]),
            sum(r["orders"]),
        )
        for r in rows
    }
    summary = result.summary["sources"]["events.clicks"]
    assert (summary["unmatched"], summary["rejected"]) == (len(clicks) - len(credited), 0)
    kept = result.unmatched.where("action = 'click'").collect()
    assert len(kept) == summary["unmatched"]
    assert {row.reason for row in kept} >= {"no impression at or before it", "outside the window"}


def test_a_click_takes_its_impressions_position_not_its_own(spark):
    rows = [
        {"ts": at(), "request": "r", "item": item, "position": p} for p, item in enumerate("ab", 1)
    ]
    logs = coec.Logs(frame(spark, rows), {"clicks": frame(spark, [rows[1] | {"position": 1}])})
    model = coec.fit(logs, config(events=CLICKS, actions={"click": {"source": "clicks"}}))
    assert {row.position: row.actual for row in model.curve.collect()} == {1: 0, 2: 1}


def test_a_wrong_event_name_lists_those_seen(spark):
    rows = random_log(2, days=1)
    chosen = config(
        events={"clicks": CLICKS["clicks"] | {"type": "brand"}},
        actions={"click": {"source": "clicks", "event": "klick"}},
    )
    with pytest.raises(coec.DataError, match=r"'klick' never occurs.*'b1'"):
        coec.run(coec.Logs(frame(spark, rows), {"clicks": frame(spark, rows)}), chosen)


@pytest.mark.slow
@pytest.mark.compiled
def test_new_items_are_not_blamed_for_purchases_still_to_come(spark):
    log = spark.range(400_000).selectExpr(
        "cast(id as string) request",
        "timestamp_seconds(unix_seconds(timestamp '2026-03-01 12:00:00Z') + id % 28 * 86400) ts",
        "if(id % 28 >= 21 and pmod(xxhash64(id, 1), 2) = 0, 'new', 'old') item",
        "1 position",
    )
    orders = log.where("pmod(xxhash64(request, 2), 8) = 0").selectExpr(
        "request",
        "item",
        "timestamp_seconds(unix_seconds(ts) + pmod(xxhash64(request, 3), 7) * 86400) ts",
    )
    chosen = config(events=CLICKS, actions={"buy": {"source": "clicks", "window": "7d"}})
    result = coec.run(coec.Logs(log, {"clicks": orders}), chosen)
    assert {r.item: r.buy_coec_all for r in result.features["item"].collect()} == pytest.approx(
        {"new": 1, "old": 1}, abs=0.05
    )
    assert result.model.ripe["buy"] == pytest.approx([n / 7 for n in range(1, 8)], abs=0.02)


@pytest.mark.slow
@pytest.mark.compiled
def test_a_bot_with_one_item_is_sorted_not_squared(spark):
    """Pairing these would take 4 billion rows."""
    log = spark.range(200_000).selectExpr(
        "timestamp_seconds(1772323200 + id) ts", "'bot' request", "'a' item", "1 position"
    )
    logs = coec.Logs(log, {"clicks": log.where("unix_seconds(ts) % 10 = 0")})
    result = coec.run(logs, config(events=CLICKS, actions={"click": {"source": "clicks"}}))
    assert result.summary["actions"]["click"]["actual"] == 20_000
