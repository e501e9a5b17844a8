"""One sample, saved in the ways that people save files."""

import gzip
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import coec_spark as coec
from coec_spark import columns as c
from coec_spark.engine.settings import READING, overridden, pinned_settings
from coec_spark.facts.clean import clean
from coec_spark.read import text
from coec_spark.read.sources import read_logs
from tests.conftest import SAIL
from tests.helpers import ACTIONS, config, read, write_config

pytestmark = pytest.mark.end_to_end

HEADER = "ts,item,position,click,revenue"
LINES = [
    "2026-03-04 10:00:00,007,1,1,1234.5",
    "2026-03-05 11:00:00,7,2,0,",
    '2026-03-06 12:00:00,"é, ""x""",3,1,2.25',
]
PLAIN = "\n".join([HEADER, *LINES]) + "\n"
WANTED = [(20516, "007", 1, 1, 1234.5), (20517, "7", 2, 0, 0), (20518, 'é, "x"', 3, 1, 2.25)]
RECORDS = [
    {
        "ts": datetime(2026, 3, day - 20512, 10),
        "item": item,
        "position": at,
        "click": click,
        "revenue": money,
    }
    for day, item, at, click, money in WANTED
]


def with_separator(separator):
    return PLAIN.replace(",", separator).replace(f"é{separator}", "é,")


SAVED = {
    "plain": PLAIN,
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2) + "\r\n",
    "quoted crlf": PLAIN.replace("1234.5", '"1234.5"').replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "tabs": with_separator("\t"),
    "pipes": with_separator("|"),
    "padded": with_separator(", "),
    "german": with_separator(";").replace("1234.5", "1.234,5").replace("2.25", "2,25"),
    "header case": PLAIN.replace(HEADER, "TS,Item , Position,CLICK,Revenue"),
    "title": "Click report\nExported by,me\n\n" + PLAIN,
    "padded title": "Click report,,,,\n,,,,\n" + PLAIN + ",,,,\n",
    "separator line": "sep=;\n" + with_separator(";"),
    "empty rows": PLAIN.replace("\n", "\n\n   \n"),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "words and points": PLAIN.replace(",1,1,", ",1.0,TRUE,").replace(",2,0,", ",2.0,false,"),
    "joined exports": "\n".join([HEADER, LINES[0], HEADER, *LINES[1:]]),
}


@pytest.fixture
def facts(spark, tmp_path):
    def facts(files, timezone="UTC", **source):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        chosen = config(
            timezone=timezone, impressions={"path": tmp_path, **source}, actions=ACTIONS
        )
        with pinned_settings(spark, timezone), overridden(spark, READING):
            rows = clean(read_logs(spark, chosen), chosen, None, "0").facts.collect()
        names = (c.DAY, c.key("item"), c.POSITION, c.actual("click"), c.actual("revenue"))
        return sorted(
            ((row[c.REASON],) if row[c.REASON] else tuple(row[n] for n in names) for row in rows),
            key=str,
        )

    return facts


@pytest.mark.parametrize(
    "how", [pytest.param(how, marks=[pytest.mark.jvm] * (how == "padded")) for how in SAVED]
)
def test_a_saved_csv_reads_as_the_plain_one(facts, how):
    assert facts({"log.csv": SAVED[how]}) == WANTED


def test_files_merge_by_name_wherever_they_lie(facts):
    files = {
        "a [copy].CSV": f"{HEADER}\n{LINES[0]}",
        "old/b.csv.gz": gzip.compress(b"click;position;item;ts\n0;2;7;2026-03-05"),
        "new/c.jsonl": json.dumps(RECORDS[2], default=str),
        "_temporary/d.csv": PLAIN,
        "_SUCCESS": "",
    }
    assert facts(files) == WANTED


def test_a_link_to_a_folder_is_read_only_where_the_path_names_it(facts, tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "day")
    with pytest.raises(coec.DataError, match="latest is a link to a folder"):
        facts({"day/log.csv": PLAIN}, format="csv")
    assert facts({}, path=tmp_path / "late*") == WANTED


def test_a_key_in_the_last_column_keeps_no_carriage_return(facts):
    lines = ["ts,position,click,revenue,item", "2026-03-04,1,1,1234.5,007", '2026-03-05,2,0,,"7"']
    assert facts({"log.csv": "\r\n".join([*lines, ""])}) == WANTED[:2]


def test_a_quoted_line_break_stays_in_its_cell(facts):
    assert facts({"log.csv": PLAIN.replace("é, ", "é\n")})[2][1] == 'é\n"x"'


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_another_encoding_is_an_error_until_it_is_set(facts, encoding):
    with pytest.raises(coec.DataError, match=r"are not utf-8.*set the source's encoding"):
        facts({"log.csv": PLAIN.encode(encoding)})
    assert facts({}, encoding=encoding) == WANTED


@pytest.mark.jvm
def test_logs_too_large_to_verify_reject_undecodable_rows(facts, monkeypatch):
    monkeypatch.setattr(text, "MAX_VERIFIED_BYTES", 0)
    padding = f"{LINES[0]}\n" * 12_000
    found = facts({"log.csv": f"{HEADER}\n{padding}{LINES[2]}".encode("latin-1")})
    assert set(found) == {WANTED[0], ("malformed line",)}


def test_parquet_columns_added_later_and_partition_names_as_written(facts, tmp_path):
    for record in RECORDS[:2]:
        (folder := tmp_path / f"item={record['item']}").mkdir()
        kept = {k: v for k, v in record.items() if k != "item" and (k != "revenue" or v)}
        pq.write_table(pa.Table.from_pylist([kept]), folder / "part.parquet")
    assert facts({}) == WANTED[:2]


def test_nanosecond_times_without_a_zone_are_in_the_configured_one(facts, tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    pq.write_table(
        table.set_column(0, "ts", table["ts"].cast("timestamp[ns]")), tmp_path / "log.parquet"
    )
    assert facts({}, timezone="Pacific/Kiritimati") == WANTED


@pytest.mark.jvm
def test_orc(facts, tmp_path):
    pyarrow.orc.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "log.orc")
    assert facts({}) == WANTED


@pytest.mark.skipif(not SAIL, reason="Spark itself reads HDFS")
def test_hdfs_is_refused_without_a_jvm(facts):
    with pytest.raises(coec.ConfigError, match="only Spark's own client reaches hdfs"):
        facts({}, path="hdfs:///log")


def test_a_setting_settles_what_is_ambiguous(facts):
    slashes = PLAIN.replace("2026-03-0", "3/").replace(" 1", "/2026 1")
    assert (
        facts(
            {"log.csv": slashes.replace("2.25", '"2,250"')},
            time_format="M/d/yyyy HH:mm:ss",
            decimal=",",
        )
        == WANTED
    )


@pytest.mark.parametrize(
    ("name", "content", "status", "cause"),
    [
        ("a.csv", PLAIN.replace("2026-03-04", "03/04/2026"), 3, "impressions.time_format"),
        ("a.csv", PLAIN.replace("1234.5", '"1,234"'), 3, "impressions.decimal"),
        pytest.param(
            "a.csv",
            f'{HEADER}\n2026-03-04,"a,1,1,1\n{LINES[0]}\n{LINES[1]}\n',
            3,
            "quote is left open",
            marks=pytest.mark.jvm,
        ),
        (
            "a.csv",
            f'{HEADER}\n2026-03-04,a,1,1,"1\n{LINES[0]}\n{LINES[1]}\n',
            3,
            "quote is left open",
        ),
        ("a.csv", PLAIN.replace("revenue", "click"), 3, "names 'click' twice"),
        ("a.csv", PLAIN.replace("item", "Item Id"), 2, "did you mean 'Item Id'"),
        ("a.csv", HEADER, 3, "the log is empty"),
        ("a.csv", "", 3, "the log is empty"),
        ("_a.csv", PLAIN, 3, "rename"),
        ("a.xlsx", "PK", 2, "cannot tell what"),
        ("a.json", json.dumps(RECORDS, default=str, indent=1), 3, "JSON Lines"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_names_its_cause(cli, tmp_path, name, content, status, cause):
    (tmp_path / "log").mkdir()
    (tmp_path / "log" / name).write_text(content)
    outcome = cli("check", write_config(tmp_path, actions=ACTIONS, quality={"max_rejected": 1}))
    assert (outcome.status, cause in outcome.err) == (status, True), outcome.err


@pytest.mark.jvm
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.csv", PLAIN, "2026-03-04,a,1,1,1,and more"),
        ("a.jsonl", json.dumps(RECORDS[0], default=str) + "\n", '{"ts": "20'),
    ],
    ids=["csv", "json"],
)
def test_a_malformed_line_is_described_and_its_text_is_not_kept(cli, tmp_path, name, good, bad):
    (tmp_path / name).write_text(good + bad)
    chosen = write_config(tmp_path, impressions={"path": name}, quality={"max_rejected": 0.5})
    as_of = cli("run", chosen, "--json").json["as_of"]
    (rejected,) = read(tmp_path / f"out/rejected/as_of={as_of}")
    assert rejected["reason"] == "malformed line"
    assert json.loads(rejected["row"]) == {"file": f"file:{tmp_path / name}", "length": len(bad)}
    strict = {"path": name, "options": {"mode": "FAILFAST"}}
    assert cli(
        "check", write_config(tmp_path, impressions=strict, quality={"max_rejected": 1})
    ).status
