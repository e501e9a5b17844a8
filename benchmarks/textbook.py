"""The baseline: CoEC as a good data engineer writes it in an hour, on Spark or on DuckDB.

Usage: textbook.py spark|duckdb LOG OUT AS_OF [EVENTS]

With EVENTS, on Spark, it first removes repeated impressions and joins the events to them.
"""

import sys
from pathlib import Path

KEYS = {
    "item": ["item_id"],
    "query_item": ["query", "item_id"],
    "category": ["category"],
    "brand": ["brand"],
}
ACTIONS = ["click", "cart", "purchase", "revenue"]
HALF_LIVES = [7, 30]
CELL = ["position", "device", "page_type"]
ID = ["request_id", "item_id"]
K = 10
CSV_COLUMNS = (
    "ts timestamp, request_id string, query string, item_id string, category string, brand string, "
    "device string, page_type string, position int, randomized boolean, click int, cart int, "
    "purchase int, revenue double"
)

RATES = [f"avg({action}) as {action}_rate" for action in ACTIONS]
SUMS = [f"sum(w{h}) as impressions_{h}d" for h in HALF_LIVES] + [
    f"sum(w{h} * {value}) as {action}_{stat}_{h}d"
    for h in HALF_LIVES
    for action in ACTIONS
    for stat, value in (("actual", action), ("expected", f"{action}_rate"))
]
RATIOS = [
    f"({action}_actual_{h}d + {K}) / ({action}_expected_{h}d + {K}) as {action}_coec_{h}d"
    for h in HALF_LIVES
    for action in ACTIONS
]


def spark_features(log, as_of):
    from pyspark.sql import functions as F

    log = log.where(f"date < date'{as_of}'")
    curve = log.groupBy(CELL).agg(*map(F.expr, RATES)).cache()
    weights = [f"pow(0.5, (datediff(date'{as_of}', date) - 1) / {h}) as w{h}" for h in HALF_LIVES]
    valued = log.join(F.broadcast(curve), CELL).selectExpr("*", *weights)
    return {
        key: valued.groupBy(columns).agg(*map(F.expr, SUMS)).selectExpr("*", *RATIOS)
        for key, columns in KEYS.items()
    }


def with_events(log, events, folder):
    """One shuffle serves both steps. The result is stored, as five passes read it."""
    from pyspark.sql import functions as F

    totals = (f"{'sum' if a == 'revenue' else 'max'}({a}) as {a}" for a in ACTIONS)
    actions = events.groupBy(ID).agg(*map(F.expr, totals))
    columns = {*ID, *CELL, "date", *(column for key in KEYS.values() for column in key)}
    distinct = log.select(sorted(columns)).repartition(*ID).dropDuplicates(ID)
    joined = distinct.join(actions.hint("shuffle_hash"), ID, "left").fillna(0, ACTIONS)
    joined.drop("request_id").write.parquet(folder)
    return log.sparkSession.read.parquet(folder)


def on_spark(log_path, out, as_of, events=None):
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.config("spark.driver.memory", "8g").getOrCreate()
    if any(Path(log_path).glob("*/*.csv")):
        log = spark.read.csv(log_path, CSV_COLUMNS, header=True)
    else:
        log = spark.read.parquet(log_path)
    if events:
        known = spark.read.parquet(events).where(f"ts < timestamp'{as_of} 00:00:00Z'")
        log = with_events(log, known, f"{out}/joined")
    for key, table in spark_features(log, as_of).items():
        table.write.mode("overwrite").parquet(f"{out}/{key}")
    spark.stop()


def on_duckdb(log_path, out, as_of):
    import duckdb

    cell = ", ".join(CELL)
    duckdb.sql(f"""create view log as from read_parquet('{log_path}/*/*.parquet')
                   where date < date '{as_of}'""")
    duckdb.sql(f"create table curve as select {cell}, {', '.join(RATES)} from log group by all")
    weights = [f"pow(0.5, (date '{as_of}' - date - 1) / {h}) as w{h}" for h in HALF_LIVES]
    for key, columns in KEYS.items():
        Path(out, key).mkdir(parents=True, exist_ok=True)
        duckdb.sql(f"""copy (select *, {", ".join(RATIOS)} from (
                         select {", ".join(columns + SUMS)} from (
                           select *, {", ".join(weights)} from log join curve using ({cell}))
                         group by all)) to '{out}/{key}/part-0.parquet'""")


if __name__ == "__main__":
    {"spark": on_spark, "duckdb": on_duckdb}[sys.argv[1]](*sys.argv[2:])
