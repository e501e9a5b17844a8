"""A child with no row takes after its parent, in every way of serving features."""

import random
from pathlib import Path

import pytest

import coec_spark as coec
from tests.helpers import ACTIONS, assert_same, at, by_key, files, frame, learning, on

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
KEYS = {
    "brand": {"columns": ["brand"]},
    "item": {"columns": ["item"], "parent": "brand"},
    "pair": {"columns": ["query", "item"], "parent": "item"},
}
GOOD, POOR = "item-0", "item-23"
ASKED = [
    {"request": "seen", "query": "q0", "item": GOOD, "brand": "b0"},
    {"request": "good item", "query": "new", "item": GOOD, "brand": "b0"},
    {"request": "poor item", "query": "new", "item": POOR, "brand": "b5"},
    {"request": "good brand", "query": "new", "item": "new", "brand": "b0"},
    {"request": "poor brand", "query": "new", "item": "newer", "brand": "b5"},
    {"request": "nothing", "query": None, "item": "newest", "brand": "new"},
]


def log():
    """Items grow worse, and cheaper, with their number. Four in a row are of one brand."""
    rng = random.Random(0)
    for page in range(500):
        for position, item in enumerate(rng.sample(range(24), 4), 1):
            click = int(rng.random() < 0.8 * 0.89**item / position**0.3)
            keys = {"query": f"q{page % 5}", "item": f"item-{item}", "brand": f"b{item // 4}"}
            acted = {"click": click, "revenue": click * 500 * 0.8**item}
            yield keys | acted | {"ts": at(page % 3), "position": position}


@pytest.fixture(scope="module")
def job(spark, tmp_path_factory):
    out = {"path": tmp_path_factory.mktemp("out")}
    features = {"stats": ["score", "high", "coec"]}
    job = coec.Job(learning(keys=KEYS, actions=ACTIONS, features=features, output=out), spark)
    job.run(logs=frame(spark, list(log())))
    return job


@pytest.fixture(scope="module")
def served(spark, job):
    rows = frame(spark, ASKED).select(*ASKED[0])
    found = job.lookup(rows)
    assert found.columns[:4] == rows.columns
    return {name: row for (name,), row in by_key(found.drop(*rows.columns[1:]), "request").items()}


@pytest.mark.parametrize("feature", ["pair_click_score_3d", "pair_revenue_score_3d"])
def test_a_pair_follows_its_item_and_then_its_brand(served, feature):
    score = {name: row[feature] for name, row in served.items()}
    assert score["good item"] > 1.5 * score["nothing"] > 3 * score["poor item"]
    assert score["good brand"] > 1.3 * score["nothing"] > 2 * score["poor brand"]


def test_a_lookup_serves_the_row_then_the_fallback_then_the_defaults(job, served):
    def of_pair(name):
        return {
            n.removeprefix("pair_"): v for n, v in served[name].items() if n.startswith("pair_")
        }

    out = Path(job.config.output.path)
    pairs = by_key(out / f"features/pair/as_of={on(3)}", "query", "item")
    by_item = by_key(out / f"fallback/pair/as_of={on(3)}", "item")
    by_brand = by_key(out / f"fallback/pair.brand/as_of={on(3)}", "brand")
    defaults = by_key(out / f"defaults/as_of={on(3)}", "key", "feature")
    assert (len(by_item), len(by_brand)) == (24, 6)
    assert of_pair("seen") == pairs["q0", GOOD]
    assert of_pair("poor item") == by_item[POOR,]
    assert of_pair("good brand") == by_brand["b0",]
    assert of_pair("nothing") == {
        n: r["value"] for (key, n), r in defaults.items() if key == "pair"
    }


def test_a_training_set_gives_the_same(spark, job, served):
    rows = frame(spark, [row | {"ts": at(3)} for row in ASKED]).select("ts", *ASKED[0])
    built = coec.training_set(frame(spark, list(log())), job.config, rows)
    found = by_key(built.drop("ts", "query", "item", "brand"), "request")
    assert_same(found, {(name,): row for name, row in served.items()})


@pytest.mark.on_sail
def test_rank_gives_the_same(job, served):
    ranked = job.rank("pair", where="query = 'new'", candidates=[POOR, "newest", GOOD])
    assert [(row["item"], row["score"]) for row in ranked] == [
        (item, served[name]["pair_click_score_3d"])
        for item, name in [(GOOD, "good item"), ("newest", "nothing"), (POOR, "poor item")]
    ]


@pytest.mark.on_sail
def test_a_lookup_under_another_config_is_refused(spark, job):
    other = coec.Job(job.config.replace(features={"half_lives": ["9d"]}), spark)
    with pytest.raises(coec.ConfigError, match="built with another config"):
        other.lookup(frame(spark, ASKED))


def test_erase_and_keep_reach_the_fallback(spark, tmp_path):
    shop = learning(output={"path": tmp_path, "keep": "1d"})
    job, rows = coec.Job(shop, spark), frame(spark, list(log())[:400])
    for day in (1, 3):
        job.run(on(day), rows)
    assert [folder.name for folder in tmp_path.glob("fallback/pair/*")] == [f"as_of={on(3)}"]
    job.erase("item", [POOR], rows)
    assert len(by_key(tmp_path / f"fallback/pair/as_of={on(3)}", "item")) == 23
    assert not any(POOR.encode() in content for content in files(tmp_path).values())
