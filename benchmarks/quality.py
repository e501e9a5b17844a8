"""How near the truth the defaults come, on shops whose truth is known, and on public logs.

Usage: python -m benchmarks.quality [--engine sail] [shops] [loop] [logs]

Everything goes through the public API. The seeds were not used while the method was chosen.
"""

import argparse
import gzip
import json
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import coec_spark as coec
from coec_spark.engine.session import session
from coec_spark.simulate.shop import DEVICES, PAGE_TYPES, Shop, World, write_day

SEEDS = range(101, 107)
WORLDS = {
    "good ranker": World(),
    "order changes daily": World(page_noise=0, day_noise=0.36),
    "weak ranker, grid": World(lasting_error=1.8, page_noise=0.8, day_noise=0.5, grid=True),
    "users stop at a click": World(stops_at_click=True),
    "random order": World(page_noise=100),
    "the ranker learns": World(learns=True),
    "order never changes": World(page_noise=0, day_noise=0),
    "personalised": World(taste=0.5),
    "personalised, and learns": World(taste=0.5, learns=True),
}
DEFAULTS = coec.Config(
    impressions={"timestamp": "ts"},
    curve={"context": ["device", "page_type"]},
    actions={"click": {"column": "click"}},
    keys={
        "item": {"columns": ["item_id"]},
        "pair": {"columns": ["query", "item_id"], "parent": "item"},
    },
    features={"stats": ["score", "low", "high"], "half_lives": ["7d", "all"]},
)
# The log's score is one monotone function of the true score for a week, and then another.
SCORED = DEFAULTS.replace(
    impressions={
        "ranker_score": "logged",
        "columns": {"logged": "if(day(ts) < 8, exp(ranker_score), ranker_score * 40 - 7)"},
    }
)
TEXTBOOK = DEFAULTS.replace(
    curve={"method": "empirical", "shrinkage": 0}, features={"stats": ["coec"], "smoothing": 10}
)
DISCOUNT = 1 / np.log2(np.arange(2, 12))


def pairs_of(shop):
    queries = np.repeat(shop.query_names, shop.item.shape[1])
    return pd.MultiIndex.from_arrays([queries, np.take(shop.item_names, shop.item.ravel())])


def by_pair(shop, result):
    """Each feature as an array by query and candidate; NaN where the pair was never shown."""
    table = result.features["pair"].toPandas().set_index(["query", "item_id"])
    table = table.reindex(pairs_of(shop))
    return {name: table[name].to_numpy().reshape(shop.item.shape) for name in table.columns}


def regrets(relevance, score):
    """1 - NDCG@10 for each query. Ties fall at random."""
    order = np.lexsort((np.random.default_rng(0).random(score.shape), -score))[:, :10]
    best = -np.sort(-relevance)[:, :10] @ DISCOUNT
    return 1 - np.take_along_axis(relevance, order, axis=1) @ DISCOUNT / np.where(
        best, best, np.nan
    )


def regret(shop, score):
    shown = shop.shown > 0
    return np.nanmean(regrets(shop.relevance * shown, np.where(shown, score, -np.inf)))


def ctr(shop):
    return shop.clicked / np.maximum(shop.shown, 1)


def true_rates(shop, cells):
    return shop.curve[
        cells.device.map(DEVICES.index), cells.page_type.map(PAGE_TYPES.index), cells.position - 1
    ]


def curve_error(truth, cells):
    scale = (truth @ cells.impressions) / (cells.rate @ cells.impressions)
    return np.average(abs(cells.rate * scale / truth - 1), weights=cells.impressions)


def one_run(shop, log, config):
    result = coec.run(log, config)
    found, cells = by_pair(shop, result), result.model.curve_table().to_pandas()
    measured = {"curve error": curve_error(true_rates(shop, cells), cells)}
    if config is TEXTBOOK:
        return measured | {"regret": regret(shop, found["click_coec_all"])}

    def covered(truth, half_life):
        low, high = found[f"click_low_{half_life}"], found[f"click_high_{half_life}"]
        return ((low <= truth) & (truth <= high))[shop.shown > 0].mean()

    ratio = shop.relevance / np.average(shop.relevance, weights=shop.examined)
    by_clicks = shop.relevance * shop.examined.sum() / shop.clicked.sum()
    return measured | {
        "regret": regret(shop, found["click_score_all"]),
        **{f"covered, {half_life}": covered(ratio, half_life) for half_life in config.half_lives},
        "covered, scaled by clicks": covered(by_clicks, "all"),
        **{name: result.model.verdict.name == name for name in ("sound", "corrected", "doubtful")},
    }


def one_shop(spark, world, seed):
    with TemporaryDirectory() as folder:
        (shop := Shop(replace(world, logs_score=True), seed)).write(Path(folder))
        configs = {"textbook": TEXTBOOK, "defaults": DEFAULTS, "ranker_score": SCORED}
        runs = {name: one_run(shop, spark.read.parquet(folder), c) for name, c in configs.items()}
    return pd.DataFrame(runs | {"CTR": {"regret": regret(shop, ctr(shop))}}, dtype=float).T


def shops(spark):
    means = {}
    for name, world in WORLDS.items():
        mean = sum(one_shop(spark, world, seed) for seed in SEEDS) / len(SEEDS)
        means[name] = mean.assign(**{"regret / CTR's": mean.regret / mean.regret["CTR"]})
    return pd.concat(means)


def one_loop(spark, method, seed):
    """After a week under the old ranker, the method ranks all candidates for ten rounds."""
    shop = Shop(World(days=7), seed)

    def place(score):
        return np.argsort(np.lexsort((np.random.default_rng(0).random(score.shape), -score)))

    buried = (place(shop.relevance) < 5) & (place(shop.belief) >= 10)
    config = DEFAULTS.replace(features={"half_lives": ["all"], "placement": method == "score"})
    with TemporaryDirectory() as folder:
        shop.write(Path(folder))
        shop.world, losses = replace(shop.world, day_noise=0, page_noise=0), []
        for day in range(7, 17):
            score = ctr(shop)
            if method != "CTR":
                result = coec.run(spark.read.parquet(folder), config)
                unseen = result.defaults.set_index(["key", "feature"]).value[
                    "pair", "click_score_all"
                ]
                score = np.nan_to_num(by_pair(shop, result)["click_score_all"], nan=unseen)
            shop.belief = -place(score) * 1.0
            losses.append(regrets(shop.relevance, shop.belief) @ shop.popularity)
            write_day(shop.log(day, pages=45_000), Path(folder), day)
    return {
        "regret": np.mean(losses),
        "buried items in the top ten": (place(score) < 10)[buried].mean(),
    }


def loop(spark):
    methods = ("CTR", "score", "score, placement = false")
    return pd.DataFrame(
        {m: pd.DataFrame(one_loop(spark, m, seed) for seed in SEEDS).mean() for m in methods}
    ).T


def position_based_model(pair, position, click, pairs):
    """Fitted by EM, with the usual uniform priors."""
    appeal, seen = np.full(pairs, 0.5), np.full(10, 0.5)
    for _ in range(50):
        a, s = appeal[pair], seen[position]
        appeal = (np.bincount(pair, np.where(click, 1, a * (1 - s) / (1 - a * s)), pairs) + 1) / (
            np.bincount(pair, minlength=pairs) + 2
        )
        seen = (np.bincount(position, np.where(click, 1, s * (1 - a) / (1 - a * s))) + 1) / (
            np.bincount(position) + 2
        )
    return appeal, seen


def yandex(spark, data, seed):
    pages = map(json.loads, gzip.decompress((data / "yandex.jsonl.gz").read_bytes()).splitlines())
    rows = pd.DataFrame(
        [
            (p["page"], p["query"], url, at, int(url in p["clicked"]))
            for p in pages
            for at, url in enumerate(p["results"])
        ],
        columns=["page", "query", "url", "at", "click"],
    )
    rows = rows.assign(pair=rows.groupby(["query", "url"]).ngroup(), position=rows["at"] + 1)
    held_out = (np.random.default_rng(seed).random(rows.page.max() + 1) < 0.2)[rows.page]
    train, test = rows[~held_out], rows[held_out]

    def loss(chance):
        chance = np.clip(np.asarray(chance), 1e-6, 0.999)
        return -np.log(np.where(test.click, chance, 1 - chance)).mean()

    keys = {
        "query": {"columns": ["query"]},
        "pair": {"columns": ["query", "url"], "parent": "query"},
    }
    result = coec.run(
        spark.createDataFrame(train), coec.Config(actions={"click": {"column": "click"}}, keys=keys)
    )
    unseen = result.defaults.set_index(["key", "feature"]).value["pair", "click_score_all"]
    score = test.merge(result.features["pair"].toPandas(), "left").click_score_all.fillna(unseen)
    plain = train.groupby("at").click.mean()
    sums = (
        train.assign(expected=train["at"].map(plain)).groupby("pair")[["click", "expected"]].sum()
    )
    sums = sums.reindex(test.pair).fillna(0)
    appeal, seen = position_based_model(
        *train[["pair", "at", "click"]].to_numpy().T, rows.pair.max() + 1
    )
    return {
        "position": loss(test["at"].map(plain)),
        "coec": min(
            loss(plain.to_numpy()[test["at"]] * (sums.click + k) / (sums.expected + k))
            for k in (0.25, 0.5, 1, 2, 4, 8, 16)
        ),
        "position-based model": loss(appeal[test.pair] * seen[test["at"]]),
        "score": loss(result.model.curve_table()["rate"].to_numpy()[test["at"]] * score),
    }


def logs(spark):
    """Held-out loss of the clicks. For the sparse logs, that of the key where score does worst."""
    data = Path(os.environ["COEC_DATA"]).absolute()
    table = {"yandex": pd.DataFrame(yandex(spark, data, seed) for seed in SEEDS).mean()}
    for name in ("expedia", "zozo", "kdd2012", "trivago", "ubi", "clara"):
        settings = coec.Config.load(f"conf/{name}.toml").model_dump(exclude_defaults=True)
        for source in (settings["impressions"], *settings.get("events", {}).values()):
            source["path"] = [data / Path(path).name for path in source["path"]]
        with TemporaryDirectory() as out:
            job = coec.Job(coec.Config(**settings | {"output": {"path": out}}), spark)
            scores = pd.DataFrame(job.evaluate()["scores"]).query("half_life == 'all'")
        for action, rows in scores.groupby("action"):
            losses = rows.pivot(index="key", columns="method", values="loss")
            worst = rows[rows.key == losses.score.idxmax()].set_index("method")
            margin = (worst.high - worst.difference).score / worst.loss.position
            table[f"{name}, {action}"] = pd.Series({**worst.loss, "margin": margin})
    table = pd.DataFrame(table).T
    return table.assign(**{"score / position": table.score / table.position})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts", nargs="*", default=["shops", "loop", *["logs"] * ("COEC_DATA" in os.environ)]
    )
    parser.add_argument("--engine", default="spark")
    arguments = parser.parse_args()
    with session(None, None, arguments.engine == "sail", {}, None) as spark:
        for part in arguments.parts:
            print(globals()[part](spark).round(5 if part == "logs" else 3).to_string(), flush=True)
