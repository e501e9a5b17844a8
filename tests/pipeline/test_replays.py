"""Weeks of daily updates, against the oracle."""

import random
from datetime import timedelta

import pytest

import coec_spark as coec
from tests import oracle
from tests.helpers import (
    ACTIONS,
    assert_same,
    at,
    by_key,
    config,
    debris,
    frame,
    on,
    random_log,
    rewrite_days,
    snapshots,
    write_config,
)

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
PAIR, HALF_LIVES = ["query", "item"], ["3d", "all"]
SETTINGS = {
    "features": {"half_lives": HALF_LIVES},
    "curve": {"refit": "5d", "window": "6d"},
    "events": {"orders": {"path": "orders", "timestamp": "ts", "match": ["request", "item"]}},
    "actions": {"click": ACTIONS["click"], "buy": {"source": "orders", "window": "2d"}},
    "keys": {"pair": {"columns": PAIR}},
}


def late_log(seed, days):
    """Rows arrive up to two days late, and orders follow them by up to two days."""
    rng, rows = random.Random(seed), random_log(seed, days=days, pages=20)
    for row in rows:
        row["arrives"] = oracle.day_of(row) + timedelta(rng.choice([1, 1, 1, 1, 2, 3]))
        row["ordered"] = (
            row["ts"] + timedelta(hours=rng.randrange(48)) if rng.random() < 0.3 else None
        )
    return rows


def orders(rows):
    return [row | {"ts": row["ordered"]} for row in rows if row["ordered"]]


def fit(rows, due):
    window = [row for row in oracle.known(rows, due) if oracle.day_of(row) >= due - timedelta(6)]
    return oracle.delayed_model(window, due, 2)


@pytest.mark.on_sail
def test_thirty_updates_in_a_session_match_the_oracle(spark):
    """With gaps, repeats, late rows, delayed events, refits, and retention."""
    rows, chosen = late_log(0, 42), config(**SETTINGS, update={"late": "2d"})
    models, state = {}, None
    for day in sorted([*range(6, 15), 8, *range(22, 33), 26, *range(35, 43)]):
        arrived = [row for row in rows if row["arrives"] <= on(day)]
        kept = [row for row in arrived if row["ts"] >= at(day - 13)]
        logs = coec.Logs(frame(spark, kept), {"orders": frame(spark, orders(kept))})
        result = coec.update(logs, chosen, state, on(day))
        state = result.state
        for due in map(on, range(6, day + 1, 5)):
            models.setdefault(due, fit(arrived, due))
        wanted = oracle.delayed_features(arrived, PAIR, HALF_LIVES, on(day), models)
        assert_same(by_key(result.features["pair"], *PAIR), wanted)
    assert [model.as_of for model in state.models] == sorted(models)


@pytest.mark.on_sail
def test_forty_updates_with_two_repairs_match_the_oracle(spark, tmp_path):
    """The log keeps 15 days, so each repair refits on days that only the tiles still hold."""
    good, out = late_log(1, 52), tmp_path / "out"
    broken = {on(14): 26, on(31): 44}  # each day, and when it is mended or skipped
    rows = [row | {"click": 1} if oracle.day_of(row) in broken else row for row in good]
    settings = SETTINGS | {
        "update": {"late": "2d", "history": "20d"},
        "quality": {"accept_days": list(broken)},
    }
    models, wanted = {}, {}
    days = [*range(6, 18), 9, *range(21, 35), 30, *range(38, 41), *range(44, 53)]
    assert len(days) == 40
    for day in sorted(days):
        repaired = next((bad for bad, when in broken.items() if when == day), None)
        if repaired == on(14):
            rows = [
                new if oracle.day_of(new) == repaired else old
                for old, new in zip(rows, good, strict=True)
            ]
        elif repaired:
            settings["quality"] = {"skip_days": [repaired]}
        arrived = [row for row in rows if row["arrives"] <= on(day)]
        rewrite_days(tmp_path / "log", [row for row in arrived if row["ts"] >= at(day - 15)])
        rewrite_days(tmp_path / "orders", [o for o in orders(arrived) if o["ts"] >= at(day - 15)])
        job = coec.Job(write_config(tmp_path, **settings), spark)
        summary = job.update(on(day), redo=repaired if repaired == on(14) else None)

        counted = [r for r in arrived if day < 44 or oracle.day_of(r) != on(31)]
        redone = [due for due in models if repaired and repaired < due <= repaired + timedelta(6)]
        for due in map(on, range(6, day + 1, 5)):
            if due in redone or due not in models:
                models[due] = fit(counted, due)
        held = [as_of for as_of in wanted if repaired and as_of > repaired]
        for as_of in (*held, on(day)):
            wanted[as_of] = oracle.delayed_features(counted, PAIR, HALF_LIVES, as_of, models)
        if repaired:
            assert summary["repair"]["models"] == list(map(str, redone)) != []
            assert summary["repair"]["snapshots"] == list(map(str, held))
        assert summary.get("changed_days", []) == []
        found = snapshots(out, "pair", *PAIR)
        assert found.keys() == wanted.keys()
        for as_of in wanted if repaired or day == 52 else [on(day)]:
            assert_same(found[as_of], wanted[as_of])
        assert len(list(out.glob("_state/*/tiles/*"))) <= 20 + 2 + 10
        assert len(list(out.glob("_state/*/checkpoint-*"))) <= 3 + 3  # and the future bases
        assert not debris(out)
