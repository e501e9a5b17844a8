import numpy as np
import pandas as pd
import pytest

import coec_spark as coec


def one_page(rows):
    """The rule as docs/using.md gives it to a server. Rows are (score, low, high)."""
    presumed = sorted((score for score, _, _ in rows), reverse=True)
    worth = [min(max(p, low), high) for p, (_, low, high) in zip(presumed, rows, strict=True)]
    order = sorted(range(len(rows)), key=lambda index: -worth[index])
    old = np.arange(1, len(rows) + 1)
    delta = 1 / np.log2(np.argsort(order) + 2) - 1 / np.log2(old + 1)
    score, low, high = np.transpose(rows)
    is_sure = delta @ score > 2.33 * np.linalg.norm(delta * (high - low) / 3.29)
    return order if is_sure else sorted(order)


def random_pages(seed, width):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"query": rng.choice(["a", "b"], 600), "visit": rng.integers(40, size=600)})
    score, margin = rng.choice([0.5, 1, 1.5, 2, 3], 600), np.exp(width * rng.random(600))
    position = rows.groupby(["query", "visit"]).cumcount() * 3
    rows = rows.assign(position=position, score=score, low=score / margin, high=score * margin)
    return rows.sample(frac=1, random_state=seed)


@pytest.mark.parametrize("width", [0, 0.5, 2])
def test_many_pages_at_once_are_ordered_as_each_alone(width):
    rows = random_pages(0, width)
    rows["place"] = coec.reorder_cautiously(rows, ["query", "visit"])
    for _, page in rows.sort_values("position").groupby(["query", "visit"]):
        order = one_page(page[["score", "low", "high"]].to_numpy())
        assert page.place.iloc[order].tolist() == list(range(1, len(page) + 1))


@pytest.mark.parametrize(("width", "places"), [(0.6, [2, 1]), (0.8, [1, 2])])
def test_a_swap_that_is_likely_but_not_sure_to_gain_is_not_made(width, places):
    """Each interval excludes the other's score, but the wider ones overlap."""
    score = np.array([1, 1.7])
    page = {"page": 0, "position": [1, 2], "low": score - width / 2, "high": score + width / 2}
    rows = pd.DataFrame(page).assign(score=score)
    assert coec.reorder_cautiously(rows, "page").tolist() == places


def test_with_no_evidence_nothing_moves():
    rows = random_pages(1, 0).assign(low=0, high=9)
    assert (coec.reorder_cautiously(rows, ["query", "visit"]) == rows.position / 3 + 1).all()


@pytest.mark.parametrize(
    ("change", "message"), [({"low": np.nan}, "'low' has nulls"), ({}, "did you mean 'visit'")]
)
def test_a_missing_column_or_value_is_named(change, message):
    with pytest.raises(coec.ConfigError, match=message):
        coec.reorder_cautiously(random_pages(0, 1).assign(**change), "visit" if change else "vist")
