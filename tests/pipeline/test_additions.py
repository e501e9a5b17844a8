"""A new key, action or half-life is filled in, and what was there stays as it was."""

import pytest

import coec_spark as coec
from tests.helpers import (
    ACTIONS,
    KEYS,
    assert_same,
    at,
    by_key,
    config,
    frame,
    learning,
    on,
    orders_of,
    random_log,
)

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
ROWS = random_log(0, days=12, pages=12)
DAILY = {"update": {"late": "1d", "history": "4d"}, "curve": {"refit": "3d", "window": "4d"}}
MORE = DAILY | {
    "actions": ACTIONS,
    "keys": {"item": KEYS["item"], "brand": {"columns": ["brand"]}},
    "features": {"half_lives": ["all", "2d"]},
}


def updated(log, chosen, days, state=None):
    for day in days:
        result = coec.update(log, chosen, state, on(day))
        state = result.state
    return result


@pytest.fixture(scope="module")
def state(spark):
    """As of day 10: days 0 to 2 are in the base, and the others in tiles."""
    return updated(frame(spark, ROWS), config(**DAILY), (7, 10)).state


def test_additions_are_as_if_they_had_always_been_there(spark, state):
    log = frame(spark, ROWS)
    found, wanted = (
        updated(log, config(**MORE), (11, 12), state),
        updated(log, config(**MORE), (7, 12)),
    )
    for key in MORE["keys"]:
        assert_same(by_key(found.features[key], key), by_key(wanted.features[key], key))
    assert found.summary["warnings"] == []


def test_days_that_the_log_has_lost_are_named_and_expect_nothing(spark, state):
    kept = [row for row in ROWS if row["ts"] >= at(5)]
    result = updated(frame(spark, kept), config(**MORE), [11], state)
    found = by_key(result.features["item"], "item")
    before = by_key(
        updated(frame(spark, kept), config(**DAILY), [11], state).features["item"], "item"
    )
    assert_same({item: {n: found[item][n] for n in row} for item, row in before.items()}, before)
    assert f"may lack {on(0)} to {on(4)}" in result.summary["warnings"][-1]

    def total(name):
        return sum(row[name] for row in found.values())

    revenue = sum(row["revenue"] or 0 for row in kept if row["ts"] < at(11))
    assert total("revenue_actual_all") == pytest.approx(revenue)
    assert total("revenue_expected_all") == pytest.approx(revenue, rel=0.25)
    assert total("impressions_2d") == pytest.approx(48 * sum(0.5 ** (age / 2) for age in range(8)))


@pytest.mark.on_sail
def test_an_action_that_was_removed_comes_back_with_its_new_meaning(spark):
    log, again = frame(spark, ROWS), ACTIONS | {"revenue": {"column": "position", "kind": "count"}}
    state = updated(log, config(**DAILY, actions=ACTIONS), [7]).state
    state = updated(log, config(**DAILY), [7], state).state
    found = updated(log, config(**DAILY, actions=again), [8], state).features["item"].collect()
    assert sum(row.revenue_actual_all for row in found) == 8 * 12 * (1 + 2 + 3 + 4)


@pytest.mark.on_sail
def test_a_delayed_action_reopens_the_days_that_its_window_covers(spark):
    logs = coec.Logs(frame(spark, ROWS), {"orders": frame(spark, orders_of(ROWS))})
    daily = {"update": {"late": "0d"}, "curve": {"refit": "never"}}
    delayed = config(
        **daily,
        events={"orders": {"timestamp": "ts", "match": ["request", "item"]}},
        actions={"click": ACTIONS["click"], "buy": {"source": "orders", "window": "2d"}},
    )
    found = updated(logs, delayed, (8, 9), updated(logs, config(**daily), [7]).state)
    wanted = updated(logs, delayed, (7, 9))
    assert_same(by_key(found.features["item"], "item"), by_key(wanted.features["item"], "item"))


@pytest.mark.on_sail
def test_a_new_half_life_and_action_leave_the_other_scores_alone(spark):
    log, keys = frame(spark, ROWS), {"item": KEYS["item"]}
    plain = learning(keys=keys)
    more = learning(keys=keys, actions=ACTIONS, features={"half_lives": ["3d", "all"]})
    state = updated(log, plain, [7]).state
    before, found = (
        by_key(updated(log, c, [9], state).features["item"], "item") for c in (plain, more)
    )
    assert_same({item: {n: found[item][n] for n in row} for item, row in before.items()}, before)
    assert len({row["revenue_score_all"] for row in found.values()}) == 9


@pytest.mark.on_sail
def test_rows_newly_marked_as_randomized_reach_the_next_refit(spark):
    log, curve = frame(spark, ROWS), DAILY["curve"] | {"context": []}
    plain = learning(**DAILY | {"curve": curve}, features={"stats": ["coec"], "smoothing": 1})
    marked = plain.replace(curve={"randomized": "device = 'mobile'"})
    found = updated(log, marked, [10], updated(log, plain, [7]).state)
    wanted = updated(log, marked, (7, 10))
    assert found.model.cells["rate"].tolist() == pytest.approx(wanted.model.cells["rate"].tolist())
    assert found.summary["changed_days"] == []


@pytest.mark.on_sail
def test_a_new_action_whose_event_never_occurs_is_refused(spark, state):
    mistyped = config(
        **DAILY,
        events={"orders": {"timestamp": "ts", "match": ["request", "item"], "type": "brand"}},
        actions={"click": ACTIONS["click"], "buy": {"source": "orders", "event": "by"}},
    )
    logs = coec.Logs(frame(spark, ROWS), {"orders": frame(spark, ROWS)})
    with pytest.raises(coec.DataError, match="'by' never occurs"):
        coec.update(logs, mistyped, state, on(11))
