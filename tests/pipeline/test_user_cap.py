"""One user's impressions of an item count only up to `quality.max_per_user` in a day."""

from collections import Counter, defaultdict

import pytest

import coec_spark as coec
from tests.helpers import SCHEMA, at, by_key, config, frame, on, random_log

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
ROWS = random_log(0, days=4, pages=40)
BOT = [
    ROWS[0] | {"ts": at(3, seconds=n), "request": f"bot-{n}", "user": "bot", "click": 1}
    for n in range(12)
]


def capped_sums(rows, cap):
    """Impressions and clicks by item."""
    seen = Counter((row["user"], row["item"], row["ts"].date()) for row in rows)
    sums = defaultdict(lambda: [0, 0])
    for row in rows:
        is_somebody = row["user"] not in (None, "", "Guest")
        share = min(1, cap / seen[row["user"], row["item"], row["ts"].date()]) if is_somebody else 1
        sums[row["item"],][0] += share
        sums[row["item"],][1] += share * row["click"]
    return {item: pytest.approx(each) for item, each in sums.items()}


def sums(result):
    table = by_key(result.features["item"], "item")
    return {item: [row["impressions_all"], row["click_actual_all"]] for item, row in table.items()}


@pytest.mark.parametrize("named_in", ["impressions", "curve"])
def test_it_is_on_wherever_a_user_is_named(spark, named_in):
    nobody = [row | {"user": user} for row in BOT[:4] for user in (None, "", "Guest")]
    rows = [*ROWS, *BOT, *(row | {"click": n % 2} for n, row in enumerate(nobody))]
    result = coec.run(frame(spark, rows), config(**{named_in: {"user": "user"}}))
    assert sums(result) == capped_sums(rows, 2)
    shown, clicks = map(sum, zip(*sums(result).values(), strict=True))
    assert result.summary["discounted"] == pytest.approx(
        {"impressions": len(rows) - shown, "click": sum(row["click"] for row in rows) - clicks}
    )
    assert sum(row.click_expected_all for row in result.features["item"].collect()) == (
        pytest.approx(clicks)
    )


def test_events_have_their_impressions_share_and_a_count_has_a_cap_of_its_own(spark):
    rows = [*ROWS, *BOT, BOT[0] | {"user": "once", "request": "once", "item": "new", "click": 1}]
    events = [row for row in rows if row["click"]] + [rows[-1]] * 299
    shop = config(
        impressions={"user": "user"},
        events={"acted": {"match": ["request", "item"], "timestamp": "ts"}},
        actions={"click": {"source": "acted"}, "taps": {"source": "acted", "kind": "count"}},
        quality={"accept_days": [on(3)]},
    )
    result = coec.run(coec.Logs(frame(spark, rows), {"acted": frame(spark, events)}), shop)
    assert sums(result) == capped_sums(rows, 2)
    assert by_key(result.features["item"], "item")["new",]["taps_actual_all"] == pytest.approx(2)


def test_an_update_takes_late_rows_and_a_new_cap_with_no_rebuild(spark):
    rows, shop = [*ROWS, *BOT], config(impressions={"user": "user"})
    first = coec.update(frame(spark, rows[:-9]), config(), None, on(4))
    second = coec.update(frame(spark, rows), shop, first.state, on(4))
    assert sums(second) == capped_sums(rows, 2)
    assert all(
        "bot" not in str(tile.table.read().collect()) for tile in second.state.tiles.values()
    )
    looser = shop.replace(quality={"max_per_user": 3})
    assert sums(coec.update(frame(spark, rows), looser, second.state, on(5))) == capped_sums(
        rows, 3
    )


def test_rows_that_arrive_later_do_not_change_what_was_known(spark):
    rows = [row | {"arrived": at(5)} for row in BOT[2:]] + [*ROWS, *BOT[:2]]
    shop = config(impressions={"user": "user", "arrival": "arrived"})
    result = coec.run(frame(spark, rows, f"{SCHEMA}, arrived timestamp"), shop, on(4))
    assert sums(result) == capped_sums([*ROWS, *BOT[:2]], 2)


@pytest.mark.on_sail
def test_one_id_for_many_visitors_is_named(spark):
    rows = [row | {"user": "0"} for row in ROWS]
    result = coec.run(frame(spark, rows), config(impressions={"user": "user"}))
    assert "stands for many visitors" in result.summary["warnings"][-1]
