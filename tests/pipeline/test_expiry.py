"""`expire`, on keys that come and go, is the same in every job."""

import random

import pytest

import coec_spark as coec
from coec_spark.days import to_day
from tests import oracle
from tests.helpers import assert_same, at, by_key, config, frame, on, random_log

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
RNG, DAYS, HALF_LIVES = random.Random(0), 3, ["4d", "all"]
ROWS = [row | {"query": f"q{RNG.randrange(8)}"} for row in random_log(0, days=16, pages=6)]
PAIR = ["query", "item"]


@pytest.fixture
def expiring(tmp_path):
    (tmp_path / "curve.csv").write_text("position,action,rate\n1,click,0.25")
    return config(
        curve={"method": "fixed", "path": tmp_path / "curve.csv", "refit": "never"},
        keys={"pair": {"columns": PAIR, "expire": f"{DAYS}d"}, "item": {"columns": ["item"]}},
        features={"half_lives": HALF_LIVES},
        update={"late": "1d", "history": "2d"},
    )


def wanted(day, key=PAIR, rows=None):
    rows = rows or oracle.unexpired(ROWS, key, DAYS, on(day))
    return oracle.features(rows, key, ["click"], HALF_LIVES, 1, on(day), lambda *_: 0.25)


def test_a_key_that_has_expired_is_dropped_and_starts_afresh(spark, expiring):
    log = frame(spark, ROWS)
    assert len(wanted(16)) < len(wanted(16, rows=ROWS))
    assert_same(by_key(coec.run(log, expiring).features["pair"], *PAIR), wanted(16))
    state = coec.run(log, expiring, on(5)).state
    for day in (7, 12, 16):
        result = coec.update(log, expiring, state, on(day))
        state = result.state
        assert_same(by_key(result.features["pair"], *PAIR), wanted(day))
    assert_same(by_key(result.features["item"], "item"), wanted(16, ["item"], ROWS))
    newest = state.checkpoints[-1]
    assert newest.sums["pair"].read().count() == len(wanted(newest.before - to_day(on(0))))


def test_a_training_set_follows_the_same_lives(spark, expiring):
    asked = [
        {"ts": at(day), "query": query, "item": item, "request": f"{day} {query} {item}"}
        for day in (4, 9, 10, 16)
        for query, item in wanted(16, rows=ROWS)
    ]
    built = coec.training_set(frame(spark, ROWS), expiring, frame(spark, asked)).collect()
    tables = {day: wanted(day) for day in (4, 9, 10, 16)}
    assert len(built) == len(asked)
    for row in built:
        sums = tables[int(row.request.split()[0])].get((row.query, row.item), {})
        assert row.pair_impressions_4d == pytest.approx(sums.get("impressions_4d", 0), rel=1e-9)


def test_expire_needs_a_time():
    with pytest.raises(coec.ConfigError, match=r"keys\.item\.expire: it needs impressions"):
        config(impressions={"timestamp": None}, keys={"item": {"columns": "item", "expire": "3d"}})
