"""An open day is counted again only if its facts have changed, whatever the change."""

import random

import pytest

import coec_spark as coec
from tests import oracle
from tests.helpers import (
    ACTIONS,
    KEYS,
    assert_same,
    at,
    by_key,
    config,
    frame,
    on,
    on_sail,
    random_log,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(3, days=9, pages=12)
ONLY = ROWS[0] | {"ts": at(5), "item": "only", "click": 1, "revenue": 0.1, "position": 1}
CONFIG = config(
    actions=ACTIONS,
    keys=KEYS,
    curve={"refit": "never"},
    update={"late": "3d"},
    features={"half_lives": ["3d", "all"]},
    quality={"max_lost": 1},
)


def assert_is_the_oracles(result, rows, as_of):
    first = [row for row in (*ROWS, ONLY) if row["ts"] < at(7)]
    rates = oracle.empirical_curve(first, list(ACTIONS), [])
    for key, settings in KEYS.items():
        wanted = oracle.features(
            [row for row in rows if row["ts"].date() < as_of],
            settings["columns"],
            list(ACTIONS),
            ["3d", "all"],
            1,
            as_of,
            lambda row, action, _: rates[action, row["position"]],
        )
        assert_same(by_key(result.features[key], *settings["columns"]), wanted)


@pytest.fixture(scope="module")
def state(spark):
    """As of day 7, with days 4 to 6 open."""
    return coec.update(frame(spark, [*ROWS, ONLY]), CONFIG, None, on(7)).state


@pytest.mark.parametrize(
    ("rows", "again"),
    [
        (random.Random(0).sample([*ROWS, ONLY], len(ROWS) + 1), []),
        on_sail([*ROWS, ONLY, ONLY | {"ts": at(4)}], [4]),
        on_sail(ROWS, [5]),
        ([*ROWS, ONLY | {"item": "other"}], [5]),
        on_sail([*ROWS, ONLY | {"position": 2}], [5]),
        ([*ROWS, ONLY | {"revenue": 0.2}], [5]),
        on_sail([*ROWS, ONLY | {"ts": at(6)}], [5, 6]),
        on_sail([row for row in ROWS if row["ts"].date() != on(5)], []),
    ],
    ids=["order", "late row", "lost row", "key", "cell", "amount", "day", "lost day"],
)
def test_only_changed_days_are_counted_again(spark, state, rows, again):
    result = coec.update(frame(spark, rows), CONFIG, state, on(8))
    assert result.summary["counted_days"] == [str(on(day)) for day in (*again, 7)]
    assert_is_the_oracles(result, rows, on(8))


def test_an_action_that_is_taken_back_leaves_exactly_nothing(spark, state):
    later = coec.update(frame(spark, [*ROWS, ONLY]), CONFIG, state, on(8)).state
    mended = frame(spark, [*ROWS, ONLY | {"click": 0, "revenue": None}])
    left = by_key(coec.update(mended, CONFIG, later, on(9)).features["item"], "item")["only",]
    assert [value for name, value in left.items() if "actual" in name] == [0, 0, 0, 0]


@pytest.mark.slow
def test_a_huge_amount_that_is_mended_costs_no_digits(spark, state):
    wrong = ROWS[0] | {"ts": at(7), "revenue": 1e20}
    poisoned = coec.update(frame(spark, [*ROWS, ONLY, wrong]), CONFIG, state, on(8))
    assert_is_the_oracles(poisoned, [*ROWS, ONLY, wrong], on(8))
    mended = coec.update(frame(spark, [*ROWS, ONLY]), CONFIG, poisoned.state, on(9))
    assert_is_the_oracles(mended, [*ROWS, ONLY], on(9))


@pytest.mark.slow
def test_a_new_key_on_old_columns_gets_the_open_days_too(spark, state):
    chosen = CONFIG.replace(keys={"query": {"columns": ["query"]}})
    result = coec.update(frame(spark, [*ROWS, ONLY]), chosen, state, on(8))
    assert_is_the_oracles(result, [*ROWS, ONLY], on(8))
    shown = sum(row.impressions_all for row in result.features["query"].collect())
    assert shown == sum(row["ts"] < at(8) and bool(row["query"]) for row in (*ROWS, ONLY))
