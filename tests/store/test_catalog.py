"""What readers of catalog tables see, in the session's own catalog."""

import itertools
import shutil
from contextlib import suppress
from uuid import uuid4

import pytest
from fsspec.implementations.local import LocalFileSystem

import coec_spark as coec
from coec_spark.store import snapshots
from coec_spark.store.catalog import Catalog
from coec_spark.store.publisher import Publisher
from tests.helpers import on, random_log, write_config, write_days

pytestmark = [pytest.mark.end_to_end, pytest.mark.jvm]
ROWS = [row | {"item": int(row["item"])} for row in random_log(0, days=4, pages=5)]


@pytest.fixture
def database(spark, tmp_path):
    name = f"shop_{uuid4().hex}"
    spark.sql(f"create database {name} location '{tmp_path}/warehouse'")
    return name


@pytest.fixture
def shop(tmp_path, database):
    write_days(tmp_path / "log", ROWS)
    return write_config(tmp_path, output={"database": database})


def shown(spark, database):
    """By the manual's recipe."""
    for table in ("features_item", "defaults"):
        spark.catalog.refreshTable(f"{database}.{table}")
    newest = f"as_of = (select max(as_of) from {database}.defaults)"
    rows = spark.sql(f"select sum(impressions_all) from {database}.features_item where {newest}")
    return rows.first()[0]


@pytest.mark.slow
def test_readers_have_a_whole_date_while_one_is_replaced_file_by_file(
    spark, cli, shop, database, monkeypatch
):
    """As on S3. The run fails at each change to a folder or table in turn, and is resumed."""
    for day in (3, 4):
        assert cli("update", shop, "--as-of", on(day)).status == 0
    write_days(shop.parent / "log", ROWS)
    monkeypatch.setattr(snapshots, "swap", lambda *_: False)
    seen, tried = [], set()

    def failing_once(real):
        def operation(self, *arguments):
            real(self, *arguments)
            if (step := (real, *arguments)) not in tried:
                tried.add(step)
                raise OSError("cut off")

        return operation

    for owner, name in ((LocalFileSystem, "mv"), (Catalog, "drop"), (Catalog, "publish")):
        monkeypatch.setattr(owner, name, failing_once(getattr(owner, name)))
    assert "cut off" in cli("update", shop, "--as-of", on(4)).err
    while True:
        seen.append(shown(spark, database))
        with suppress(OSError), Publisher(spark, coec.Config.load(shop)).working():
            break
    assert [total for total, _ in itertools.groupby([*seen, shown(spark, database)])] == [60, 160]


@pytest.mark.slow
def test_a_key_of_another_type_is_refused_until_its_table_is_dropped(spark, cli, shop, database):
    assert cli("update", shop, "--as-of", on(3)).status == 0
    shutil.rmtree(shop.parent / "log")
    write_days(shop.parent / "log", [row | {"item": f"sku {row['item']}"} for row in ROWS])
    refused = cli("update", shop, "--as-of", on(4))
    assert (refused.status, "item is bigint in" in refused.err) == (2, True)
    assert shown(spark, database) == 60
    spark.sql(f"drop table {database}.features_item")
    assert cli("update", shop, "--as-of", on(4)).status == 0
    assert shown(spark, database) == 80


def test_a_stranger_s_table_of_the_same_name_is_left_alone(spark, cli, shop, database):
    spark.sql(f"create table {database}.defaults (setting string) using parquet")
    assert "as_of is missing in" in cli("run", shop).err
    assert spark.table(f"{database}.defaults").columns == ["setting"]


def test_parquet_tables_are_refused_outside_a_hive_metastore(cli, tmp_path):
    """Unity Catalog lists the folders itself, and would show a date before it is whole."""
    refused = cli("run", write_config(tmp_path, output={"database": "main.shop"}))
    assert (refused.status, 'set it to "delta"' in refused.err) == (2, True)
