"""The defaults on the simulated marketplace, and under abuse.

Usage: python -m benchmarks.marketplace [--engine sail] [ranker] [revenue] [unseen] [abuse]
"""

import argparse
from contextlib import contextmanager
from datetime import timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import coec_spark as coec
from benchmarks import quality
from benchmarks.quality import SEEDS, curve_error
from coec_spark.engine.session import session
from coec_spark.simulate.marketplace import SLOTS, Market, Marketplace
from coec_spark.simulate.shop import DEVICES, FIRST_DAY, Shop

DEFAULTS = coec.Config(
    impressions={"timestamp": "ts", "user": "user_id"},
    curve={"context": ["device"]},
    actions={
        "click": {"column": "click"},
        "purchase": {"column": "purchase"},
        "revenue": {"column": "revenue", "kind": "amount"},
    },
    keys={
        "category": {"columns": ["category"]},
        "item": {"columns": ["item_id"], "parent": "category"},
        "pair": {"columns": ["query", "item_id"], "parent": "item"},
    },
    features={"half_lives": ["all"], "stats": ["actual", "coec", "score", "low", "high", "rate"]},
)
CONFIGS = {
    "defaults": DEFAULTS,
    "ranker_score": DEFAULTS.replace(impressions={"ranker_score": "ranker_score"}),
}
LAMBDARANK = {"objective": "lambdarank", "num_leaves": 15, "verbose": -1}
PAIR = ["query", "item_id"]


@contextmanager
def marketplace(spark, seed, **market):
    with TemporaryDirectory() as folder:
        (shop := Marketplace(Market(**market), seed)).write(Path(folder))
        yield shop, spark.read.parquet(folder), Path(folder)


def _clicks_only(config):
    return coec.Config(**config.model_dump() | {"actions": {"click": {"column": "click"}}})


def truth(shop):
    item = shop.item.ravel()
    return pd.DataFrame(
        {
            "query": np.arange(len(shop.item)).repeat(shop.item.shape[1]),
            "item_id": item,
            "relevance": shop.relevance.ravel(),
            "price": shop.price[item],
            "earnings": shop.relevance.ravel() * (shop.conversion * shop.price)[item],
        }
    )


def ndcg(rows, group, gain, score):
    """NDCG@10, averaged over the groups that have a choice to make. Ties share their gain."""
    rows = rows.assign(score=score)[rows.groupby(group)[gain].transform("size") > 1]

    def dcg(order):
        place = rows.groupby(group)[order].rank(method="first", ascending=False)
        shared = rows.groupby([group, order])[gain].transform("mean")
        return (shared * (place <= 10) / np.log2(place + 1)).groupby(rows[group]).sum()

    return (dcg("score") / dcg(gain)).mean()


def ranker(spark, seed):
    """LightGBM learns on days 14 to 18, and reorders the pages of the last two."""
    found = {}
    with marketplace(spark, seed) as (shop, log, _):
        rows = log.where(f"date >= '{FIRST_DAY + timedelta(14)}' and user_id < {Market.users}")
        rows = rows.select("ts", "request_id", "position", "click", "category", *PAIR)
        catalogue = truth(shop)
        noise = np.random.default_rng(0).normal(0, 1, len(catalogue))
        catalogue["text_match"] = np.log(catalogue.relevance) + noise
        for name, config in CONFIGS.items():
            table = coec.training_set(log, _clicks_only(config), rows).toPandas().merge(catalogue)
            table = table.sort_values(["request_id", "position"])
            train, test = (
                table[(table.request_id >= 19 * 10**7) == late] for late in (False, True)
            )
            for label, stats in {"smoothed CTR": ["rate"], name: ["coec", "score"]}.items():
                columns = [f"{key}_click_{stat}_all" for key in ("item", "pair") for stat in stats]
                columns += ["price", "text_match"]
                for told, position in {"": None, ", told positions": train.position - 1}.items():
                    groups = [SLOTS] * (len(train) // SLOTS)
                    pages = lightgbm.Dataset(
                        train[columns], train.click, group=groups, position=position
                    )
                    predicted = lightgbm.train(LAMBDARANK, pages).predict(test[columns])
                    found[label + told] = ndcg(test, "request_id", "relevance", predicted)
    return found


def revenue(spark, seed):
    """Each query's pairs are ranked, and judged by what they truly earn when examined."""
    found = {}
    with marketplace(spark, seed) as (shop, log, _):
        for (name, config), where in product(CONFIGS.items(), ("true", "not sponsored")):
            clicks = coec.fit(log, _clicks_only(config).replace(impressions={"where": where}))
            cells = clicks.curve_table().to_pandas()
            rates = shop.curve[cells.device.map(DEVICES.index), cells.position - 1]
            found[f"curve error, {name}, where {where}"] = curve_error(rates, cells)
        pairs = (
            coec.run(log, CONFIGS["ranker_score"]).features["pair"].toPandas().merge(truth(shop))
        )
    sold = pairs.groupby("item_id").purchase_actual_all.transform("sum") > 0
    for which, rows in {"all pairs": pairs, "items that have sold": pairs[sold]}.items():
        scores = {
            "revenue_score": rows.revenue_score_all,
            "purchase_score x price": rows.purchase_score_all * rows.price,
            "revenue_coec": rows.revenue_coec_all,
        }
        found |= {f"{which}, {n}": ndcg(rows, "query", "earnings", s) for n, s in scores.items()}
    ratio = pairs.earnings / np.average(pairs.earnings, weights=pairs.impressions_all)
    covered = ratio.between(pairs.revenue_low_all, pairs.revenue_high_all)
    costly = pairs.price > pairs.price.quantile(0.9)
    return found | {"covered": covered.mean(), "covered, costliest tenth": covered[costly].mean()}


def unseen(spark, seed):
    """The share of a constant's regret that the fallback removes, in pairs new in the last week."""

    def removed(log, config, catalogue, days):
        cut, columns = FIRST_DAY + timedelta(days - 7), config.key_columns
        with TemporaryDirectory() as out:
            (job := coec.Job(config.replace(output={"path": out}), spark)).run(cut, log)
            later = log.where(f"date >= '{cut}'").select(*columns).distinct()
            rows = job.lookup(later).toPandas().merge(catalogue).query("pair_impressions_all == 0")
        for which, each in {
            "all": rows,
            "known items": rows[rows.item_impressions_all > 0],
        }.items():
            scores = (1, each.pair_click_score_all)
            constant, fallback = (1 - ndcg(each, "query", "relevance", s) for s in scores)
            yield which, 1 - fallback / constant

    with marketplace(spark, seed) as (shop, log, _):
        measured = removed(log, _clicks_only(DEFAULTS), truth(shop), Market.days)
        found = {f"marketplace, {which}": share for which, share in measured}
    for name in list(quality.WORLDS)[:3]:
        with TemporaryDirectory() as folder:
            (shop := Shop(quality.WORLDS[name], seed)).write(Path(folder))
            catalogue = quality.pairs_of(shop).to_frame(index=False, name=PAIR)
            catalogue["relevance"] = shop.relevance.ravel()
            log = spark.read.parquet(folder)
            found[name] = dict(removed(log, quality.DEFAULTS, catalogue, shop.world.days))["all"]
    return found


def abuse(spark, seed):
    """Factors by which 300 clicks raise an item's score, and one huge order moves the others'."""
    with marketplace(spark, seed, days=14, bots=0) as (_, log, folder):

        def items(cap=DEFAULTS.quality.max_per_user):
            config = DEFAULTS.replace(quality={"max_per_user": cap})
            result = coec.run(spark.read.parquet(str(folder)), config)
            return result.features["item"].toPandas().set_index("item_id"), result.summary

        before, summary = items()
        found = {
            "honest impressions discounted": summary["discounted"]["impressions"] / log.count()
        }
        last = max(folder.glob("*/*.parquet"))
        day, added = pq.read_table(last, partitioning=None), last.with_name("added.parquet")
        rows = day.to_pandas().drop_duplicates("item_id").sample(20, random_state=0)
        clicks = rows.assign(user_id=-rows.item_id - 1, click=1, purchase=0, revenue=0.0)
        clicks = clicks.loc[clicks.index.repeat(300)]
        for cap, days in ((2, 1), (3, 1), (5, 1), (2, 14)):
            times = clicks.ts - pd.to_timedelta(np.arange(len(clicks)) % days, "D")
            clicks.assign(ts=times).to_parquet(added, schema=day.schema, index=False)
            rise = (items(cap)[0].click_score_all / before.click_score_all)[rows.item_id]
            case = f"cap {cap}, over {days} days"
            found |= {f"{case}, median": rise.median(), f"{case}, most": rise.max()}
        order = rows.head(1).assign(
            click=1, purchase=1, revenue=30 * before.revenue_actual_all.sum()
        )
        order.to_parquet(added, schema=day.schema, index=False)
        moved = (items()[0].revenue_score_all / before.revenue_score_all - 1).abs()
    return found | {"one order, 95% of scores move by": moved.drop(order.item_id).quantile(0.95)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["ranker", "revenue", "unseen", "abuse"])
    parser.add_argument("--engine", default="spark")
    arguments = parser.parse_args()
    with session(None, None, arguments.engine == "sail", {}, None) as spark:
        for part in arguments.parts:
            seeds = pd.DataFrame(globals()[part](spark, seed) for seed in SEEDS)
            print(part, seeds.agg(["mean", "min", "max"]).T.round(4), sep="\n", flush=True)
