import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import coec_spark as coec
from tests.conftest import SAIL
from tests.helpers import (
    ACTIONS,
    KEYS,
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


def added(table, given="request"):
    return {
        k: {n: v for n, v in row.items() if n.endswith(("_3d", "_all"))}
        for k, row in by_key(table, given).items()
    }


@pytest.mark.slow
def test_values_equal_those_of_a_daily_update(spark):
    """With everything that is learnt: the curve, ripeness, priors, parents and user activity."""
    rng, rows = random.Random(0), random_log(0, days=11)
    orders = [
        r | {"ts": r["ts"] + timedelta(hours=rng.randrange(48))} for r in rows if r["revenue"]
    ]
    logs = coec.Logs(frame(spark, rows), {"orders": frame(spark, orders)})
    keys = KEYS | {
        "item": {"columns": ["item"], "parent": "brand"},
        "brand": {"columns": ["brand"]},
    }
    keys["pair"] = keys["pair"] | {"min_impressions": 18}
    chosen = learning(
        curve={"refit": "3d", "window": "4d", "user": "user", "context": []},
        events={"orders": {"timestamp": "ts", "match": ["request", "item"]}},
        actions={
            "click": ACTIONS["click"],
            "revenue": ACTIONS["revenue"] | {"source": "orders", "window": "2d"},
        },
        keys=keys,
        update={"late": "0d"},
    )
    days = (5, 6, 8, 11)
    asked = [
        row | {"ts": at(day, hours=3), "request": f"{day}-{n}"}
        for day in days
        for n, row in enumerate(rows[:40])
    ]
    found = added(coec.training_set(logs, chosen, frame(spark, asked)))
    wanted, state = {}, None
    for day in days:
        result = coec.update(logs, chosen, state, on(day))
        state = result.state
        for key, section in keys.items():
            table = by_key(result.features[key], *section["columns"])
            unseen = result.defaults.set_index(["key", "feature"])["value"][key].to_dict()
            tables = [(section["columns"], table)]
            for name, ancestor in chosen.fallbacks(key).items():
                columns = keys[ancestor]["columns"]
                tables.append((columns, by_key(result.fallback[name], *columns)))
            for row in (row for row in asked if row["ts"].date() == on(day)):
                found_in = (each.get(tuple(row[n] for n in columns)) for columns, each in tables)
                served = next(filter(None, found_in), unseen)
                wanted.setdefault((row["request"],), {}).update(
                    {f"{key}_{n}": v for n, v in served.items()}
                )
    assert_same(found, wanted)


@pytest.mark.slow
def test_nothing_on_or_after_a_rows_day_reaches_it(spark):
    rows, chosen = random_log(1), learning(curve={"refit": "2d"})
    asked = frame(
        spark, [rows[0] | {"ts": at(day, hours=23), "request": str(day)} for day in (0, 3, 6, 9)]
    )
    future = [row | {"device": "tv", "click": 1} for row in random_log(2, first=6, days=3)]
    other = [row for row in rows if row["ts"] < at(6)] + future
    before, after = (
        added(coec.training_set(frame(spark, log), chosen, asked)) for log in (rows, other)
    )
    assert before.pop(("9",)) != after.pop(("9",))
    assert_same(after, before)
    assert (before["0",]["item_click_score_3d"], before["0",]["item_click_rate_3d"]) == (1, 0)


def test_every_row_comes_out_whatever_it_holds(spark):
    log = [
        {"ts": at(), "item": item, "position": 1, "click": click, "tags": [item]}
        for item, click in zip("aab", (1, 1, 0), strict=True)
    ]
    asked = {
        "twin": {"ts": at(1, hours=7), "item": "A", "tags": ["a", "b", "b"]},
        "other twin": {"ts": at(1, hours=7), "item": "A", "tags": ["a", "new"]},
        "within the lag": {"ts": at(1, hours=5), "item": "a", "tags": []},
        "null key": {"ts": at(2)},
        "no time": {"item": "a"},
        "far future": {"ts": datetime(2250, 1, 1, tzinfo=UTC), "item": "a", "tags": ["b"]},
    }
    schema = SCHEMA + ", tags array<string>"
    chosen = config(
        impressions={"columns": {"item": "lower(item)"}},
        keys={"item": KEYS["item"], "tag": {"columns": ["tags"]}},
        features={"half_lives": ["1d", "all"]},
        quality={"max_rejected": 0.5},
    )
    rows = frame(spark, [row | {"request": name} for name, row in asked.items()], schema)
    built = coec.training_set(frame(spark, log, schema), chosen, rows, lag="6h")
    assert built.dtypes[: len(rows.columns)] == rows.dtypes
    assert {
        r.request: (r.item, r.item_impressions_all, r.tag_impressions_all) for r in built.collect()
    } == {
        "twin": ("A", 2, 1.5),
        "other twin": ("A", 2, 1),
        "within the lag": ("a", 0, 0),
        "null key": (None, 0, 0),
        "no time": ("a", 0, 0),
        "far future": ("a", 2, 1),
    }


@pytest.mark.jvm
@pytest.mark.slow
@pytest.mark.compiled
def test_a_model_finds_no_signal_in_noise(spark):
    from lightgbm import Dataset, train

    rng = random.Random(3)
    rows = [
        {
            "ts": at(day),
            "item": f"i{rng.randrange(1500)}",
            "query": "q",
            "position": rng.randrange(5),
            "click": int(rng.random() < 0.3),
        }
        for day in range(8)
        for _ in range(1500)
    ]
    log = frame(spark, rows)
    table = coec.training_set(log, learning(), log).toPandas().sample(frac=1, random_state=0)
    features, label = table.filter(like="_3d").to_numpy(), table["click"].to_numpy()
    model = train(
        {"objective": "binary", "verbose": -1, "num_threads": 1},
        Dataset(features[::2], label[::2]),
        40,
    )
    assert abs(np.corrcoef(model.predict(features[1::2]), label[1::2])[0, 1]) < 0.04


@pytest.mark.slow
@pytest.mark.compiled
def test_user_activity_removes_the_bias_of_heavy_clickers(spark):
    """Two items are alike, but one is shown mostly to users who click five times as much."""
    log = spark.range(300_000).selectExpr(
        "timestamp_seconds(1772323200 + id * 8) ts",
        "pmod(xxhash64(id, 1), 400) user",
        "pmod(xxhash64(id, 2), 100) a",
        "pmod(xxhash64(id, 3), 100) b",
    )
    log = log.selectExpr(
        "ts",
        "user",
        "1 position",
        "if(a < if(user < 200, 85, 15), 'lucky', 'unlucky') item",
        "b < if(user < 200, 25, 5) click",
    )

    def bias(user):
        chosen = learning(
            keys={"item": KEYS["item"]},
            curve={"context": [], "user": user},
            features={"half_lives": ["all"]},
        )
        found = {
            row.item: row.click_coec_all for row in coec.run(log, chosen).features["item"].collect()
        }
        return abs(np.log(found["lucky"] / found["unlucky"]))

    assert bias("user") < bias(None) / 4


@pytest.mark.skipif(not SAIL, reason="only Connect limits a plan's depth")
def test_many_keys_each_get_their_features(spark):
    rows, keys = random_log(0, days=3), {f"k{n}": {"columns": ["item"]} for n in range(30)}
    asked = frame(spark, [rows[0] | {"ts": at(3)}])
    (row,) = coec.training_set(frame(spark, rows), config(keys=keys), asked).collect()
    shown = sum(other["item"] == row.item for other in rows)
    assert [row[f"{key}_impressions_all"] for key in keys] == [shown] * 30


@pytest.mark.on_sail
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"item": "sku-1"}, "keys.item: 0 of the rows' 1 .* have 'sku-1', and the log '000'"),
        ({"item": None}, "rows have None, and the log '000'"),
        ({"ts": at(hours=1)}, "the last is of 2026-03-01, .* only from 2026-03-02"),
    ],
)
def test_rows_that_match_nothing_are_refused(spark, change, message):
    rows = random_log(0, days=2, pages=9)
    with pytest.raises(coec.DataError, match=message):
        coec.training_set(frame(spark, rows), config(), frame(spark, [rows[-1] | change]))
