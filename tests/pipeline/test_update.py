from dataclasses import replace
from datetime import date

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
    random_log,
)

pytestmark = pytest.mark.end_to_end
SHORT = {"update": {"late": "2d"}, "features": {"half_lives": ["3d", "all"]}}


@pytest.mark.on_sail
def test_with_a_fixed_curve_and_k_it_matches_run(spark, tmp_path):
    (tmp_path / "curve.csv").write_text("position,action,rate\n1,click,0.4\n2,click,0.2")
    chosen = config(
        **SHORT, curve={"method": "fixed", "path": tmp_path / "curve.csv", "refit": "2d"}
    )
    log, state = frame(spark, random_log(1)), None
    for day in (3, 7, 10):
        result = coec.update(log, chosen, state, on(day))
        state = result.state
    assert_same(
        by_key(result.features["item"], "item"),
        by_key(coec.run(log, chosen).features["item"], "item"),
    )


@pytest.mark.slow
def test_with_the_same_model_every_stat_matches_run(spark):
    chosen = learning(update=SHORT["update"], curve={"refit": "never"})
    log, state = frame(spark, random_log(1)), None
    for day in (6, 7, 10):
        result = coec.update(log, chosen, state, on(day))
        state = result.state
    whole = coec.run(log, chosen, model=result.model)
    assert_same(*(by_key(r.features["pair"], "query", "item") for r in (result, whole)))


ROWS = random_log(2, days=12, pages=40)
NEVER = {**SHORT, "curve": {"refit": "never"}}


@pytest.fixture(scope="module")
def state(spark):
    """As of day 10, with days 8 and 9 open."""
    return coec.run(frame(spark, ROWS), config(**NEVER), on(10)).state


def test_rows_for_a_closed_day_and_days_with_no_rows_are_reported(spark, state):
    late = ROWS[0] | {"ts": at(6), "click": 1}
    result = coec.update(frame(spark, [*ROWS, late]), config(**NEVER), state, on(14))
    assert result.summary["late"] == {str(on(6)): {"impressions": 1, "click": 1}}
    assert result.summary["empty_days"] == [str(on(12)), str(on(13))]
    assert len(result.summary["warnings"]) == 2
    assert sum(row.impressions_all for row in result.features["item"].collect()) == len(ROWS)


def test_an_open_day_that_lost_rows_fails(spark, state):
    thinned = [row for row in ROWS if not at(8) <= row["ts"] < at(8.5)]
    with pytest.raises(coec.DataError, match=f"{on(8)} is still open, and has lost rows"):
        coec.update(frame(spark, thinned), config(**NEVER), state, on(11))


@pytest.mark.on_sail
def test_a_day_without_its_clicks_fails_until_it_is_left_out(spark, state):
    broken = frame(spark, [row | {"click": 0} if row["ts"] >= at(11) else row for row in ROWS])
    with pytest.raises(coec.DataError, match=rf'(?s)click: 0, where.*skip_days = \["{on(11)}"\]'):
        coec.update(broken, config(**NEVER), state, on(12))
    result = coec.update(broken, config(**NEVER, quality={"skip_days": [on(11)]}), state, on(12))
    assert result.summary["rows"]["filtered_by"]["skipped day"] == 160


@pytest.mark.on_sail
def test_a_day_without_revenue_fails_only_beyond_chance(spark):
    chosen = config(**SHORT, curve={"refit": "never"}, actions=ACTIONS)
    rows = random_log(4, days=7, pages=150)
    state = coec.run(frame(spark, rows), chosen, on(6)).state
    old = [row for row in rows if row["ts"] < at(6)]
    unpaid = [row | {"revenue": None} for row in rows if row["ts"] >= at(6)]
    quiet = coec.update(frame(spark, old + unpaid[:16]), chosen, state, on(7))
    assert quiet.summary["days"][str(on(6))]["revenue"]["expected"] > 50
    with pytest.raises(coec.DataError, match="rows with revenue: 0, where"):
        coec.update(frame(spark, old + unpaid), chosen, state, on(7))


def test_a_new_key_is_filled_from_what_the_log_still_holds(spark, state):
    kept = [row for row in ROWS if row["ts"] >= at(2)]
    keys = {"item": KEYS["item"], "maker": {"columns": ["maker"]}}
    chosen = config(**NEVER, keys=keys, impressions={"columns": {"maker": "upper(brand)"}})
    result = coec.update(frame(spark, kept), chosen, state, on(12))
    shown = {
        key: sum(row.impressions_all for row in result.features[key].collect()) for key in keys
    }
    assert shown == {"item": len(ROWS), "maker": len(kept)}
    assert f"lack {on(0)} to {on(1)}" in result.summary["warnings"][-1]


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        ({"timezone": "Asia/Tokyo"}, "timezone"),
        ({"impressions": {"where": "position < 3"}}, "impressions"),
        ({"impressions": {"columns": {"item": "lower(item)"}}}, "impressions.columns.item"),
        (
            {"impressions": {"columns": {"position": "position + 1"}}},
            "impressions.columns.position",
        ),
        ({"keys": {"item": {"columns": ["brand"]}}}, "keys.item"),
        ({"actions": {"click": {"column": "click", "kind": "count"}}}, "actions.click"),
        (
            {"quality": {"skip_days": [on(7)]}, "update": {"late": "2d", "history": "3d"}},
            "quality.skip_days",
        ),
    ],
)
def test_a_change_of_meaning_is_refused(spark, state, change, setting):
    with pytest.raises(coec.ConfigError, match=f"^{setting}: .*--rebuild"):
        coec.update(frame(spark, ROWS), config(**NEVER | change), state, on(11))


def test_a_date_in_the_future_cannot_silence_later_updates(spark, state):
    ahead = replace(state, as_of=date(2250, 1, 1))
    with pytest.raises(coec.ConfigError, match="before the last update, 2250"):
        coec.update(frame(spark, ROWS), config(**NEVER), ahead)


def test_going_back_in_time_is_refused(spark, state):
    with pytest.raises(coec.ConfigError, match="before the last update"):
        coec.update(frame(spark, ROWS), config(**NEVER), state, on(9))
