import math
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from chispa import assert_df_equality

import coec_spark as coec
from coec_spark.engine.settings import overridden
from tests import oracle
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


def fixed(tmp_path, text, **curve):
    (tmp_path / "curve.csv").write_text(text)
    return {"method": "fixed", "path": tmp_path / "curve.csv", **curve}


def test_the_worked_examples(spark, tmp_path):
    curve = fixed(
        tmp_path, "position,action,rate\n1,a,.3\n2,a,.1\n3,a,.02\n1,b,.3\n2,b,.1\n3,b,.02\n4,a,0"
    )
    shown = [("x", 1, 0), ("x", 2, 0), ("x", 3, 0), ("y", 3, 1), ("z", 4, 0)]
    rows = [{"ts": at(), "item": item, "position": p, "click": click} for item, p, click in shown]
    actions = {"a": {"column": "click", "smoothing": 0}, "b": {"column": "click"}}
    result = coec.run(frame(spark, rows), config(curve=curve, actions=actions))
    found = by_key(result.features["item"], "item")
    assert found["x",]["a_expected_all"] == pytest.approx(0.42)
    assert found["y",]["a_coec_all"] == pytest.approx(50)
    assert found["y",]["b_coec_all"] == pytest.approx(2 / 1.02)
    assert found["z",]["a_coec_all"] is None


def test_a_flat_curve_ranks_as_ctr_does(spark, tmp_path):
    flat = config(
        curve=fixed(tmp_path, "position,action,rate\n1,click,0.25"), features={"smoothing": 0}
    )
    for row in coec.run(frame(spark, random_log(0)), flat).features["item"].collect():
        assert row.click_coec_all == pytest.approx(4 * row.click_actual_all / row.impressions_all)


@pytest.mark.parametrize(
    ("seed", "ansi", "session_zone", "zone"),
    [(1, "true", "Asia/Tokyo", "UTC"), (2, "false", "UTC", "America/New_York")],
)
def test_it_agrees_with_the_oracle(spark, seed, ansi, session_zone, zone):
    rows, half_lives, as_of = random_log(seed, days=12), ["2d", "30d", "all"], on(10)
    random.Random(seed).shuffle(rows)
    chosen = config(
        timezone=zone,
        curve={"context": ["device"]},
        actions=ACTIONS,
        keys=KEYS,
        features={"half_lives": half_lives},
    )
    caller = {"spark.sql.ansi.enabled": ansi, "spark.sql.session.timeZone": session_zone}
    with overridden(spark, caller):
        result = coec.run(frame(spark, rows).repartition(seed * 2), chosen, as_of)
        assert {name: spark.conf.get(name) for name in caller} == caller
        found = {key: by_key(result.features[key], *KEYS[key]["columns"]) for key in KEYS}
    past = [row for row in rows if oracle.day_of(row, ZoneInfo(zone)) < as_of]
    curve = oracle.empirical_curve(past, ACTIONS, ["device"])

    def expect(row, action, age):
        return curve[action, row["position"], row["device"]]

    for key, section in KEYS.items():
        wanted = oracle.features(
            rows, section["columns"], ACTIONS, half_lives, 1, as_of, expect, ZoneInfo(zone)
        )
        assert_same(found[key], wanted)
    assert result.summary["rows"]["filtered"] == len(rows) - len(past)
    assert result.summary["keys"]["pair"]["null_key_impressions"] == sum(
        r["query"] is None for r in past
    )


@pytest.mark.slow
def test_learning_ignores_partitioning_and_the_currency(spark):
    rows, chosen = random_log(3), learning(actions=ACTIONS)
    dollars = coec.run(frame(spark, rows), chosen)
    cents = frame(spark, [r | {"revenue": (r["revenue"] or 0) * 100} for r in rows[::-1]])
    wanted = by_key(dollars.features["pair"], "query", "item")
    for row in wanted.values():
        assert row["click_low_3d"] < row["click_score_3d"] < row["click_high_3d"]
        row |= {
            f"revenue_{s}_3d": row[f"revenue_{s}_3d"] * 100 for s in ("actual", "expected", "rate")
        }
    assert_same(
        by_key(coec.run(cents.repartition(3), chosen).features["pair"], "query", "item"), wanted
    )
    for sums in dollars.summary["actions"].values():
        assert sums["expected"] == pytest.approx(sums["actual"], rel=1e-9)


@pytest.mark.on_sail
def test_positions_may_count_from_0_or_from_1(spark):
    log = frame(spark, random_log(8))
    from_1, from_0 = (
        coec.run(log, learning(impressions={"columns": {"position": f"position - {less}"}}))
        for less in (0, 1)
    )
    assert_same(by_key(from_0.features["item"], "item"), by_key(from_1.features["item"], "item"))


@pytest.mark.on_sail
def test_a_fitted_model_gives_what_run_gives(spark):
    log, chosen = frame(spark, random_log(4)), learning()
    model = coec.fit(log, chosen, on(8))
    assert model.curve.columns == ["position", "device", "action", "impressions", "actual", "rate"]
    assert {row.device for row in model.curve.collect()} == {"mobile", "desktop", None}
    first, second = (coec.run(log, chosen, on(8), m).features["item"] for m in (model, None))
    assert_same(by_key(first, "item"), by_key(second, "item"))
    with pytest.raises(coec.ConfigError, match="fit it again"):
        coec.run(log, config(), model=model)


def test_unseen_cells_back_off_from_the_right(spark):
    def rows(*cells):
        names = ("item", "position", "device", "brand", "click")
        return frame(spark, [{"ts": at(), **dict(zip(names, cell, strict=True))} for cell in cells])

    chosen = config(curve={"context": ["device", "brand"]})
    seen = [("mobile", "a", 1), ("mobile", "b", 0), ("desktop", "a", 0), ("desktop", "a", 0)]
    model = coec.fit(rows(*(("x", 1, *cell) for cell in seen)), chosen)
    new = rows(
        ("same", 1, "Mobile ", "a", 0),
        ("brand", 1, "mobile", "z", 0),
        ("device", 1, "tv", "a", 0),
        ("deep", 9, "mobile", "a", 0),
    )
    found = coec.run(new, chosen, model=model).features["item"].select("item", "click_expected_all")
    wanted = spark.createDataFrame(
        [("same", 1.0), ("brand", 0.5), ("device", 0.25), ("deep", 1.0)], found.columns
    )
    assert_df_equality(found, wanted, ignore_row_order=True, ignore_nullable=True)


def test_one_date_in_the_far_future_changes_nothing(spark):
    rows, chosen = random_log(5, days=3), config(features={"half_lives": ["1d"]})
    future = rows[0] | {"ts": datetime(2250, 1, 1, tzinfo=UTC)}
    clean, dirty = (coec.run(frame(spark, log), chosen) for log in (rows, [*rows, future]))
    assert dirty.summary["as_of"] == str(on(3))
    assert_same(by_key(dirty.features["item"], "item"), by_key(clean.features["item"], "item"))


def test_tags_count_once_each_and_rare_keys_are_not_published(spark):
    tags = [["a", "b", "a"], ["a", None], [], None, ["b", "c"]]
    rows = [{"ts": at(), "position": 1, "click": 1, "tags": each} for each in tags]
    chosen = config(keys={"tag": {"columns": ["tags"], "min_impressions": 2}})
    result = coec.run(frame(spark, rows, SCHEMA + ", tags array<string>"), chosen)
    assert {r.tags: r.impressions_all for r in result.features["tag"].collect()} == {"a": 2, "b": 2}
    assert result.summary["keys"]["tag"]["null_key_impressions"] == 2


def test_a_logged_prediction_takes_the_curves_place(spark):
    rows = [
        {"ts": at(), "item": "a", "position": 1, "click": c, "revenue": p}
        for c, p in [(1, 0.125), (0, None)]
    ]
    chosen = config(actions={"click": {"column": "click", "expected": "revenue"}})
    assert coec.run(frame(spark, rows), chosen).features["item"].first().click_expected_all == 0.625


@pytest.mark.on_sail
def test_a_new_key_starts_from_its_parent(spark):
    rng = random.Random(0)
    rows = [
        {
            "ts": at(),
            "brand": f"b{b}",
            "item": f"{b}-{i}",
            "position": 1,
            "click": int(rng.random() < 0.02 * math.exp(b / 7)),
        }
        for b in range(20)
        for i in range(8)
        for _ in range(1 if i == 0 else 40)
    ]
    rows = [row | {"click": 0} if row["item"].endswith("-0") else row for row in rows]
    keys = {"brand": {"columns": ["brand"]}, "item": {"columns": ["item"], "parent": "brand"}}
    result = coec.run(frame(spark, rows), learning(keys=keys))
    found = by_key(result.features["item"], "item")
    assert found["19-0",]["click_score_3d"] > 3 * found["0-0",]["click_score_3d"]
    assert found["19-0",]["click_coec_3d"] == found["0-0",]["click_coec_3d"]
    served = result.defaults.set_index(["key", "feature"])["value"]["item"]
    assert (served["impressions_3d"], served["click_coec_3d"]) == (0, 1)


def test_a_log_without_time_is_published_as_of_today(spark):
    result = coec.run(
        frame(spark, random_log(6, days=2)).drop("ts"), config(impressions={"timestamp": None})
    )
    assert abs(result.state.as_of - datetime.now(UTC).date()) <= timedelta(1)
    assert sum(row.impressions_all for row in result.features["item"].collect()) == 200


def test_evaluate_scores_later_days_as_the_oracle_does(spark):
    rows = random_log(7, pages=60)
    scores = {r.method: r for r in coec.evaluate(frame(spark, rows), config()).collect()}
    curve = oracle.empirical_curve([r for r in rows if r["ts"] < at(8)], ["click"], [])
    later = [(r["click"], curve["click", r["position"]]) for r in rows if r["ts"] >= at(8)]
    loss = -sum(math.log(p if click else 1 - p) for click, p in later) / len(later)
    assert scores["position"].loss == pytest.approx(loss)
    assert scores["position"].calibration == pytest.approx(
        sum(c for c, _ in later) / sum(p for _, p in later)
    )
    assert scores["score"].loss < min(scores["position"].loss, scores["ctr"].loss)
