"""Runs every job in a Connect session that refuses what Databricks serverless is documented to.

Usage: python -m tests.system.serverless sc://HOST CONFIG
"""

import sys
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect.catalog import Catalog
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

import coec_spark as coec
from coec_spark.cli.app import main
from tests.helpers import config, on, write_config

SETTINGS = {
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}
CACHING = {
    DataFrame: ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"),
    Catalog: ("cacheTable", "uncacheTable", "clearCache", "refreshTable", "refreshByPath"),
}


def refuse(*_, **__):
    raise AnalysisException("not supported on serverless compute")


def restrict():
    def only_listed(real):
        def call(conf, key, *rest):
            is_client = sys._getframe(1).f_globals["__name__"].startswith("pyspark.")
            return (real if key in SETTINGS or is_client else refuse)(conf, key, *rest)

        return call

    for name in ("get", "set", "unset"):
        setattr(RuntimeConf, name, only_listed(getattr(RuntimeConf, name)))
    for owner, names in CACHING.items():
        for name in names:
            setattr(owner, name, refuse)


def untidy_files(spark, folder):
    """On Spark itself, settings that this session refuses keep these from being misread."""
    for name, text in {
        "item=007/a.csv": "position,click\n1,1\n1,1,surplus\n",
        "item=7/b.jsonl": '{"position": 1, "click": 1}\n{"position": 1, "Click": 1}\n',
    }.items():
        (file := folder / "log" / name).parent.mkdir(parents=True)
        file.write_text(text)
    path = write_config(folder, impressions={"timestamp": None}, quality={"max_rejected": 0.5})
    job = coec.Job(path, spark)
    assert job.run()["rows"]["rejected"] == 1
    clicks = {row.item: row.click_actual_all for row in job.features("item").collect()}
    assert clicks == {"007": 1, "7": 2}, clicks


if __name__ == "__main__":
    spark, shop = SparkSession.builder.remote(sys.argv[1]).getOrCreate(), Path(sys.argv[2])
    restrict()
    for day in (9, 12):  # as a wheel task, which finds the platform's session and leaves it open
        sys.argv = ["coec", "update", f"--config={shop}", f"--as-of={on(day)}"]
        main()
    folder, log = shop.parent, spark.read.parquet(str(shop.parent / "log"))
    job = coec.Job(config(output={"path": folder / "other"}), spark)
    assert job.check(log)["rows"]["used"] == job.run(logs=log)["rows"]["used"] == log.count()
    assert len(job.backfill(on(3), on(4), log)["published"]) == 2
    assert job.erase("item", ["003"], log)["erased"]["rows"]["features/item"] == 3
    assert job.training_set(log, "ts", folder / "set", logs=log)["match_rate"]["item"] > 0.5
    assert job.evaluate(log)["best"]["key"] == "item"
    assert job.lookup(log).count() == log.count()
    assert coec.run(log, job.config).features["item"].count() == 9
    with pytest.raises(coec.ConfigError, match="cannot cache"):
        coec.run(log, config())
    assert coec.Job.init(folder / "log", folder / "new.toml", spark)["to_fill_in"] == []
    untidy_files(spark, folder / "untidy")
