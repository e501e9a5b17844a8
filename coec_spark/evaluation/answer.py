"""From the measures of each key and half-life to the tables, and the answer in words."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from coec_spark import columns as c
from coec_spark.curve.counts import Floats
from coec_spark.evaluation.held_out import ITEM, ORDERS, HeldOut, Served
from coec_spark.evaluation.losses import interval

Record = dict[str, Any]
Choice = tuple[str, str]  # a key and a half-life


def measure(held: HeldOut, features_of: Callable[[str], pd.DataFrame]) -> Record:
    """What `evaluate --json` prints. One key's features are in memory at a time."""
    config, shown = held.config, held.rows[c.SHOWN].sum()
    first = next(iter(config.actions))
    scores, lift, diversity = [], [], {}
    by_choice: dict[Choice, Floats] = {}
    for key in config.keys:
        features = features_of(key)
        for action, half_life in product(config.actions, config.half_lives):
            case = {"key": key, "action": action, "half_life": half_life}
            served = Served(features, action, half_life)
            losses = list(held.losses(served))
            for method, by_cluster, calibration in losses:
                against = interval(by_cluster - losses[0][1], shown)
                scores.append(
                    case
                    | {"method": method, "loss": by_cluster.sum() / shown}
                    | {"calibration": calibration}
                    | dict(zip(("difference", "low", "high"), against, strict=True))
                )
            lift += [case | each for each in _lifts(held, served)]
            if action == first:
                by_choice[key, half_life] = losses[-1][1]
                diversity[key, half_life] = list(_diversity(held, served))
    best = min(by_choice, key=lambda choice: by_choice[choice].sum())
    alike = [
        choice
        for choice, losses in by_choice.items()
        if choice != best and interval(losses - by_choice[best], shown)[1] <= 0
    ]
    verdict = held.model.verdict
    found = {
        "scores": scores,
        "lift": lift,
        "diversity": diversity[best],
        "best": {"key": best[0], "action": first, "half_life": best[1]},
        "model": {"verdict": verdict.name, "reason": verdict.reason, "remedy": verdict.remedy},
        "held_out": {"from": str(held.model.as_of), "impressions": shown},
    }
    return found | {"answer": [*_which(found, alike), *_how_much(found, held)]}


def _lifts(held: HeldOut, served: Served) -> Iterator[Record]:
    pages = held.pages(served.action)
    if len(acted := pages.rows_of_acted_pages):
        pages, error = pages.only(acted), held.model.error(served.action)
        for method in ORDERS:
            order = served.order(method, pages.page, held.ranked[acted])
            yield {"method": method} | pages.lift(order, error)


def _diversity(held: HeldOut, served: Served) -> Iterator[Record]:
    pages, rows = held.pages(served.action), held.rows.iloc[held.ranked]
    if not pages.rate.any():
        return
    item, column = pd.factorize(rows[ITEM])[0], held.config.evaluate.diversity
    orders = {"logged": np.arange(len(rows))}
    orders |= {name: served.order(name, pages.page, held.ranked) for name in ORDERS[2:]}
    for method, order in orders.items():
        yield {
            "method": method,
            "column": column,
            "distinct": pages.distinct_at_top(order, rows[c.DIVERSITY]) if column else None,
            "most_shown": pages.exposure_of_most_shown(order, item),
        }


def of_case(records: list[Record], case: Record) -> dict[str, Record]:
    """By method: those of one key, action and half-life."""
    return {each["method"]: each for each in records if each.items() >= case.items()}


def _which(found: Record, alike: list[Choice]) -> Iterator[str]:
    best = found["best"]
    if of_case(found["scores"], best)["score"]["high"] >= 0:
        yield f"No key can be shown to predict {best['action']} better than position alone."
        return
    yield f"For {best['action']}, use the key {best['key']} with the half-life {best['half_life']}."
    if alike:
        listed = ", ".join(f"{key} at {half_life}" for key, half_life in alike)
        yield f"It cannot be told apart from {listed}."


def _how_much(found: Record, held: HeldOut) -> Iterator[str]:
    if not len(held.ranked):
        yield "To estimate the lift, set impressions.page to the columns that tell pages apart."
        return
    for action in held.config.actions:
        if lifts := of_case(found["lift"], found["best"] | {"action": action}):
            cautious, score = (described(lifts[method]) for method in ("cautious", "score"))
            yield (
                f"Reordering by {found['best']['key']} should change {action} by {cautious} if "
                f"cautious, and by {score} if by score alone."
            )
    if (verdict := held.model.verdict).name == "doubtful":
        yield f"Do not trust these lifts: {verdict.reason}. To mend that, {verdict.remedy}."


def described(lift: Record) -> str:
    return f"{lift['lift']:+.1%} ({lift['low']:+.1%} to {lift['high']:+.1%})"
