"""What `coec init` proposes, and the totals that its config gives unedited."""

import gzip
import json
from datetime import timedelta

import pandas as pd
import pytest

import coec_spark as coec
from tests.helpers import at, random_log

pytestmark = pytest.mark.end_to_end
ROWS = pd.DataFrame(random_log(0, days=2, pages=15)).assign(query="shoes")
CLICKS = ROWS[ROWS.click == 1]
TOTALS = {"impressions": len(ROWS), "click": len(CLICKS)}


@pytest.fixture
def init(spark, tmp_path):
    """Saves frames, and gives the proposed config and the summary of the guesses."""

    def init(files, **reading):
        for name, content in files.items():
            if name.endswith(".jsonl"):
                content.to_json(tmp_path / name, orient="records", lines=True, date_format="iso")
            elif isinstance(content, pd.DataFrame):
                content.to_csv(tmp_path / name, index=False)
            else:
                (tmp_path / name).write_text(content)
        logs, to = [tmp_path / name for name in files], tmp_path / "coec.toml"
        proposed = coec.Job.init(logs, to, spark, **reading)
        return coec.Config.load(to), proposed

    return init


@pytest.fixture
def totals(spark):
    def totals(config):
        job = coec.Job(config.replace(features={"stats": ["actual"], "smoothing": 1}), spark)
        actions = {name: round(s["actual"], 2) for name, s in job.run()["actions"].items()}
        shown = sum(row.impressions_all for row in job.features("item").collect())
        return {"impressions": shown} | actions

    return totals


def passed_over(proposed):
    return [guess["why"] for guess in proposed["guesses"] if guess["value"] is None]


def pages(**columns):
    groups = [page for _, page in ROWS.groupby("request")]
    return pd.DataFrame({name: list(map(value, groups)) for name, value in columns.items()})


@pytest.mark.parametrize(
    ("times", "timestamp", "arrival"),
    [
        ("received_at,shown_at", "shown_at", "received_at"),
        ("ingest_time,date", "date", "ingest_time"),
        ("collector_tstamp,derived_tstamp", "derived_tstamp", "collector_tstamp"),
        ("loaded_at", "loaded_at", None),
        ("brand", None, None),
    ],
)
@pytest.mark.slow
def test_times_and_limits(init, tmp_path, times, timestamp, arrival):
    proposed, _ = init({"log.csv": f"query,item,position,revenue,{times}\n"})
    assert (proposed.impressions.timestamp, proposed.impressions.arrival) == (timestamp, arrival)
    assert (proposed.keys["item"].expire, proposed.output.keep) == (None, None)
    text = (path := tmp_path / "coec.toml").read_text()
    assert "_file" not in text
    path.write_text(text.replace("# expire", "expire").replace("# keep", "keep"))
    limited = coec.Config.load(path)
    limits = [*(key.expire for key in limited.keys.values()), limited.output.keep]
    assert limits == (["180d", "180d", "30d"] if timestamp else [None] * 3)


def test_the_rankers_score_and_the_user(init):
    config, _ = init({"log.csv": "item,position,click,review_score,Model Score,visitor_id\n"})
    assert (config.impressions.ranker_score, config.user) == ("Model Score", "visitor_id")


def _clicked(page, column):
    return list(page[column][page.click == 1])


SHAPES = {
    "structs.jsonl": pages(
        clicked=lambda page: bool(page.click.any()),
        results=lambda p: [{"id": r.item, "clicked": bool(r.click)} for r in p.itertuples()],
    ),
    "ids.jsonl": pages(shown=lambda p: list(p["item"]), clicks=lambda p: _clicked(p, "item")),
    "flags.jsonl": pages(items=lambda p: list(p["item"]), labels=lambda p: list(p.click)),
    "positions.csv": pages(
        impressions=lambda p: ";".join(p["item"]),
        click_positions=lambda p: json.dumps(_clicked(p, "position")),
    ),
    "labelled.csv": pages(
        user=lambda p: p.request.iloc[0],
        impressions=lambda p: " ".join(p["item"] + "-" + p.click.astype(str)),
    ),
    "events.csv": pd.concat(
        [
            ROWS.assign(event_type="impression"),
            CLICKS.assign(event_type="Click", position=None, ts=CLICKS.ts + timedelta(seconds=5)),
        ]
    )[["ts", "event_type", "request", "item", "position"]].rename(columns={"request": "requestId"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_pages_and_streams(init, totals, name):
    config, proposed = init({name: SHAPES[name]})
    assert (proposed["to_fill_in"], totals(config)) == ([], TOTALS)


@pytest.mark.slow
def test_values_overrule_names(init):
    log = pd.concat([ROWS[["item", "position"]]] * 2, ignore_index=True)
    log = log.assign(rank="high", ts="soon", seen=at(), impressions="a|b", user_id="guest")
    log = log.assign(clicks=[0] * (len(log) - 1) + [3], request_id=1, device=log.index, random="b")
    config, proposed = init({"log.csv": log.rename(columns={"position": "slot"})})
    source = config.impressions
    assert (source.position, source.timestamp, config.actions["click"].kind) == (
        "slot",
        "seen",
        "count",
    )
    assert not (source.count or source.page or config.user or config.context)
    assert {why.split(":")[0] for why in passed_over(proposed)} == {
        f"not {name}"
        for name in ("rank", "ts", "impressions", "user_id", "request_id", "device", "random")
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "time_format"), [("11/14/2019", "M/d/yyyy h:mm:ss a"), ("11/12/2019", "FILL_IN")]
)
def test_the_order_of_day_and_month(init, later, time_format):
    rows = f"when,item,position,click\n11/11/2019 9:05:58 AM,a,1,1\n{later} 1:00:00 PM,a,2,0\n"
    config, proposed = init({"log.csv": rows})
    assert (config.impressions.timestamp, config.impressions.time_format) == ("when", time_format)
    assert bool(proposed["to_fill_in"]) == (time_format == "FILL_IN")


@pytest.mark.slow
def test_second_pages_and_spellings(init, spark):
    log = ROWS[["item", "click"]].assign(
        page=(ROWS.position + 1) // 2,
        position=(ROWS.position + 1) % 2 + 1,
        search_term=["Red  shoes ", "red shoes"] * (len(ROWS) // 2),
    )
    config, _ = init({"log.csv": log})
    (job := coec.Job(config, spark)).run()
    assert list(job.model().curve_table().to_pandas().position) == [1, 2, 3, 4]
    assert {row["query"] for row in job.features("query_item").collect()} == {"red shoes"}


@pytest.mark.slow
def test_several_logs_are_joined(init, totals):
    rows = ROWS.rename(columns={"request": "request_id", "user": "user_id"})
    clicks, orders = rows[rows.click == 1], rows[rows.revenue > 0]
    config, proposed = init(
        {
            "catalogue.csv": rows[["item", "brand"]].drop_duplicates(),
            "clicks.csv": clicks[["ts", "request_id", "item"]].rename(columns={"item": "sku"}),
            "orders.jsonl": orders[["ts", "request_id", "item"]].assign(price=orders.revenue),
            "shown.csv": rows[["ts", "request_id", "item", "position"]],
            "requests.csv": rows[["request_id", "query", "device"]].drop_duplicates(),
            "other_carts.csv": clicks[["ts", "item"]].assign(request_id="elsewhere"),
        }
    )
    assert (set(config.keys), config.context) == ({"item", "brand", "query_item"}, ["device"])
    assert passed_over(proposed) == [
        "not other_carts: it shares no item with a page, user or session"
    ]
    wanted = {"order": len(orders), "revenue": round(orders.revenue.sum(), 2)}
    assert totals(config) == TOTALS | wanted


def test_a_file_whose_name_does_not_tell_its_format_and_that_has_no_header(cli, tmp_path):
    (log := tmp_path / "x.gz").write_bytes(gzip.compress(b"0\tU1\tN7\n1\tU2\tN8\n"))
    command = ("init", log, "--to", tmp_path / "coec.toml")
    assert "--format" in cli(*command).err
    printed = cli(*command, "--format", "csv").out
    assert all(f"Fill in {what}" in printed for what in ("the position", "an action", "the item"))
    assert coec.Config.load(tmp_path / "coec.toml").impressions.options == {"header": False}
