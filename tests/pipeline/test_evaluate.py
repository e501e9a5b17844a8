"""`evaluate`: the same held-out rows for every key, lift by page, and the answer in words."""

from collections import defaultdict

import pytest

import coec_spark as coec
from coec_spark.evaluation.answer import of_case
from coec_spark.simulate.shop import Shop, World
from tests import oracle
from tests.helpers import ACTIONS, KEYS, at, config, frame, learning, random_log

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]
ROWS = random_log(7, days=5, pages=120)
EARLIER, LATER = ([row for row in ROWS if (row["ts"] >= at(4)) == late] for late in (False, True))


@pytest.fixture(scope="module")
def found(spark, tmp_path_factory):
    """Clicks come as events, and some pages were randomized."""
    shop = config(
        impressions={"page": "request"},
        curve={"randomized": "user = 'u0'"},
        events={"clicks": {"match": ["request", "item"], "timestamp": "ts"}},
        actions=ACTIONS | {"click": {"source": "clicks", "window": "1h"}},
        keys=KEYS,
        output={"path": tmp_path_factory.mktemp("out")},
    )
    clicks = frame(spark, [row for row in ROWS if row["click"]])
    logs = coec.Logs(frame(spark, ROWS), {"clicks": clicks})
    return coec.Job(shop, spark).evaluate(logs, diversity="brand")


def test_the_lift_of_ctr_is_the_oracles(found):
    curve, clicks = oracle.empirical_curve(EARLIER, ["click"], []), defaultdict(list)
    for row in EARLIER:
        clicks[row["item"]].append(row["click"])
    mean = sum(row["click"] for row in EARLIER) / len(EARLIER)
    ctr = {item: (sum(each) + 1) / (len(each) + 1 / mean) for item, each in clicks.items()}
    pages, earned = defaultdict(list), []
    for row in (row for row in LATER if row["user"] != "u0"):
        pages[row["request"]].append(row)
    for page in pages.values():
        for place, row in enumerate(sorted(page, key=lambda row: -ctr[row["item"]]), 1):
            earned += [curve["click", place] / curve["click", row["position"]]] * row["click"]
    lift = of_case(found["lift"], {"key": "item", "action": "click"})
    assert list(lift) == ["ctr", "coec", "score", "cautious"]
    assert lift["ctr"]["lift"] == pytest.approx(sum(earned) / len(earned) - 1)
    assert lift["ctr"]["low"] < lift["ctr"]["lift"] < lift["ctr"]["high"]
    brands = [len({row["brand"] for row in page}) for page in pages.values()]
    assert [each["distinct"] for each in found["diversity"]] == pytest.approx(
        [sum(brands) / len(brands)] * 3
    )


@pytest.mark.parametrize("action", ACTIONS)
def test_every_key_is_measured_on_the_same_rows(found, action):
    """The pair's key is null in a quarter of them."""
    item, pair = (of_case(found["scores"], {"key": key, "action": action}) for key in KEYS)
    assert item["position"] | {"key": "pair"} == pair["position"]
    assert found["held_out"]["impressions"] == len(LATER)
    score = item["score"]
    assert score["difference"] == pytest.approx(score["loss"] - item["position"]["loss"])
    assert score["low"] < score["difference"] < score["high"]


def test_a_log_that_is_all_randomized_and_has_blank_and_null_keys(spark, tmp_path):
    rows = [row | {"query": row["query"] and ""} for row in ROWS]
    shop = learning(curve={"randomized": "true"}, output={"path": tmp_path})
    found = coec.Job(shop, spark).evaluate(frame(spark, rows))
    assert (found["held_out"]["impressions"], found["lift"]) == (len(LATER), [])
    assert found["model"]["verdict"] == "sound"


@pytest.mark.on_sail
def test_under_a_doubtful_curve_the_answer_says_not_to_trust_the_lift(found):
    assert found["model"]["verdict"] == "doubtful"
    assert found["answer"][-1].startswith("Do not trust these lifts")


@pytest.mark.on_sail
def test_a_config_that_knows_why_rows_were_placed_is_preferred(spark, tmp_path):
    world = World(days=5, pages=4_000, queries=50, taste=0.6, randomized=0.2, logs_score=True)
    Shop(world, 1).write(tmp_path / "log")

    def evaluated(**settings):
        keys = {"brand": {"columns": ["brand"]}, "pair": {"columns": ["query", "item_id"]}}
        shop = learning(keys=keys, output={"path": tmp_path / "out"}, **settings)
        found = coec.Job(shop, spark).evaluate(spark.read.parquet(str(tmp_path / "log")))
        return of_case(found["scores"], {"key": "pair"})["score"]["loss"], found["answer"]

    loss, answer = evaluated()
    assert answer == [
        "For click, use the key pair with the half-life 3d.",
        "To estimate the lift, set impressions.page to the columns that tell pages apart.",
    ]
    assert evaluated(impressions={"ranker_score": "ranker_score"})[0] < loss
    assert evaluated(curve={"randomized": "randomized"})[0] < loss
