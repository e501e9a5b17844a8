"""Every config under conf/, on the public logs or on a few rows in the vendor's format."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.helpers import read

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
NOON = 1_772_366_400


@pytest.fixture
def run(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "conf", tmp_path / "conf")

    def run(name, logs=None, status=0, init=False):
        for folder, records in (logs or {}).items():
            (tmp_path / "data" / folder).mkdir(parents=True)
            (tmp_path / "data" / folder / "part.jsonl").write_text(
                "\n".join(map(json.dumps, records))
            )
        config = tmp_path / ("coec.toml" if init else f"conf/{name}.toml")
        if init:
            assert cli("init", tmp_path / "data" / name, "--to", config).status == 0
        outcome = cli("run", config, "--json")
        return outcome.err if status == outcome.status != 0 else outcome.json

    return run


def actual(summary):
    return {action: round(sums["actual"], 2) for action, sums in summary["actions"].items()}


@pytest.mark.parametrize(
    ("name", "impressions", "actions"),
    [
        ("expedia", 24_577, {"click": 1_155, "booking": 715, "revenue": 270_433.83}),
        ("zozo", 20_000, {"click": 80}),
        ("yandex", 350_640, {"click": 42_703}),
        ("trivago", 36_668, {}),
        ("clara", 159_070, {}),
        ("kdd2012", 12_306, {"click": 573}),
        ("ubi", 1_999, {"click": 168}),  # distinct, and on an impression
    ],
)
@pytest.mark.compiled
def test_public_logs_give_their_known_totals(
    run, public_logs, tmp_path, name, impressions, actions
):
    (tmp_path / "data").symlink_to(public_logs)
    summary = run(name)
    curve = read(tmp_path / f"out/{name}/curve/as_of={summary['as_of']}")
    assert sum(cell["impressions"] for cell in curve if cell["action"] == "click") == impressions
    assert actual(summary).items() >= actions.items()
    assert (summary["rows"]["rejected"], summary["broken_days"]) == (0, {})
    assert all(0 < cell["rate"] < float("inf") for cell in curve)


@pytest.mark.parametrize(
    ("logs", "impressions", "actions"),
    [
        (["expedia.csv"], 24_577, {"click": 1_155, "booking": 715, "revenue": 270_433.83}),
        (["zozo_random.csv", "zozo_bandit.csv"], 20_000, {"click": 80}),
        (["yandex.jsonl"], 350_640, {"click": 42_703}),
        (["trivago.csv"], 36_668, {"click": 1_606}),
        (["clara_pages.jsonl", "clara_grades.jsonl"], 159_070, {"click": 4_646}),
        (["ubi.ndjson"], 1_999, {"click": 168, "cart": 108}),
    ],
)
@pytest.mark.on_sail
def test_init_on_public_logs(cli, public_logs, tmp_path, logs, impressions, actions):
    paths, config = (public_logs / f"{log}.gz" for log in logs), tmp_path / "coec.toml"
    assert cli("init", *paths, "--to", config, "--json").json["to_fill_in"] == []
    summary = cli("run", config, "--json").json
    assert (summary["rows"]["used"], actual(summary)) == (impressions, actions)


def ga4_event(name, second, *items, user="1.2", **more):
    time = {"event_date": "20260301", "event_timestamp": str((NOON + second) * 10**6)}
    return time | {"event_name": name, "user_pseudo_id": user, "items": items} | more


def listed(item, index, name="Search"):
    return {"item_id": item, "item_list_name": name, "item_list_index": str(index)}


def test_ga4_of_before_the_batch_columns(run):
    bought = [{"item_id": item, "item_revenue": 9.5} for item in ("a", "b", "(not set)")]
    shown = listed("a", 1), listed("b", 2), listed("c", "(not set)"), listed("(not set)", 4)
    events = [
        ga4_event("page_view", 0),
        ga4_event("view_item_list", 0, *shown),
        ga4_event("select_item", 5, listed("b", 1), listed("(not set)", 4)),
        ga4_event("purchase", 900, *bought),
    ]
    summary = run("ga4", {"ga4": events})
    assert (summary["rows"]["used"], summary["keys"]["item"]["rows"]) == (3, 2)
    assert actual(summary) == {"click": 1, "purchase": 1, "revenue": 9.5}


def test_ga4_orders_a_batch_and_counts_an_order_once_in_dollars(run, tmp_path):
    def order(second, user, transaction, *prices):
        lines = [{"item_id": "a", "item_revenue": n, "item_revenue_in_usd": d} for n, d in prices]
        ecommerce = {"transaction_id": transaction}
        return ga4_event("purchase", second, *lines, user=user, ecommerce=ecommerce)

    events = [
        ga4_event(name, second, item, user=user, batch_event_index=index)
        | {"device": {"category": "mobile"}, "ecommerce": {"transaction_id": "(not set)"}}
        for user in ("tokyo", "paris")
        for name, second, index, item in [
            ("view_item_list", 0, "1", listed("a", 8)),
            ("select_item", 20, "9", listed("a", 8)),
            ("view_item_list", 20, "10", listed("a", 1, "Recently viewed")),
        ]
    ]
    two_sizes = (1500, 10.0), (1500, 10.0)
    events += [order(second, "tokyo", "t1", *two_sizes) for second in (60, 90)]
    events += [order(second, "paris", "(not set)", (5, 5.5)) for second in (60, 90)]
    summary = run("ga4", {"ga4": events})
    assert actual(summary) == {"click": 2, "purchase": 2, "revenue": 31}
    curve = read(tmp_path / f"out/ga4/curve/as_of={summary['as_of']}")
    assert {(cell["item_list"], cell["position"]) for cell in curve if cell["actual"]} == {
        ("search", 8)
    }


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"item_revenue_in_usd": 10.0}, {}),
        ({}, {"event_params": [{"key": "currency", "value": {"string_value": "JPY"}}]}),
    ],
)
def test_ga4_never_adds_two_currencies(run, first, second):
    events = [
        ga4_event("view_item_list", 0, listed("a", 1)),
        ga4_event("select_item", 5, listed("a", 1)),
        ga4_event("purchase", 60, {"item_id": "a", "item_revenue": 10.0} | first),
        ga4_event("purchase", 90, {"item_id": "a", "item_revenue": 1500.0}, **second),
    ]
    assert "1 x revenue_in_one_currency is not" in run("ga4", {"ga4": events}, status=3)


def test_init_knows_ga4_and_leaves_out_the_actions_that_it_lacks(run):
    events = [
        ga4_event("view_item_list", 0, listed("a", 1), listed("b", 2)),
        ga4_event("select_item", 5, listed("b", 2)),
    ]
    summary = run("ga4", {"ga4": events}, init=True)
    assert (summary["rows"]["used"], actual(summary)) == (2, {"click": 1})


def test_ubi_with_few_of_its_fields(run, tmp_path):
    def event(name, item, **position):
        attributes = {"object": {"object_id": item}, "position": position}
        return required | {"action_name": name, "query_id": "q", "event_attributes": attributes}

    required = {"action_name": "impression", "timestamp": "2026-03-01T12:00:00+01:00"}
    events = [required, event("impression", 1, ordinal=1), event("impression", 2, ordinal=2)]
    events += [event(name, 2, xy={"x": 1, "y": 2}) for name in ("click", "add_to_cart")]
    events += [required | {"action_name": "click"}, event("impression", 3, xy={"x": 1, "y": 2})]
    (tmp_path / "data").mkdir()
    lines = "\n".join(map(json.dumps, events))
    (tmp_path / "data/ubi.ndjson.gz").write_bytes(gzip.compress(lines.encode()))
    summary = run("ubi")
    assert (summary["rows"]["used"], summary["rows"]["rejected"]) == (2, 0)
    assert actual(summary) == {"click": 1, "cart": 1}


def test_metarank_without_fields_in_each_spelling_of_time(run):
    times = [NOON * 1000, f"{NOON}000", "2026-03-01T12:00:00Z"]
    events = []
    for ranking, (shown, clicked) in enumerate(zip(times, times[1:] + times[:1], strict=True)):
        page = {"event": "ranking", "id": f"r{ranking}", "items": [{"id": "a"}, {"id": "b"}]}
        click = {"event": "interaction", "ranking": page["id"], "type": "click", "item": "b"}
        events += [page | {"timestamp": shown}, click | {"id": "i", "timestamp": clicked}]
    summary = run("metarank", {"metarank": events})
    assert (summary["rows"]["used"], actual(summary)) == (6, {"click": 3})
    assert [key["rows"] for key in summary["keys"].values()] == [2, 0]


@pytest.mark.parametrize("init", [False, True])
def test_metarank(run, init):
    page = {
        "event": "ranking",
        "id": "r",
        "timestamp": NOON * 1000,
        "items": [{"id": "a"}, {"id": "b"}],
    }
    page["fields"] = [{"name": "age", "value": 3}, {"name": "query", "value": "cat"}]
    click = {"event": "interaction", "id": "i", "ranking": "r", "type": "click", "item": "b"}
    clicks = [
        click | {"timestamp": "2026-03-01T12:00:09Z"},
        click | {"timestamp": f"{NOON}999", "ranking": "unknown"},
    ]
    colours = [{"name": "colour", "value": ["white", "black"]}]
    item = {"event": "item", "id": "m", "timestamp": NOON * 1000, "item": "a", "fields": colours}
    summary = run("metarank", {"metarank": [item, page, page, *clicks]}, init=init)
    assert (summary["keys"]["query_item"]["rows"], summary["rows"]["used"], actual(summary)) == (
        2,
        2,
        {"click": 1},
    )
    assert summary["sources"]["events.interactions"]["unmatched"] == 1


def test_cross_sell(run):
    page = {
        "ts": NOON,
        "request_id": 1,
        "user_id": 5,
        "anchor_id": "tent",
        "widget": "bundle",
        "items": ["peg", "mat"],
    }
    logs = {
        "widgets": [page],
        "clicks": [{"ts": NOON + 3, "request_id": "1", "item_id": "mat"}],
        "orders": [
            {"ts": NOON + 600, "user_id": 5, "item_id": item, "price": 20} for item in page["items"]
        ],
        "catalogue": [{"changed_at": "2026-01-01", "item_id": "mat", "category": "sleep"}],
    }
    summary = run("cross_sell", {f"cross_sell/{name}": rows for name, rows in logs.items()})
    assert actual(summary) == {"click": 1, "revenue": 20}
    assert [key["rows"] for key in summary["keys"].values()] == [1, 2, 2]
