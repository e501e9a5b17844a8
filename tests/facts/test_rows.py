import json
from datetime import UTC, datetime

import pytest

import coec_spark as coec
from coec_spark.engine.settings import pinned_settings
from coec_spark.facts import numbers, times
from coec_spark.facts.field import Field
from tests.conftest import SAIL
from tests.helpers import ACTIONS, at, by_key, config, frame, random_log

pytestmark = pytest.mark.end_to_end
GOOD = {"ts": at(), "item": "a", "position": 1, "click": 1}


def parsed(spark, values, expression):
    rows = frame(spark, [{"value": value} for value in values], "value string")
    with pinned_settings(spark, "Europe/Berlin"):
        return dict(
            rows.selectExpr("value", expression(Field("value", "value", "string"))).collect()
        )


def test_times_as_people_write_them(spark):
    moment = datetime(2026, 3, 4, 9, 30, tzinfo=UTC).timestamp()
    same = ["2026-03-04T09:30:00Z", "2026-03-04 10:30:00", "2026-03-04T04:30:00.000-05:00"]
    same += [
        "2026-03-04 09:30:00 UTC",
        "2026/03/04 10:30:00",
        "04.03.2026 10:30",
        " 2026-03-04 10:30 ",
        "4 March 2026 10:30",
        "04-MAR-2026 09:30:00 UTC",
        "Mar. 4, 2026, 10:30:00",
    ]
    same += [f"{moment * 1000**power:.0f}" for power in range(4)] + [f"{moment}"]
    wanted = dict.fromkeys(same, moment * 1e6)
    wanted |= dict.fromkeys(
        ["2026-03-04", "20260304", "March 4 2026"], (moment - 10.5 * 3600) * 1e6
    )
    wanted |= dict.fromkeys(
        [
            "now",
            "10:30",
            "170000",
            "2026",
            "46085.5",
            "2026-02-30",
            "03/04/2026",
            "",
            "Mar 4, 2026 10:30 PM",
        ]
    )
    assert parsed(spark, wanted, lambda field: times.microseconds(field, None)) == wanted


def test_numbers_as_people_write_them(spark):
    wanted = {"3.0": 3, " 1e2 ": 100, "TRUE": 1, "no": 0, "1,234.5": 1234.5, "": None, "NULL": None}
    wanted |= dict.fromkeys(["1d", "$5", "n/a", "1.2.3"], float("nan"))
    found = parsed(spark, wanted, lambda field: numbers.as_double(field, "false"))
    assert found == pytest.approx(wanted, nan_ok=True)
    wanted = {
        "12,5": 12.5,
        "1.234,5": 1234.5,
        "1\u00a0234,5": 1234.5,
        "1.234": 1234,
        "1,234": 1.234,
    }
    assert parsed(spark, wanted, lambda field: numbers.as_double(field, "true")) == wanted


def test_bad_rows_are_set_aside_with_their_reasons(spark):
    bad = {
        "no position": {"position": None},
        "position is negative": {"position": -1},
        "unreadable time": {"ts": None},
        "click is not 0 or 1": {"click": 2},
        "revenue is not a finite": {"revenue": float("nan")},
        "revenue is not a finite number": {"revenue": float("-inf")},
        "revenue is negative": {"revenue": -1.0},
    }
    rows = [GOOD | change | {"item": reason} for reason, change in bad.items()]
    rows += [GOOD, GOOD | {"click": None, "position": 0}, GOOD | {"user": "bot", "click": 9}]
    lenient = config(
        actions=ACTIONS, impressions={"where": "user is null"}, quality={"max_rejected": 0.8}
    )
    result = coec.run(frame(spark, rows), lenient)
    rejected = {json.loads(row.row)["item"]: row for row in result.rejected.collect()}
    assert rejected.keys() == bad.keys()
    assert all(
        row.reason.startswith(item) and row.source == "impressions"
        for item, row in rejected.items()
    )
    assert [result.summary["rows"][n] for n in ("read", "used", "filtered", "rejected")] == [
        10,
        2,
        1,
        7,
    ]
    assert result.summary["actions"]["click"]["actual"] == 1


def test_too_many_bad_rows_fail_the_run_and_their_day_is_named(spark):
    with pytest.raises(
        coec.DataError, match=r"(?s)1 of 2 rows are bad.*click is not 0 or 1, on 2026-03-01$"
    ):
        coec.run(frame(spark, [GOOD, GOOD | {"click": 7}]), config())


def test_an_empty_log_is_an_error(spark):
    with pytest.raises(coec.DataError, match=r"empty.*1 x where"):
        coec.run(frame(spark, [GOOD]), config(impressions={"where": "false"}))


def test_every_missing_column_is_named_before_any_row_is_read(spark):
    log = frame(spark, [GOOD]).withColumnRenamed("position", "positon")
    log = log.where("raise_error(item) is null")
    chosen = config(
        keys={"k": {"columns": ["itme"]}}, impressions={"columns": {"q": "lower(qery)"}}
    )
    with pytest.raises(coec.ConfigError) as error:
        coec.run(log, chosen)
    assert len(str(error.value).splitlines()) == 3
    assert "did you mean 'positon'" in str(error.value)
    assert "keys.k.columns: impressions has no column 'itme'; did you mean 'item'?" in str(
        error.value
    )


def test_columns_are_spelt_as_in_the_config_and_keep_their_types(spark):
    log = frame(spark, random_log(0, days=1)).selectExpr(
        "ts",
        "position as POSITION",
        "click",
        "cast(item as int) as `item-id.v2`",
        "struct(brand) as maker",
    )
    keys = {"k": {"columns": ["Item-Id.v2", "maker.brand"]}}
    table = coec.run(log, config(keys=keys)).features["k"]
    assert table.dtypes[:2] == [("Item-Id.v2", "int"), ("maker.brand", "string")]
    assert table.count() == 9


def derived_keys(spark, columns, *key):
    chosen = config(impressions={"columns": columns}, keys={"k": {"columns": list(key)}})
    return list(by_key(coec.run(frame(spark, [GOOD]), chosen).features["k"], *key))


def test_derived_columns_apply_in_order_however_many(spark):
    columns = {f"c{n}": f"position + {n}" for n in range(60)}
    columns |= {"old": "item", "item": "upper(item)", "two words": "concat(ITEM, old)"}
    columns |= {"again": "`two words`", "all": "struct(*).again = 'Aa'"}
    assert derived_keys(spark, columns, "c59", "again", "all") == [(60, "Aa", True)]


@pytest.mark.skipif(not SAIL, reason="only Connect limits a plan's depth")
def test_a_plan_too_deep_for_connect_is_refused_with_its_causes(spark):
    chain = {"c0": "1"} | {f"c{n + 1}": f"c{n} + 1" for n in range(60)}
    assert derived_keys(spark, chain, "c60") == [(61,)]
    deep = spark.range(1)
    for _ in range(60):
        deep = deep.selectExpr("id + 1 as id")
    with (
        pytest.raises(coec.ConfigError, match="derived columns that build on each other"),
        pinned_settings(spark, "UTC"),
    ):
        deep.localCheckpoint()  # as the functions do on Connect, where they have no storage


def test_an_id_used_as_a_context_is_refused_by_name(spark):
    log = spark.range(1_000_000).selectExpr("1 position", "0 click", "'a' item", "id as session")
    with pytest.raises(coec.DataError, match="'session' has more than 10,000 values"):
        coec.run(log, config(impressions={"timestamp": None}, curve={"context": ["session"]}))


def test_an_endless_list_is_refused(spark):
    log = spark.range(1).selectExpr("sequence(1, 10001) results", "0 click")
    pages = {"timestamp": None, "list": "results", "columns": {"item": "element"}}
    with pytest.raises(coec.DataError, match="more than 10,000 elements"):
        coec.run(log, config(impressions=pages, quality={"max_rejected": 1}))


def test_a_number_is_an_epoch_time_or_a_compact_date(spark):
    rows = spark.sql("select * from values (1772582400L), (20260304L), (46085L) as t(value)")
    with pinned_settings(spark, "UTC"):
        time = times.microseconds(Field("value", "value", "bigint"), None)
        found = dict(rows.selectExpr("value", time).collect())
    assert found == {1772582400: 1772582400e6, 20260304: 1772582400e6, 46085: None}
