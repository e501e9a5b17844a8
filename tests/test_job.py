import shutil

import pandas as pd
import pytest

import coec_spark as coec
from coec_spark.engine.settings import overridden
from tests.helpers import (
    assert_same,
    at,
    by_key,
    config,
    frame,
    on,
    random_log,
    read,
    write_config,
    write_days,
)

pytestmark = pytest.mark.end_to_end
ROWS = random_log(0, days=5, pages=6)


def shown(table):
    return sum(row.impressions_all for row in table.collect())


@pytest.mark.slow
def test_a_notebook_updates_today_and_again_tomorrow(spark, tmp_path):
    write_days(tmp_path / "log", [row for row in ROWS if row["ts"] < at(4)])
    job = coec.Job(write_config(tmp_path), spark)
    job.update(on(4))
    write_days(tmp_path / "log", [row for row in ROWS if row["ts"] >= at(3)])
    assert job.update(str(on(5)))["counted_days"] == [str(on(3)), str(on(4))]
    assert (shown(job.features("item")), shown(job.features("item", on(4)))) == (6 * 24, 4 * 24)
    assert job.model().as_of == on(4)
    (tmp_path / f"out/defaults/as_of={on(5)}/_SUCCESS").unlink()
    assert shown(job.features("item")) == 4 * 24
    with pytest.raises(coec.ConfigError, match="did you mean 'item'"):
        job.features("itme")


def test_dataframes_take_the_place_of_the_sources(spark, tmp_path):
    config = coec.Config.load(write_config(tmp_path))
    job, log = coec.Job(config, spark), frame(spark, ROWS)
    job.run(on(4), log)
    job.update(on(5), coec.Logs(log))
    wanted = coec.run(log, config, on(5), job.model()).features["item"]
    assert_same(by_key(job.features("item"), "item"), by_key(wanted, "item"))


@pytest.mark.jvm
def test_a_table_that_another_program_adds_to_is_read_afresh(spark, tmp_path):
    write_days(tmp_path / "days", ROWS)
    (table := tmp_path / "table").mkdir()
    shutil.copy(tmp_path / f"days/date={on(0)}/part-0.parquet", table / "0.parquet")
    spark.sql(f"create database growing location '{tmp_path}/warehouse'")
    spark.sql(f"create table growing.log using parquet location '{table}'")
    job = coec.Job(
        write_config(tmp_path, impressions={"path": None, "table": "growing.log"}), spark
    )
    job.update(on(1))
    shutil.copy(tmp_path / f"days/date={on(1)}/part-0.parquet", table / "1.parquet")
    job.update(on(2))
    assert shown(job.features("item")) == 2 * 24


@pytest.mark.slow
@pytest.mark.compiled
def test_every_command_runs_and_leaves_the_settings_as_they_were(spark, tmp_path):
    write_days(tmp_path / "log", ROWS)
    (tmp_path / "curve.csv").write_text("position,action,rate\n1,click,0.25")
    path = write_config(tmp_path, curve={"method": "fixed", "path": "curve.csv"})
    job, log = coec.Job(path, spark), frame(spark, ROWS)

    def settings():
        return dict(spark.conf.getAll if spark.version >= "4" else spark.sql("set").collect())

    def fails():
        with pytest.raises(coec.DataError):
            job.run(on(0))
        return True

    calls = [
        lambda: coec.Job.init(tmp_path / "log", tmp_path / "starter.toml", spark)["guesses"],
        lambda: job.check()["rows"]["used"] == len(ROWS),
        lambda: job.curve(on(4))["model"]["method"] == "fixed",
        lambda: job.run(fit=False)["model"]["as_of"] == str(on(4)),
        lambda: job.training_set(log, "ts", tmp_path / "set")["training_rows"] == len(ROWS),
        lambda: len(job.evaluate()["scores"]) == 4,
        lambda: len(job.rank("item", candidates=["001", "a,b"])) == 2,
        lambda: list(job.export("csv", tmp_path / "item.csv").values()) == [9],
        lambda: job.report(tmp_path / "report.html") or (tmp_path / "report.html").exists(),
        lambda: coec.fit(log, job.config).method == "fixed",
        fails,
    ]
    with overridden(spark, {"spark.sql.session.timeZone": "Asia/Tokyo"}):
        before = settings()
        for number, call in enumerate(calls):
            assert call(), number
            assert settings() == before, number
    assert len(read(tmp_path / "set")) == len(ROWS)


def test_a_pandas_frame_gets_a_message(spark):
    with pytest.raises(coec.ConfigError, match=r"impressions: .* spark.createDataFrame"):
        coec.run(pd.DataFrame(ROWS), config())
    with pytest.raises(coec.ConfigError, match="rows: expected a Spark DataFrame"):
        coec.training_set(frame(spark, ROWS), config(), pd.DataFrame(ROWS))
