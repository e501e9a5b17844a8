"""Real catalog tables, as source and as output. Jars come from Maven, and are Spark 3.5's."""

import json
import sys

import pyarrow.parquet as pq
import pytest

from tests.helpers import at, on, write_config
from tests.system.conftest import ROWS, coec, conf_options, finished, needs_jars

pytestmark = pytest.mark.system
WITH_JARS = [needs_jars, pytest.mark.end_to_end]

CATALOGS = {
    "parquet": {"spark.sql.catalogImplementation": "hive"},
    "iceberg": {
        "spark.jars.packages": "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": "lake",
        "spark.sql.defaultCatalog": "lake",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    },
    "delta": {
        "spark.jars.packages": "io.delta:delta-spark_2.12:3.3.2",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalogImplementation": "hive",
        "spark.databricks.delta.snapshotPartitions": "1",
    },
}
COMMANDS = """
import json, sys
from coec_spark.cli.app import main
for command in json.loads(sys.argv.pop()):
    main(*command)
"""
QUERIES = """
import json, sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.config(map=json.loads(sys.argv[1]) | {"spark.ui.enabled": "false"})
spark = builder.getOrCreate()
print("\\n" + json.dumps([spark.sql(query).collect() for query in sys.argv[2:]], default=str))
"""


@pytest.mark.parametrize(
    "form", ["parquet", *(pytest.param(f, marks=WITH_JARS) for f in ("iceberg", "delta"))]
)
def test_catalog_tables(shop, tmp_path, form):
    conf = CATALOGS[form]

    def sql(*queries):
        return json.loads(
            finished(
                sys.executable, "-c", QUERIES, json.dumps(conf), *queries, cwd=tmp_path
            ).splitlines()[-1]
        )

    sql(
        "create database shop",
        "create temporary view log using parquet options (path 'log')",
        f"create table shop.log using {form} partitioned by (date) as select * from log",
    )
    settings = {
        "impressions": {"path": None, "table": "shop.log", "partition": "date"},
        "output": {"database": "features", "format": form, "keep": "2d"},
    }
    first = write_config(tmp_path, **settings, features={"stats": ["actual"]})
    first = first.rename(tmp_path / "first.toml")
    config = write_config(tmp_path, **settings, features={"stats": ["actual", "coec"]})
    updates = [(first, 9), (first, 11), (first, 12), (config, 12)]
    commands = [("update", path, "--as-of", on(day)) for path, day in updates]
    commands.append(("erase", config, "--column", "item", "--values", "003"))
    own = conf_options(*map("=".join, conf.items() if form != "parquet" else ()))
    commands[0] += tuple(own)  # the others find its session
    script = ("-c", COMMANDS, json.dumps(commands, default=str))
    assert "warning" not in finished(sys.executable, *script, cwd=tmp_path).split("Erased 1")[1]
    published = [path for path in tmp_path.rglob("*.parquet") if "features_item" in str(path)]
    published = [path for path in published if "_delta_log" not in path.parts]
    assert bool(published) == (form != "parquet")
    assert not any(
        "003" in pq.read_table(path, partitioning=None)["item"].to_pylist() for path in published
    )
    totals, curves, defaults = sql(
        (
            "select as_of, sum(click_actual_all), count(click_coec_all) from "
            "features.features_item group by 1 order by 1"
        ),
        "select distinct as_of from features.curve",
        "select count(distinct as_of) from features.defaults",
    )
    kept = [row for row in ROWS if row["item"] != "003"]
    clicks = {day: sum(row["click"] for row in kept if row["ts"] < at(day)) for day in (11, 12)}
    assert totals == [[str(on(11)), clicks[11], 0], [str(on(12)), clicks[12], 8]]
    assert (curves, defaults) == ([[str(on(9))]], [[2]])
    if form == "parquet":  # a date that is published from another folder points there
        settings["output"]["path"] = "moved"
        settings["impressions"]["where"] = "position < 3"
        coec("update", write_config(tmp_path, **settings), "--as-of", on(12), cwd=tmp_path)
        newest = f"select sum(impressions_all) from features.features_item where as_of = '{on(12)}'"
        assert sql(newest) == [[[len(ROWS) / 2]]]
    else:  # by its folder, a table must not be read as the files in it
        sql("delete from shop.log where position = 4")
        folder = "lake/shop/log" if form == "iceberg" else "spark-warehouse/shop.db/log"
        config = write_config(tmp_path, impressions={"path": folder})
        assert coec("check", config, cwd=tmp_path, conf=conf)["rows"]["used"] == len(ROWS) * 3 // 4
