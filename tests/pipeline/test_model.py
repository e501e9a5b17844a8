"""What a model gives beyond feature tables: its verdict, propensities, and a file."""

from dataclasses import replace

import pytest

import coec_spark as coec
from tests import oracle
from tests.helpers import ACTIONS, SCHEMA, by_key, config, frame, learning, random_log

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=3, pages=60)


@pytest.fixture(scope="module")
def result(spark):
    rows = [row | {"score": ["NaN", "n/a", "-inf", None][n % 4]} for n, row in enumerate(ROWS)]
    shop = learning(actions=ACTIONS, impressions={"ranker_score": "score"})
    return coec.run(frame(spark, rows, f"{SCHEMA}, score string"), shop)


def test_a_row_without_a_ranker_score_counts_and_a_log_without_any_is_named(result):
    assert result.summary["rows"]["used"] == len(ROWS)
    assert "no number in score" in result.summary["warnings"][-1]
    described = result.summary["model"]
    assert (described["verdict"], "ranker_score" in described["remedy"]) == ("doubtful", True)


def test_a_doubtful_curve_draws_scores_to_their_prior_and_widens_intervals(spark, result):
    sure = replace(result.model, doubt=0, confounding=0)
    trusting = coec.run(frame(spark, ROWS), learning(actions=ACTIONS), model=sure)
    doubting, trusting = (by_key(each.features["item"], "item") for each in (result, trusting))
    best = max(trusting, key=lambda item: trusting[item]["click_score_3d"])
    assert 1 < doubting[best]["click_score_3d"] < trusting[best]["click_score_3d"]
    for item, row in doubting.items():
        wide, narrow = (r["click_high_3d"] / r["click_low_3d"] for r in (row, trusting[item]))
        assert wide > narrow


def test_a_saved_model_loads_whole(result, tmp_path):
    result.model.save(path := tmp_path / "new folder/model[1].json")
    loaded = coec.Model.load(path)
    assert loaded == result.model
    assert loaded.curve_table() == result.model.curve_table()
    path.write_text("{}")
    for broken in (path, tmp_path / "missing"):
        with pytest.raises(coec.ConfigError, match="cannot be read as a saved model"):
            coec.Model.load(broken)


def test_a_propensity_is_the_cells_rate_over_the_best_in_its_context(spark):
    shop = config(curve={"context": ["device"]}, impressions={"id": ["request", "item"]})
    model = coec.fit(frame(spark, ROWS), shop)
    later = [row for row in random_log(1, days=1, first=9) if row["position"] > 1]
    found = coec.propensities(frame(spark, later + later[:5]), shop, model)
    assert found.columns == [*frame(spark, later).columns, "click_expected", "click_propensity"]
    rates, rows = oracle.empirical_curve(ROWS, ["click"], ["device"]), found.collect()
    assert len(rows) == len(later)
    for row in rows:
        rate, best = (
            rates["click", row.position, row.device],
            [rates["click", position, row.device] for position in range(1, 5)],
        )
        assert (row.click_expected, row.click_propensity) == pytest.approx((rate, rate / max(best)))
