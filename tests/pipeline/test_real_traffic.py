"""Personalised rankers, bots and large orders, from the log to the scores."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import coec_spark as coec
from coec_spark.simulate.marketplace import SPONSORED, Market, Marketplace
from coec_spark.simulate.shop import Shop, World
from tests.helpers import ACTIONS, learning

pytestmark = [pytest.mark.end_to_end, pytest.mark.slow]


def shop_config(**changes):
    base = {
        "actions": ACTIONS,
        "keys": {"pair": {"columns": ["query", "item_id"]}},
        "features": {"half_lives": ["all"], "stats": ["actual", "coec", "score", "low", "high"]},
    }
    return learning(**base | changes)


def steepness(model, action):
    """The worth of the last position over that of the second."""
    cells = model.cells[model.cells["action"] == action]
    by_position = cells.groupby("_position")["rate"].sum()
    return by_position.iloc[-1] / by_position.iloc[1]


@pytest.mark.parametrize(
    ("settings", "evidence"),
    [
        ({"impressions": {"ranker_score": "ranker_score"}}, "units at one ranker score"),
        ({"curve": {"randomized": "randomized"}}, "randomized rows"),
    ],
)
@pytest.mark.on_sail
def test_what_clicks_show_of_the_ranker_holds_for_revenue(spark, tmp_path, settings, evidence):
    world = World(days=4, pages=12_000, queries=100, taste=0.6, randomized=0.1, logs_score=True)
    (shop := Shop(world, 1)).write(tmp_path)
    log = spark.read.parquet(str(tmp_path))
    if "impressions" in settings:
        log = log.where("not randomized")
    model = coec.fit(log, shop_config(**settings))
    true = shop.curve[..., -1].sum() / shop.curve[..., 1].sum()
    assert model.verdict.name == "corrected"
    for action in ACTIONS:
        assert model.diagnostics[action]["evidence"] == evidence
        assert steepness(model, action) == pytest.approx(true, rel=0.25)


def test_in_the_marketplace_neither_a_bot_nor_one_order_moves_the_scores(spark, tmp_path):
    market = Marketplace(Market(days=3, pages=4_000, queries=100, items=1_200, bots=0), 1)
    market.write(tmp_path)
    shop = shop_config(
        impressions={"user": "user_id", "ranker_score": "ranker_score"},
        keys={"item": {"columns": ["item_id"]}},
    )

    def items():
        result = coec.run(spark.read.parquet(str(tmp_path)), shop)
        return result.features["item"].toPandas().set_index("item_id").sort_index()

    before, rows = items(), (day := market.log(2)).to_pylist()
    assert {row["position"] for row in rows if row["ranker_score"] is None} == set(SPONSORED)
    sold = before[before.revenue_actual_all > 0]
    # Costly items earn more for each impression, and one order says most of what an item costs.
    assert np.corrcoef(np.log([sold.revenue_score_all, market.price[sold.index]]))[0, 1] > 0.7

    clicked, ordered, total = rows[7], rows[3], before.revenue_actual_all.sum()
    bot = [clicked | {"user_id": -5, "click": 1, "revenue": 0.0}] * 300
    order = [ordered | {"user_id": -6, "click": 1, "revenue": 30 * total}]
    added = pa.Table.from_pylist(bot + order, day.schema)
    pq.write_table(added, max(tmp_path.iterdir()) / "added.parquet")
    after = items()
    moved = after / before
    assert 1 < moved.click_score_all[clicked["item_id"]] < 1.5
    assert after.revenue_actual_all.sum() == pytest.approx(31 * total)
    others = moved.drop([clicked["item_id"], ordered["item_id"]])
    for feature in ("revenue_score_all", "revenue_coec_all", "revenue_high_all"):
        assert (others[feature] - 1).abs().quantile(0.95) < 0.05
