"""A table of awkward values, and SQL evaluated over it. As a script, it asks Spark itself."""

import json
import pickle
import random
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from coec_spark.engine.session import session
from coec_spark.engine.settings import pinned_settings

WORDS = [None, "", " ", "a", "A", "b", ",", "abc", " abc ", "a,b,,c,", "a|b", "a b\tc", "abc\n"]
WORDS += ["a\nb", "a\r", "Straße", "İI \u0131", "ΟΔΟΣ", "é", "e\u0301", "日本語", "😀x"]
WORDS += ["\u00a0a\u00a0", "a%b_c", "a\\b", "o'neil", "x+y%20z", "(not set)", '{"a":1.50}']
NUMBERS = ["0", "1", "-1", "+1", "007", " 7 ", "7\n", "1.5", "1.5\r", "-1.5", "1.0", ".5", "5."]
NUMBERS += ["1e3", "0x1F", "2147483648", "9223372036854775808", "1e400", "NaN", "inf", "\u0663"]
NUMBERS += ["\uff11\uff12", "1,234", "1,234\n", "12,5", "1.234,5", "1,234.5", "1\u00a0234,5"]
NUMBERS += ["\u0663,\u0665", "true", "TRUE", "no", "on", "null", "NA", "\\N", "-", "1.5x"]
NUMBERS += ["1d", "1f", "-1.5e2D ", "1.F", "1dd", "d", "\u017f", "\u212a", "S", "k", "^"]
CLOCKS = ["", "\n", "T10:00:00Z", "T23:30:00-05:00", " 11:00:00", " 11:00", "T10:00Z", " 1:2:3"]
CLOCKS += ["T10:00:00.123456789", " 10:00:00.500", " 10:00:00 UTC", " 10:00:00 +0100", " x"]
CLOCKS += [" 24:00:00", " 23:59:60", " 10:00 PM", " 10:00:00\n", " 10:00:00 Europe/Berlin"]
TIMES = [f"2026-03-01{clock}" for clock in CLOCKS]
TIMES += ["2026-3-1", "2026-03", "2026", "20260301", "20260301\n", "2026-02-30", " 2026-03-01 "]
TIMES += ["2026-03-29 02:30:00", "2026-10-25 02:30:00", "0000-00-00 00:00:00", "10:30", "1/3/26"]
TIMES += ["01/03/2026", "13/1/2026 9:05", "2026/03/01", "1.3.2026", "1 Mar 2026", "1 MAR 2026"]
TIMES += ["March 1, 2026", "Sept. 1, 2026 10:00:00", "1 Mar 2026 10:00\r", "1772366400"]
TIMES += ["1772366400\n", "1772366400123", "1.7723664001E9", "\u0661" * 10]
INSTANTS = [(2026, 3, 1), (2026, 3, 1, 23, 30, 5, 120_000), (2026, 3, 29, 2, 30), (2027, 1, 1, 12)]
INSTANTS += [(2026, 7, 1, 22, 30)]
PAIR = pa.struct([("x", pa.string()), ("y", pa.int32())])
REALS = [0.0, 1.0, 0.5, 2.5, -1.5, 0.0125, 0.1, 1.005, 8.2, 19.99, -0.0]
EXTREMES = [123456789.125, 1e-4, -1.25e-7, 1e-3, 1e20, 0.1 + 0.2, 0.3, float("nan"), float("inf")]

# For each column: its type, values that Sail can always cast, and awkward ones.
COLUMNS = {
    "string": (pa.string(), ["0", "1", "-1", "+1", "007", " 7 "], WORDS + NUMBERS + TIMES),
    "int": (pa.int32(), [0, 1, 2, 7, -1, -2, 100], [2**31 - 1, -(2**31)]),
    "bigint": (pa.int64(), [0, 1, -1, 7, 1_772_366_400], [2**53 + 1, 2**63 - 1, -(2**63)]),
    "float": (pa.float32(), REALS, [1e7, 1e-4, 1e-3, float("nan")]),
    "double": (pa.float64(), REALS, EXTREMES),
    "decimal": (pa.decimal128(10, 2), [*map(Decimal, ["0", "1.5", "-2.55", "7"])], []),
    "boolean": (pa.bool_(), [True, False], []),
    "date": (pa.date32(), [date(2026, 3, 1), date(2024, 2, 29), date(2027, 1, 31)], []),
    "timestamp": (pa.timestamp("us", "UTC"), [datetime(*at, tzinfo=UTC) for at in INSTANTS], []),
    "timestamp_ntz": (pa.timestamp("us"), [datetime(*at) for at in INSTANTS], []),
    "strings": (pa.list_(pa.string()), [["b", "a", "b"], ["a", None, ""]], [[], ["a"], [None]]),
    "array": (pa.list_(PAIR), [[{"x": "a", "y": 1}, None, {"x": "b", "y": None}]], [[]]),
    "map": (pa.map_(pa.string(), pa.string()), [[("a", "1"), ("b", None)]], [[]]),
    "struct": (PAIR, [{"x": "a", "y": 1}, {"x": None, "y": None}], []),
}
ROWS, TIDY_ROWS = 300, 60


def table():
    """Three columns of each type, as in `int0`. The first rows hold no awkward values."""
    rng, columns = random.Random(0), {"row": range(ROWS)}
    for name, (kind, tidy, awkward) in COLUMNS.items():
        for copy in range(3):
            every = [None, *tidy, *awkward]
            common = rng.choices(every[:16], k=ROWS - TIDY_ROWS - len(every))
            mixed = rng.sample(every + common, ROWS - TIDY_ROWS)
            columns[f"{name}{copy}"] = pa.array(rng.choices(tidy, k=TIDY_ROWS) + mixed, kind)
    return pa.table(columns)


def answers(frame, expressions):
    """Each expression's values, in the order of the rows."""
    named = (f"{expression} as _{index}" for index, expression in enumerate(expressions))
    found = frame.selectExpr("row", *named).toArrow().sort_by("row")
    return dict(zip(expressions, found.columns[1:], strict=True))


def _ask_spark(folder):
    quick = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
    quick["spark.driver.defaultJavaOptions"] = "-XX:TieredStopAtLevel=1"
    found = {}
    with session("local[1]", None, False, quick, None) as spark:
        for zone, expressions in json.loads((folder / "questions.json").read_text()).items():
            with pinned_settings(spark, zone):
                frame, found[zone] = spark.read.parquet(str(folder / "table.parquet")), {}
                for start in range(0, len(expressions), 200):
                    found[zone] |= answers(frame, expressions[start : start + 200])
    (folder / "answers.pickle").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    _ask_spark(Path(sys.argv[1]))
