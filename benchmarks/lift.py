"""The lift that `evaluate` estimates against the true one, and cautious reordering.

Usage: python -m benchmarks.lift [--engine sail] [estimates] [others] [preference] [graded]
"""

import argparse
import os
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import coec_spark as coec
from benchmarks import quality
from coec_spark.engine.session import session
from coec_spark.evaluation.answer import of_case
from coec_spark.simulate.shop import FIRST_DAY, SLOTS, Shop

SEEDS = range(101, 121)
DEFAULTS = quality.DEFAULTS.replace(
    impressions={"page": "request_id"}, features={"half_lives": ["all"]}
)
SCORED = DEFAULTS.replace(impressions={"ranker_score": "ranker_score"})
CASE = {"key": "pair", "action": "click"}
STATS = {stat: f"pair_click_{stat}_all" for stat in ("score", "low", "high")}


class RecordedShop(Shop):
    """It keeps each day's draw, which holds the truth."""

    def draw(self, pages=None):
        self.days = [*getattr(self, "days", []), super().draw(pages)]
        return self.days[-1]


def true_lift(shop, rows, place):
    """Of the rows at their new places, from 1."""

    def clicks(position):
        chance = shop.curve[rows.device, rows.page_type, position - 1] * rows.liking.to_numpy()
        chance = np.minimum(chance, 1).reshape(-1, SLOTS)
        return (1 - (1 - chance).prod(axis=1)).sum() if shop.world.stops_at_click else chance.sum()

    return clicks(place) / clicks(rows.position) - 1


def one_shop(spark, world, config, seed):
    with TemporaryDirectory() as folder:
        (shop := RecordedShop(replace(world, logs_score=True), seed)).write(Path(folder, "log"))
        job = coec.Job(config.replace(output={"path": f"{folder}/out"}), spark)
        log, cut = spark.read.parquet(f"{folder}/log"), world.days - world.days // 5
        estimated = of_case(job.evaluate(log)["lift"], CASE)
        job.run(FIRST_DAY + timedelta(cut), log)
        pairs = quality.pairs_of(shop).to_frame(index=False, name=["query", "item_id"])
        served = job.lookup(spark.createDataFrame(pairs.reset_index())).toPandas()
    rows = pd.concat(map(pd.DataFrame, shop.days[cut:]), ignore_index=True)
    served = served.set_index("index").loc[rows["query"] * shop.item.shape[1] + rows.candidate]
    rows = rows.assign(
        page=rows.index // SLOTS, **{n: served[c].to_numpy() for n, c in STATS.items()}
    )
    by_score = rows.groupby("page").score.rank(method="first", ascending=False).astype(int)
    found = {}
    for method, place in {
        "score": by_score,
        "cautious": coec.reorder_cautiously(rows, "page"),
    }.items():
        true, lift = true_lift(shop, rows, place), estimated[method]
        found |= {
            f"{method}: true": true,
            f"{method}: estimated": lift["lift"],
            f"{method}: error": abs(lift["lift"] - true),
            f"{method}: covered": lift["low"] <= true <= lift["high"],
        }
    return found


def _summarised(spark, cases, seeds):
    table = {}
    for name, (world, config) in cases.items():
        runs = pd.DataFrame(one_shop(spark, world, config, seed) for seed in seeds)
        worst = {"largest error": runs.filter(like="error").max(axis=None)}
        table[name] = {**runs.mean(), **worst, "least cautious lift": runs["cautious: true"].min()}
    return pd.DataFrame(table)


def estimates(spark):
    cases = {name: (quality.WORLDS[name], DEFAULTS) for name in list(quality.WORLDS)[:3]}
    cases["personalised, ranker_score"] = (quality.WORLDS["personalised"], SCORED)
    return _summarised(spark, cases, SEEDS)


def others(spark):
    cases = {name: (quality.WORLDS[name], DEFAULTS) for name in list(quality.WORLDS)[3:]}
    return _summarised(spark, cases, SEEDS[:3])


def preference(spark):
    """The held-out loss of `score` under three configs, on one personalised log."""
    world = replace(quality.WORLDS["personalised"], logs_score=True, randomized=0.1)
    randomized = DEFAULTS.replace(curve={"randomized": "randomized"})
    configs, table = {"defaults": DEFAULTS, "ranker_score": SCORED, "randomized": randomized}, {}
    for seed in SEEDS[:3]:
        with TemporaryDirectory() as folder:
            Shop(world, seed).write(Path(folder))
            scores = {n: coec.evaluate(spark.read.parquet(folder), c) for n, c in configs.items()}
            ours = "key = 'pair' and method = 'score'"
            table[seed] = {name: each.where(ours).first().loss for name, each in scores.items()}
    return pd.DataFrame(table)


def graded(spark):
    """NDCG of each page of NAVER's log by its grades, averaged by query and then over queries."""
    data = Path(os.environ["COEC_DATA"]).absolute()
    pages = pd.read_json(data / "clara_pages.jsonl.gz", lines=True, dtype=False)
    grades = pd.read_json(data / "clara_grades.jsonl.gz", lines=True, dtype=False)
    rows = pages.explode("results").rename(columns={"results": "item_id"})[["query", "item_id"]]
    rows = rows.assign(position=rows.groupby(level=0).cumcount() + 1).reset_index(names="page")
    with TemporaryDirectory() as out:
        config = coec.Config.load("conf/clara.toml").replace(
            impressions={"path": data / "clara_pages.jsonl.gz"}, output={"path": out}
        )
        (job := coec.Job(config, spark)).run()
        rows = job.lookup(spark.createDataFrame(rows)).toPandas()
    rows = rows.merge(grades.drop_duplicates(["query", "item_id"]), "left").sort_values("position")
    rows = rows.rename(
        columns=lambda name: name.removeprefix("query_item_click_").removesuffix("_all")
    )
    gain = 2 ** rows.grade.fillna(0) - 1

    def place(by):
        return by.groupby(rows.page).rank(method="first", ascending=False)

    def ndcg(places, depth):
        def dcg(at):
            return (
                (gain * (at <= depth) / np.log2(at + 1)).groupby([rows["query"], rows.page]).sum()
            )

        return (dcg(places) / dcg(place(gain))).groupby("query").mean().mean()

    orders = {name: place(rows[name]) for name in ("rate", "coec", "score")}
    orders |= {"logged": rows.position, "cautious": coec.reorder_cautiously(rows, "page")}
    return pd.DataFrame({f"NDCG@{k}": {n: ndcg(o, k) for n, o in orders.items()} for k in (1, 10)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    usual = ["estimates", "others", "preference", *["graded"] * ("COEC_DATA" in os.environ)]
    parser.add_argument("parts", nargs="*", default=usual)
    parser.add_argument("--engine", default="spark")
    arguments = parser.parse_args()
    with session(None, None, arguments.engine == "sail", {}, None) as spark:
        for part in arguments.parts:
            print(globals()[part](spark).astype(float).round(7).to_string(), flush=True)
