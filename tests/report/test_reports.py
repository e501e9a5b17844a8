"""Ranking, exporting and the page, on a log whose text is hostile."""

import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from coec_spark.report import opensearch
from tests.evaluation.test_reorder import one_page
from tests.helpers import ALL_STATS, KEYS, on, random_log, read, write_config, write_days

SCRIPT = "</script><img src=x onerror=document.title='owned'>"
QUERIES = {"shoes": SCRIPT, "hats": "=1+1", "bags": "[bold]x\x1b[2Jé", None: "plain"}
LEARNT = {"smoothing": "auto", "stats": ["actual", "expected", "coec", "score"]}


@pytest.fixture(scope="module")
def shop(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    hostile = {"000": SCRIPT + "\x00", "001": "@cmd"}
    rows = [
        row
        | {
            "query": QUERIES[row["query"]],
            "item": hostile.get(row["item"], row["item"]),
            "device": SCRIPT,
        }
        for row in random_log(0, pages=60)
    ]
    write_days(folder / "log", rows)
    config = write_config(
        folder,
        keys={"query_brand": {"columns": ["query", "brand"]}, **KEYS},
        features=LEARNT,
        curve={"context": ["device"], "unit": "pair"},
        impressions={"page": "request"},
    )
    assert cli("run", config).status == 0
    return config


def published(shop, key):
    return read(shop.parent / f"out/features/{key}/as_of={on(10)}")


def test_rank_lists_by_any_stat(cli, shop):
    for by, column in [("score", "click_score_all"), ("impressions_all", "impressions_all")]:
        wanted = sorted(published(shop, "item"), key=lambda row: (-row[column], row["item"]))[:3]
        found = cli("rank", shop, "--key", "item", "--by", by, "--top", 3, "--json").json
        assert [row["item"] for row in found] == [row["item"] for row in wanted]


def test_rank_reorders_candidates_and_gives_unseen_ones_the_defaults(cli, shop):
    command = ("rank", shop, "--key", "pair", "--candidates", "002,new,008")
    found = cli(*command, "--where", "query = '=1+1'", "--json").json
    assert [(row["item"], row["impressions"] > 0) for row in found] == [
        ("008", True),
        ("new", False),
        ("002", True),
    ]
    assert "choose one query" in cli(*command).err


def test_rank_cautiously_follows_the_rule(cli, shop):
    given = ["002", "007", "008", "new", "newer"]
    command = ("rank", shop, "--key", "item", "--candidates", ",".join(given), "--json")
    by_score = {row["item"]: (row["score"], row["low"], row["high"]) for row in cli(*command).json}
    cautious = [row["item"] for row in cli(*command, "--cautious").json]
    assert cautious == [given[index] for index in one_page([by_score[item] for item in given])]
    assert cautious not in (given, list(by_score))


@pytest.mark.on_sail
def test_intervals_that_were_not_published_are_worked_out(cli, shop, tmp_path):
    whole = write_config(
        tmp_path,
        keys=KEYS,
        features=LEARNT | {"stats": ALL_STATS},
        curve={"context": ["device"]},
        impressions={"path": shop.parent / "log"},
    )
    cli("run", whole)
    exact, derived = (cli("rank", c, "--key", "item", "--json").json for c in (whole, shop))
    for end in ("low", "high"):
        assert [row[end] for row in derived] == pytest.approx([row[end] for row in exact])


def test_rank_needs_no_spark_and_no_unicode_terminal(shop):
    code = "import sys; sys.modules['pyspark'] = None; from coec_spark.cli.app import main; main()"
    command = [sys.executable, "-c", code, "rank", shop, "--key", "pair", "--top", "99"]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert r"[bold]x\x1b[2J\xe9" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--key", "itme"], "did you mean 'item'"),
        (["--key", "item", "--where", "nope"], "--where"),
        (["--key", "item", "--by", "scor"], "'score'"),
        (["--key", "item", "--cautious"], "give --candidates"),
        (["--key", "item", "--cautious", "--candidates", "a", "--by", "coec"], "orders by score"),
    ],
)
def test_rank_names_a_wrong_option(cli, shop, options, message):
    outcome = cli("rank", shop, *options)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_csv_holds_no_formula_and_json_lines_are_exact(cli, shop, tmp_path):
    for form in ("csv", "jsonl"):
        assert cli("export", shop, "--format", form, "--to", tmp_path).status == 0
    rows = list(csv.DictReader((tmp_path / "pair.csv").open()))
    assert {row["query"] for row in rows} == {SCRIPT, "'=1+1", QUERIES["bags"], "plain"}
    assert "'@cmd" in {row["item"] for row in rows}
    assert [json.loads(line) for line in (tmp_path / "pair.jsonl").open()] == published(
        shop, "pair"
    )


def test_judgments_are_graded_against_their_query_and_fit_the_plugin(
    cli, shop, tmp_path, monkeypatch
):
    rows, wanted = published(shop, "pair"), {}
    for row in rows:
        same = [other for other in rows if other["query"] == row["query"]]
        shown = sum(other["impressions_all"] for other in same)
        mean = sum(other["click_score_all"] * other["impressions_all"] for other in same) / shown
        grade = sum(row["click_score_all"] / mean > least - 1e-6 for least in (1, 1.5, 2))
        wanted[row["query"], row["item"]] = f"{grade}.0"
    assert {"0.0", "1.0"} <= set(wanted.values())
    for limit, files in ((12, len({query for query, _ in wanted})), (10_000, 1)):
        monkeypatch.setattr(opensearch, "MAX_NESTED", limit)
        cli(
            "export",
            shop,
            "--format",
            "opensearch-judgments",
            "--key",
            "pair",
            "--to",
            tmp_path / "j.json",
        )
        lists = [json.loads(path.read_text()) for path in tmp_path.iterdir()]
        assert ({each["type"] for each in lists}, len(lists) <= files) == (
            {"IMPORT_JUDGMENT"},
            True,
        )
        queries = [each["judgmentRatings"] for each in lists]
        assert max(sum(1 + len(q["ratings"]) for q in each) for each in queries) <= limit
        assert {
            (q["query"], r["docId"]): r["rating"]
            for each in queries
            for q in each
            for r in q["ratings"]
        } == wanted


def test_bulk_updates_come_in_parts_with_several_features(cli, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(opensearch, "MAX_BYTES", 400)
    options = ("--format", "opensearch-bulk", "--index", "shop", "--by", "score,click_coec_all")
    assert (
        cli("export", shop, *options, "--where", "item != '003'", "--to", tmp_path / "b").status
        == 0
    )
    parts = [path.read_text() for path in sorted(tmp_path.iterdir())]
    assert len(parts) > 1 and max(map(len, parts)) <= 400
    assert list(map(json.loads, "".join(parts).splitlines())) == [
        line
        for row in sorted(published(shop, "item"), key=lambda row: row["item"])
        if row["item"] != "003"
        for line in (
            {"update": {"_id": row["item"], "_index": "shop"}},
            {"doc": {name: row[name] for name in ("click_score_all", "click_coec_all")}},
        )
    ]
    judged = ("--format", "opensearch-judgments", "--key", "item", "--to", tmp_path / "c")
    assert cli("export", shop, *judged).status == 2


def test_where_applies_to_each_table_that_has_its_columns(cli, shop, tmp_path):
    def export(where):
        return cli("export", shop, "--format", "jsonl", "--to", tmp_path, "--where", where)

    assert "--where" in export("itme != '003'").err
    assert export("item != '003'").status == 0
    for key in ("item", "pair", "query_brand"):
        kept = [row for row in published(shop, key) if row.get("item") != "003"]
        assert len((tmp_path / f"{key}.jsonl").read_text().splitlines()) == len(kept)


@pytest.fixture(scope="module")
def page(cli, shop):
    assert cli("evaluate", shop, "--diversity", "brand").status == 0
    outcome = cli("report", shop, "--to", shop.parent / "report.html", "--query", SCRIPT)
    assert outcome.status == 0, outcome.err
    return shop.parent / "report.html"


def test_the_page_stands_alone_and_text_stays_text(page):
    html = page.read_text()
    assert html.count("<svg") == 7
    assert "&lt;/script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<img", "<link"))


def test_the_page_leads_with_the_answers_for_a_query_and_item(cli, shop, page, tmp_path):
    html = page.read_text()
    parts = ['id="answer"', "Lift in click, by pair", "values of brand", "<b>doubtful</b>", "<svg"]
    assert sorted(parts, key=html.index) == parts
    assert cli("report", shop, "--key", "query_brand", "--to", tmp_path / "r.html").status == 0
    assert "Lift in click, by query_brand" in (tmp_path / "r.html").read_text()


@pytest.mark.system
def test_the_page_in_a_browser(page, tmp_path):
    quiet = [
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    quiet += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [
        shutil.which("chromium"),
        "--headless",
        *quiet,
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert f"<title>CoEC report, {on(10)}</title>" in dom
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(dom)
    assert (tags.count("svg"), tags.count("img")) == (7, 0)
