"""Trains a LightGBM ranker with no click features, with CTR, and with ours, on a simulated shop.

The three are measured on held-out days, against the relevance that only a simulator knows.
Usage: python examples/ranker.py [QUERIES]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
from pyspark.sql import SparkSession

import coec_spark as coec
from coec_spark.simulate.shop import FIRST_DAY, Shop, World

CONFIG = coec.Config(
    impressions={"timestamp": "ts"},
    curve={"context": ["device", "page_type"]},
    actions={"click": {"column": "click"}},
    keys={
        "item": {"columns": ["item_id"]},
        "pair": {"columns": ["query", "item_id"], "parent": "item"},
    },
    features={"half_lives": ["all"], "stats": ["actual", "expected", "coec", "score"]},
)
CONTENT = ["price", "text_match"]
FEATURES = {
    "no click features": CONTENT,
    "CTR": [*CONTENT, "item_ctr", "pair_ctr"],
    "coec-spark": [
        *CONTENT,
        *(f"{key}_click_{stat}_all" for key in CONFIG.keys for stat in ("coec", "score")),
    ],
}


def labelled(spark, shop):
    """The log's later days, each row with the features that would have been served that day."""
    with TemporaryDirectory() as folder:
        shop.write(Path(folder))
        log = spark.read.parquet(folder)
        rows = log.where(f"date >= date_add('{FIRST_DAY}', 7)").drop("ts", "revenue")
        table = coec.training_set(log, CONFIG, rows.withColumnRenamed("date", "ts")).toPandas()
    noise = np.random.default_rng(0).normal(0, 1, shop.relevance.size)
    catalogue = pd.DataFrame(
        {
            "query": np.repeat(shop.query_names, shop.item.shape[1]),
            "item_id": np.take(shop.item_names, shop.item.ravel()),
            "price": shop.price[shop.item.ravel()],
            "relevance": shop.relevance.ravel(),
            "text_match": np.log(shop.relevance.ravel()) + noise,
        }
    )
    for key in CONFIG.keys:
        table[f"{key}_ctr"] = table[f"{key}_click_actual_all"] / table[f"{key}_impressions_all"]
    return table.merge(catalogue).sort_values(["request_id", "position"])


def ndcg(pages, scores):
    relevance = pages["relevance"].to_numpy().reshape(-1, 10)
    ranked = np.take_along_axis(relevance, np.argsort(-scores.reshape(-1, 10)), axis=1)
    discount = 1 / np.log2(np.arange(2, 12))
    return float(np.mean(ranked @ discount / (-np.sort(-relevance) @ discount)))


def compare(spark, queries):
    table = labelled(spark, Shop(World(pages=2 * queries, queries=queries, items=2 * queries), 0))
    held_out = table["ts"].isin(sorted(table["ts"].unique())[-2:])
    train, test, found = table[~held_out], table[held_out], {}
    for name, columns in FEATURES.items():
        # Told the positions, LightGBM keeps their bias out of the labels as well.
        pages = lightgbm.Dataset(
            train[columns],
            train["click"],
            group=[10] * (len(train) // 10),
            position=train["position"].to_numpy() - 1,
        )
        model = lightgbm.train({"objective": "lambdarank", "num_leaves": 15, "verbose": -1}, pages)
        found[name] = ndcg(test, model.predict(test[columns]))
    return found


if __name__ == "__main__":
    session = SparkSession.builder.config("spark.sql.shuffle.partitions", "4").getOrCreate()
    for features, quality in compare(session, int(sys.argv[1]) if sys.argv[1:] else 2000).items():
        print(f"NDCG@10 {quality:.4f}  {features}")
