"""Sail gives Spark's answer to a config's SQL, or refuses it by name."""

import json
import math
import os
import pickle
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

import coec_spark as coec
from coec_spark.config.clock import Clock
from coec_spark.engine import sail_sql
from coec_spark.engine.settings import pinned_settings
from coec_spark.engine.user_sql import prepare
from coec_spark.facts import numbers, times
from coec_spark.facts.field import Field
from tests import helpers
from tests.conftest import SAIL
from tests.engine import awkward
from tests.helpers import at, by_key, config, write_config

pytestmark = [pytest.mark.end_to_end, pytest.mark.skipif(not SAIL, reason="about Sail")]
BERLIN, TABLE = "Europe/Berlin", awkward.table()
SAMPLES = {
    "interval": ["interval 1 day", "interval 90 minutes"],
    "days": ["interval 2 days"],
    "N": ["0", "1", "3"],
    "1..": ["1", "2"],
    "-N": ["-2", "1", "3"],
    "256": ["256"],
    "0.N": ["0.3", "8.2"],
    "'text'": ["'a'", "'%b_'", r"'%\\_%'", "''"],
    "'ascii'": ["'A%'", "'%i_'", "'s'", "'K'"],
    "'digits'": ["'007'"],
    "'date'": ["'2026-03-01'"],
    "'regex'": ["'(a*)(b)?(c)?'", r"'(?i)^(A|[0-9]{1,2})([^\\n])(\\.|c)?\\z'", "'(é|_)(%)?(x)?'"],
    "'separator'": ["'(,)(b)?( *)'", r"'([^a-z])(\\|)?(1+?)?'", "'^(a)(b)?(c)?'"],
    "'replacement'": ["''", "'$2-$1'"],
    "'format'": [
        *("'yyyy-MM-dd'", "'yyyyMMdd'", "'d/M/yy'", "'d/M/yyyy H:mm'", "'d MMM yyyy'"),
        *("'MMMM d, yyyy'", "'yyyy-MM-dd HH:mm:ss.SSS'", "'yyyy-MM-dd hh:mm a'", "'HH'"),
        "\"yyyy-MM-dd'T'HH:mm:ss\"",
    ],
    "'zone'": ["'UTC'", "'Europe/Berlin'", "'America/New_York'"],
    "'weekday'": ["'E'", "'EEEE'"],
    "'unit'": ["'year'", "'quarter'", "'MONTH'", "'week'"],
    "'clock'": ["'day'", "'HOUR'", "'minute'"],
}
# Operations together, which an optimizer may rewrite.
EVERYDAY = [
    "to_date(substr(string0, 1, 10), 'yyyy-MM-dd') between '2026-03-01' and '2026-03-04'",
    "to_date(timestamp0) = date '2026-03-01' or timestamp0 > timestamp '2026-03-01 10:00:00'",
    "timestamp0 < current_timestamp() + interval 36500 days",
    "hour(to_timestamp(string0)) div 6",
    "year(timestamp0) = 2026 and dayofweek(date0) not in (1, 7)",
    "try_cast(string0 as int) in (1, 7) or try_cast(double0 as int) = 19",
    "int0 > 1.5 or decimal0 = 1.5 or bigint0 * 0.25 < 1",
    "cast(int0 as string) = '01' or floor(double0) = 19",
    "try_cast(string0 as double) * 100 >= 8.2e0",
    "lower(cast(string0 as string)) in ('1', 'true')",
    "int0 + if(string0 in ('a', null), 1, 0) -- from 1\n",
    "case when int0 < 3 then 'top' when int0 is null then null else lower(trim(string0)) end",
    "case string0 when 'a' then 1 when 'b' then 2 end",
    "coalesce(nullif(trim(string0), ''), string1, 'none')",
    "not string0 rlike '(?i)bot|crawl|A' and string1 not like 'a%'",
    r"regexp_replace(lower(string0), '[ \\t\\r\\n]+', ' ')",
    r"string0 rlike r'^[0-9]+\z'",
    "regexp_extract(string0, 'a=?([^&]*)', 1)",
    "split(string0, '[|]')[1]",
    "concat_ws('-', string0, int0, date0) || 'x'",
    "sha2(concat(string0, ':', bigint0), 256)",
    "get(filter(array0, x -> x.x = 'a'), 0).y",
    "transform(array0.x, (x, i) -> concat(upper(x), i))",
    "exists(array0, x -> exists(strings0, y -> y = x.x))",
    "filter(transform(array0, x -> x.y), x -> x > 0)",
    "map('a', 1, 'b', 2)['a'] + size(coalesce(strings0, array()))",
    "to_json(named_struct('a', string0, 'b', struct0.y))",
    "to_json(struct(int0, bigint0, boolean0, date0, strings0, map0))",
    "double0 > 0.3 or -1.5 = double1 or double2 between 0.1 and 8.2 or double0 in (1, 0.3)",
    "case double0 when 0.3 then 1 when 8.2 then 2 end",
    "try_cast(bigint0 as int) > 1",
    "try_cast(bigint0 as int) in (1, 7) or bigint0::int is null",
    "1 / try_cast(trim(string0) as double) > 0.3",
    "1 / -double0 + 1 / nullif(double1 * 2, 0)",
    "transform(strings0, x -> try_cast(x as double))",
    "exists(array0, x -> x.x ilike 'A' and try_cast(x.x as double) is null)",
    "'é' || string0 not ilike '_s'",
    "string0 rlike '(?i)^s|k'",
    r"regexp_replace(string0, r'(?i)[^^r-t\]-]', '_')",
    "regexp_extract(string0, r'(?i)([J-L]|s\t?)', 1)",
    "cast(null as array<struct<name: string, value: string>>)",
]
REFUSED = {
    "to_date(string0) > '2026-03-01'": "to_date(string)",
    "cast(string0 as date)": "cast(string as date)",
    "string0::boolean": "cast(string as boolean)",
    "concat('x', double0)": "concat(double)",
    "cast(decimal0 as int) = 1": "cast(decimal(10,2) as int)",
    "string0 in (1, 7)": "string in (int)",
    "double0 >= decimal0": "double >= decimal(10,2)",
    "to_json(struct(decimal0))": "to_json(struct<decimal0:decimal(10,2)>)",
    "to_json(struct(double0))": "to_json(struct<double0:double>)",
    "string0 > 0.5": "string > decimal(1,1)",
    "int0 / 1.5": "int / decimal(2,1)",
    "if(boolean0, 0, double0)": "if(boolean, int, double)",
    "round(double0, 2)": "round(double, int)",
    "to_timestamp(string0, 'yyyy-MM-dd hh:mm')": "to_timestamp(string, string)",
    "weekday(date0)": "weekday(date)",
    "extract(dow from timestamp0)": "extract(dow from timestamp)",
    "substr(string0, -5, 2)": "substr(string, int, int)",
    "get(strings0, int0)": "get(array<string>, int)",
    "not array_contains(strings0, 'a')": "array_contains(array<string>, string)",
    "get_json_object(string0, '$.a')": "get_json_object(string, string)",
    "from_json(string0, 'a string').a": "from_json(string, string)",
    "transform(strings0, x -> initcap(x))": "initcap(string)",
    "exists(array0, x -> exists(strings0, x -> to_date(x) is null))": "to_date(string)",
    "split(string0, '|')": "split(string, string)",
    "regexp_replace(string0, '(a)', '$1x')": "regexp_replace(string, string, string)",
    "string0 = 'o''neil'": "concat(string, string)",
    "row_number() over (order by int0)": "row_number()",
    "substring(string0 from -5 for 2)": "substring(string0 from -5 for 2)",
} | {
    f"string0 rlike r'{pattern}'": "string rlike string"
    for pattern in (r"\d", r"[\w]", r"\s", "c$", "a.", "(?i)é", "[[:alpha:]]", r"(a)\1", "a*+a")
}
TEXT = Field("string0", "string0", "string")
OWN = [times.microseconds(TEXT, None), times.microseconds(TEXT, "d/M/yyyy H:mm")]
OWN += [times.is_ambiguous(TEXT), numbers.is_ambiguous(TEXT)]
OWN += [numbers.as_double(TEXT, comma) for comma in ("true", "false")]
OWN += [times.day("unix_micros(timestamp0)", Clock(period, BERLIN)) for period in ("1d", "1h")]
for kind in ("bigint", "double", "decimal", "date", "timestamp", "timestamp_ntz"):
    OWN += [times.microseconds(Field("", f"{kind}0", kind), None)]
OWN += [Field("", f"{kind}0", kind).as_text for kind in ("decimal", "date", "timestamp_ntz")]
OWN += [Field("", f"{kind}0", kind).as_text for kind in ("float", "double", "timestamp")]


def allowed(in_utc):
    """Every form of the allow-list with sample operands; outside UTC, those about times."""
    for name, forms in sail_sql.FORMS.items():
        for form in forms:
            is_about_times = any(word in f"{name} {form}" for word in ("time", "date"))
            if in_utc or (is_about_times and not sail_sql.needs_utc(name, form)):
                # Spark fails on an epoch time that overflows.
                bound = " % 4102444800" * name.startswith(("timestamp_", "from_unixtime"))
                choices = (SAMPLES.get(k, [f"{k}{n}{bound}"]) for n, k in enumerate(form))
                yield from (sail_sql.written(name, operands) for operands in product(*choices))


def on_sail(frame, expressions):
    """What Sail is given for each. For speed, only some are taken apart."""
    maybe = re.compile(r"double|float|as int|int\(|ilike|\(\?i")
    taken_apart = (sql for sql in expressions if maybe.search(sql) and sql not in OWN)
    prepared = {sql: prepare(frame, "a.where", sql) for sql in taken_apart}
    assert [each.refusal for each in prepared.values() if each.refusal] == []
    return [prepared[sql].sql if sql in prepared else sql for sql in expressions]


def refusal(frame, setting, expression):
    return prepare(frame, setting, expression).refusal


def is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-14) or repr(ours) == repr(theirs)
    return type(ours) is type(theirs) and repr(ours) == repr(theirs)


def values(column):
    """Python's times stop at the year 9999."""
    return (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()


def sail_answers(frame, expressions):
    """Where Sail fails on an awkward value, which is not silent, those for the tidy rows."""
    try:
        return awkward.answers(frame, expressions)
    except PySparkException:
        if len(expressions) == 1:
            tidy = frame.sparkSession.createDataFrame(TABLE.slice(0, awkward.TIDY_ROWS))
            return awkward.answers(tidy, expressions)
        return {k: v for one in expressions for k, v in sail_answers(frame, [one]).items()}


@pytest.fixture
def frame(spark, tmp_path):
    pq.write_table(TABLE, tmp_path / "table.parquet")
    with pinned_settings(spark, "UTC"):
        yield spark.read.parquet(str(tmp_path / "table.parquet"))


def test_what_is_allowed_gives_sparks_answer(spark, frame, tmp_path):
    questions = {
        "UTC": list(dict.fromkeys([*allowed(in_utc=True), *EVERYDAY, *OWN])),
        BERLIN: list(dict.fromkeys([*allowed(in_utc=False), *OWN])),
    }
    (tmp_path / "questions.json").write_text(json.dumps(questions))
    classic = {name: value for name, value in os.environ.items() if "SPARK_CONNECT" not in name}
    command = [sys.executable, "-m", awkward.__name__, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=classic) as jvm:
        found = {}
        for zone, expressions in questions.items():
            with pinned_settings(spark, zone):
                for start in range(0, len(expressions), 8):
                    batch = expressions[start : start + 8]
                    given = on_sail(frame, batch)
                    columns = sail_answers(frame, given)
                    found |= {
                        (zone, sql): columns[as_] for sql, as_ in zip(batch, given, strict=True)
                    }
    assert jvm.returncode == 0
    wanted = pickle.loads((tmp_path / "answers.pickle").read_bytes())
    differences = {}
    for (zone, expression), column in found.items():
        pairs = zip(values(column), values(wanted[zone][expression]), strict=False)
        if different := [(row, *pair) for row, pair in enumerate(pairs) if not is_same(*pair)]:
            differences[zone, expression] = different[0]
    assert differences == {}
    assert all(len(found[zone, own]) == awkward.ROWS for zone in questions for own in OWN)


def test_everyday_sql_is_allowed(frame):
    conditions = [*EVERYDAY, "boolean0 and (array_contains(strings0, 'a') or int0 > -1)"]
    formats = SAMPLES["'format'"]
    conditions += [f"to_timestamp(string0, {written}) is null" for written in formats]
    assert [found for sql in conditions if (found := refusal(frame, "a.where", sql))] == []


def test_other_sql_is_refused_by_name(frame):
    for expression, name in REFUSED.items():
        message = refusal(frame, "impressions.where", expression) or expression
        assert message.startswith("impressions.where: Sail "), message
        assert name in message and "--engine spark" in message


def test_times_are_taken_apart_only_in_utc(spark, frame):
    with pinned_settings(spark, BERLIN):
        assert "hour(timestamp) in any zone" in refusal(frame, "a", "hour(timestamp_seconds(int0))")
        assert refusal(frame, "a", "timestamp_millis(bigint0)") is None


def test_a_configs_sql_and_contexts_are_read_as_on_spark(spark):
    shown = {"ts": at(hours=23, minutes=30), "position": 1, "click": 1, "share": 1e-4}
    rows = [shown | {"item": item, "price": 0.1 + 0.2} for item in ("1d", "2")]
    log = helpers.frame(
        spark,
        rows,
        "ts timestamp, position int, click int, share double, item string, price double",
    )
    impressions = {
        "where": "price > 0.3",
        "list": "filter(array(item), x -> try_cast(x as double) > 0)",
        "columns": {"size": "try_cast(element as double)"},
    }
    chosen = config(timezone=BERLIN, impressions=impressions, keys={"size": {"columns": ["size"]}})
    assert set(by_key(coec.run(log, chosen).features["size"], "size")) == {(1,), (2,)}
    with pinned_settings(spark, BERLIN):
        labels = (
            Field("", *column).as_text for column in (("ts", "timestamp"), ("share", "double"))
        )
        assert log.selectExpr(*labels).first() == ("2026-03-02 00:30:00", "1.0E-4")


def test_a_hexadecimal_double_stops_sail(frame):
    with pytest.raises(PySparkException, match="Cannot cast"):
        frame.selectExpr(prepare(frame, "a", "try_cast(left('0x1p3', 5) as double)").sql).collect()


def test_a_command_refuses_with_an_equivalent_and_never_quotes_the_log(cli, tmp_path):
    rows = [f"2026-03-0{day}{clock},a,1,1,secret" for day in "123" for clock in ("T10:00:00Z", "")]
    (tmp_path / "log.csv").write_text("\n".join(["ts,item,position,click,note", *rows]))

    def run(where):
        impressions = {"path": "log.csv", "where": where}
        return cli("run", write_config(tmp_path, impressions=impressions), "--json")

    equivalent = "to_date(substr(x, 1, 10), 'yyyy-MM-dd')"
    refused = run("to_date(ts) >= '2026-03-02'")
    assert refused.status == 2 and equivalent in " ".join(refused.err.split())
    assert run(f"{equivalent.replace('x', 'ts')} >= '2026-03-02'").json["rows"]["used"] == 4
    failed = run("note > 0")
    assert failed.status == 2 and "try_cast" in failed.err and "secret" not in failed.err
