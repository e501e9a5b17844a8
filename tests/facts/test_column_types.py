"""A column that changes type from one day to the next gives the result of one that never did."""

import shutil
from datetime import datetime

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from tests.helpers import ACTIONS, assert_same, at, by_key, on, random_log, write_config

pytestmark = pytest.mark.end_to_end
ROWS = [
    row | {"item": int(row["item"]), "device": len(row["device"] or "")}
    for row in random_log(0, days=6, pages=8)
]
SETTINGS = {"actions": ACTIONS, "curve": {"context": ["device"]}, "update": {"late": "2d"}}
SAVE = {"parquet": pq.write_table, "orc": pyarrow.orc.write_table}


def save(folder, days, form="parquet", rows=ROWS, **types):
    if form == "orc":  # which has no type for a column of nulls
        types = {"revenue": "double"} | types
    for day in days:
        table = pa.Table.from_pylist([row for row in rows if at(day) <= row["ts"] < at(day + 1)])
        for name, kind in types.items():
            table = table.drop_columns(name).append_column(name, table[name].cast(kind, safe=False))
        (target := folder / f"log/date={on(day)}").mkdir(parents=True, exist_ok=True)
        SAVE[form](table, target / f"part.{form}")


def items(cli, folder, command, day):
    outcome = cli(command, write_config(folder, **SETTINGS), "--as-of", on(day), "--json")
    assert outcome.json["rows"]["rejected"] == 0
    return by_key(folder / f"out/features/item/as_of={on(day)}", "item")


@pytest.fixture(scope="module")
def steady(cli, tmp_path_factory):
    save(folder := tmp_path_factory.mktemp("steady"), range(6))
    ran = items(cli, folder, "run", 6)
    shutil.rmtree(folder / "out")
    return {"run": ran, "update": [items(cli, folder, "update", day) for day in (4, 6)][-1]}


@pytest.mark.parametrize(
    "form", ["parquet", pytest.param("orc", marks=[pytest.mark.jvm, pytest.mark.slow])]
)
def test_files_whose_types_differ(spark, cli, tmp_path, steady, form):
    if form == "orc" and spark.version < "4":
        pytest.skip("Spark 3.5 cannot read ORC's times with a zone")
    save(tmp_path, [0, 5], form)
    save(tmp_path, [1], form, item="double", device="double", position="float", click="double")
    save(tmp_path, [2], form, item="int32", click="bool", revenue="string", user="binary")
    save(tmp_path, [3], form, ts=pa.timestamp("ns", "UTC"), device="string")
    save(tmp_path, [4], form, ts="int64")
    found = items(cli, tmp_path, "run", 6)
    assert {type(item) for (item,) in found} == {int}
    assert_same(found, steady["run"])


@pytest.mark.parametrize(
    ("before", "after", "published"),
    [("int64", "double", int), ("string", "double", str), ("double", "string", str)],
)
@pytest.mark.slow
def test_a_log_whose_types_differ_from_the_stored_ones(
    cli, tmp_path, steady, before, after, published
):
    save(tmp_path, range(4), item=before, device=before)
    items(cli, tmp_path, "update", 4)
    save(tmp_path, range(6), item=after, device=after)
    found = items(cli, tmp_path, "update", 6)
    assert {type(item) for (item,) in found} == {published}
    assert_same({(int(item),): row for (item,), row in found.items()}, steady["update"])


def test_floats_that_have_lost_digits_are_refused_only_where_they_are_used(cli, tmp_path):
    rows = [row | {"user": 2**60 + row["item"]} for row in ROWS]
    save(tmp_path, [0], rows=rows)
    save(tmp_path, [1], rows=rows, user="double")
    assert cli("check", write_config(tmp_path)).status == 0
    refused = cli("check", write_config(tmp_path, keys={"user": {"columns": ["user"]}}))
    assert refused.status == 3
    assert "'user' is double in" in refused.err
    assert f"date={on(1)}" in refused.err


def test_an_event_with_a_float_id_finds_its_impression(cli, tmp_path):
    save(tmp_path, [0])
    order = {"ts": datetime(2026, 3, 1, 23, 59, 59), "request": ROWS[0]["request"]}
    orders = pa.Table.from_pylist([order | {"item": float(ROWS[0]["item"])}])
    pq.write_table(orders, tmp_path / "orders.parquet")
    events = {"orders": {"path": "orders.parquet", "timestamp": "ts", "match": ["request", "item"]}}
    shop = write_config(tmp_path, events=events, actions={"buy": {"source": "orders"}})
    assert cli("run", shop, "--json").json["actions"]["buy"]["actual"] == 1


def test_a_file_that_is_cut_short_is_named(cli, tmp_path):
    save(tmp_path, range(3))
    (file := tmp_path / f"log/date={on(1)}/part.parquet").write_bytes(file.read_bytes()[:500])
    refused = cli("check", write_config(tmp_path))
    assert (refused.status, f"date={on(1)}/part.parquet: cannot be" in refused.err) == (3, True)
