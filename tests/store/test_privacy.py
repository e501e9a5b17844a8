"""What the config does not use is not stored, and what is erased is stored no longer."""

import itertools
import json
import shutil
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

import coec_spark as coec
from coec_spark.store.publisher import Publisher
from tests.helpers import (
    ACTIONS,
    assert_same,
    at,
    by_key,
    debris,
    on,
    orders_of,
    random_log,
    read,
    snapshots,
    write_config,
    write_days,
)
from tests.store.test_failures import Killed, fail_at

pytestmark = pytest.mark.end_to_end
EMAIL = "ada@example.com"
ROWS = [
    row | {"email": EMAIL, "user": f"user-{row['user']}-id", "item": f"item-{row['item']}"}
    for row in random_log(0, days=9, pages=12)
]
USER, ITEM = ROWS[0]["user"], ROWS[0]["item"]
BAD = [ROWS[0] | {"ts": at(day), "click": 7} for day in (5, 7)]
LOST_ORDERS = [ROWS[0] | {"ts": at(day), "request": "unknown", "revenue": 5.0} for day in (5, 7)]
KEYS = {
    "brand": {"columns": ["brand"]},
    "item": {"columns": ["item"], "parent": "brand"},
    "taste": {"columns": ["user", "brand"]},
}
SETTINGS = {
    "keys": KEYS,
    "curve": {"user": "user", "refit": "never"},
    "update": {"late": "2d", "history": "3d"},
    "events": {
        "orders": {"path": "orders", "timestamp": "ts", "match": ["request", "user", "item"]}
    },
    "actions": ACTIONS | {"revenue": ACTIONS["revenue"] | {"source": "orders"}},
}


def traces(out, value):
    """The files that hold a value, as bytes or as Parquet's compressed rows."""

    def holds(path):
        rows = pq.ParquetFile(path).read().to_pylist() if path.suffix == ".parquet" else []
        return value.encode() in path.read_bytes() or value in str(rows)

    return [str(path.relative_to(out)) for path in out.rglob("*") if path.is_file() and holds(path)]


@pytest.mark.slow
def test_rejected_rows_hold_only_what_the_config_names_and_expire(cli, tmp_path):
    write_days(tmp_path / "log", [*ROWS, *BAD])
    shop, out = write_config(tmp_path, quality={"max_rejected": 0}), tmp_path / "out"
    refused = cli("run", shop)
    assert (refused.status, EMAIL in refused.err, ITEM in refused.err) == (3, False, False)
    assert cli("run", write_config(tmp_path)).status == 0
    rows = [json.loads(row["row"]) for row in read(out / f"rejected/as_of={on(9)}")]
    assert [sorted(row) for row in rows] == [["click", "item", "position", "ts"]] * 2
    assert not traces(out, EMAIL)
    assert cli("run", shop, "--as-of", on(24)).status == 0
    assert [path.name for path in out.glob("rejected/*")] == [f"as_of={on(24)}"]
    assert len(snapshots(out, "item", "item")) == 2


@pytest.mark.slow
def test_erased_values_leave_no_trace_and_other_sums_stay(spark, cli, tmp_path):
    write_days(tmp_path / "log", [*ROWS, *BAD])
    write_days(tmp_path / "orders", [*orders_of(ROWS), *LOST_ORDERS])
    shop, out = write_config(tmp_path, **SETTINGS), tmp_path / "out"
    job = coec.Job(shop, spark)
    job.update(on(6))
    job.update(on(7))
    assert not traces(out, EMAIL)
    assert {path.split("/")[0] for path in traces(out, USER)} == {
        "_state",
        "features",
        "rejected",
        "unmatched",
    }
    twin = coec.Job(
        job.config.replace(output={"path": shutil.copytree(out, tmp_path / "twin")}), spark
    )

    assert cli("erase", shop, "--column", "user", "--values", f"{USER},nobody").status == 0
    assert job.erase("ITEM", [ITEM])["erased"]["rows"]["features/item"] == 2
    assert not [*traces(out, USER), *traces(out, ITEM), *debris(out)]
    # The settled days are neither reported as changed, nor are the open ones valued anew.
    assert job.update(on(7))["counted_days"] == []
    for key, section in KEYS.items():
        for as_of, table in snapshots(tmp_path / "twin", key, *section["columns"]).items():
            others = {value: row for value, row in table.items() if not {USER, ITEM} & set(value)}
            assert_same(snapshots(out, key, *section["columns"])[as_of], others)

    ours, theirs = (each.update(on(9)) for each in (job, twin))
    assert {*ours["warnings"], *ours["notes"]} == {*theirs["warnings"], *theirs["notes"]}
    for each in (job, twin):
        each.actual = each.features("brand").select(
            "brand", "impressions_all", "revenue_actual_all"
        )
    assert_same(by_key(job.actual, "brand"), by_key(twin.actual, "brand"))
    job.update(on(9), rebuild=True)
    assert not [*traces(out, USER), *traces(out, ITEM)]


@pytest.mark.slow
@pytest.mark.compiled
def test_an_element_of_a_list_and_a_number_are_erased(spark, tmp_path):
    rows = [
        row | {"tags": ["secret", row["brand"]], "item": 70_000 + int(row["item"][5:])}
        for row in ROWS
    ]
    write_days(tmp_path / "log", rows)
    keys = {"item": {"columns": ["item"]}, "tag": {"columns": ["tags"]}}
    job = coec.Job(write_config(tmp_path, keys=keys), spark)
    job.update(on(8))
    job.erase("tags", "secret")
    job.erase("item", [70_003])
    job.update(on(9))
    assert not traces(tmp_path / "out", "secret")
    assert sorted(by_key(job.features("tag"), "tags")) == [("b0",), ("b1",), ("b2",)]
    assert {70_000 + n for n in range(9)} - {
        row.item for row in job.features("item").collect()
    } == {70_003}


@pytest.mark.parametrize(
    ("column", "problem"),
    [("device", "is a context"), ("email", "is stored as who"), ("usr", "did you mean 'user'")],
)
def test_a_column_that_cannot_be_erased_is_refused(cli, tmp_path, column, problem):
    write_days(tmp_path / "log", ROWS[:4])
    shop = write_config(
        tmp_path,
        impressions={"columns": {"who": "lower(email)"}},
        curve={"context": ["device"]},
        keys={"who": {"columns": ["who"]}},
    )
    refused = cli("erase", shop, "--column", column, "--values", "x")
    assert (refused.status, problem in refused.err) == (2, True)


@pytest.mark.on_sail
def test_an_erasure_that_is_killed_is_done_whole_or_not_at_all(spark, tmp_path, monkeypatch):
    write_days(tmp_path / "log", ROWS[:96])
    job, out = coec.Job(write_config(tmp_path), spark), tmp_path / "out"
    job.update(on(2))
    saved, outcomes = shutil.copytree(out, tmp_path / "saved"), set()
    before = snapshots(out, "item", "item")
    for step in itertools.count(0, 9):
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        with monkeypatch.context() as patch, suppress(Killed):
            fail_at(step, Killed, patch)
            job.erase("item", ITEM)
            break
        with Publisher(spark, job.config).working():
            outcomes.add(is_done := (out / "_erased").exists())
        assert not traces(out, ITEM) if is_done else snapshots(out, "item", "item") == before
    assert outcomes == {False, True}
