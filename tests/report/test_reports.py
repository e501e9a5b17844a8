"""Ranking, exporting and the page, on a log whose text is hostile."""

import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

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
    given = ["002", "new", "newer", "007", "008"]
    command = ("rank", shop, "--key", "item", "--candidates", ",".join(given), "--json")
    by_score = {row["item"]: (row["score"], row["low"], row["high"]) for row in cli(*command).json}
    cautious = [row["item"] for row in cli(*command, "--cautious").json]
    assert cautious == [given[index] for index in one_page([by_score[item] for item in given])]
    assert cautious not in (given, list(by_score))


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


def test_opensearch_formats(cli, shop, tmp_path):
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
    judgments = json.loads((tmp_path / "j.json").read_text())
    assert judgments["type"] == "IMPORT_JUDGMENT"
    found = {
        (q["query"], r["docId"]): r["rating"]
        for q in judgments["judgmentRatings"]
        for r in q["ratings"]
    }
    assert found == {
        (r["query"], r["item"]): f"{r['click_score_all']:.3f}" for r in published(shop, "pair")
    }

    cli("export", shop, "--format", "opensearch-bulk", "--index", "shop", "--to", tmp_path / "b")
    lines = [json.loads(line) for line in (tmp_path / "b").open()]
    best = min(published(shop, "item"), key=lambda row: row["item"])
    assert lines[:2] == [
        {"update": {"_id": best["item"], "_index": "shop"}},
        {"doc": {"click_score_all": best["click_score_all"]}},
    ]
    assert (
        cli(
            "export", shop, "--format", "opensearch-bulk", "--key", "pair", "--to", tmp_path / "c"
        ).status
        == 2
    )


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
