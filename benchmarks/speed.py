"""Whole processes side by side, with peak memory, and results checked against the baseline's.

Usage: python -m benchmarks.speed [--sail-python PYTHON] [--conf KEY=VALUE ...] [PART ...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

from benchmarks import textbook, workloads
from benchmarks.workloads import DEFAULTS, SAME_WORK, date_of, flat, shaped

ROOT = Path(os.environ.get("COEC_BENCH", ".bench")).absolute()
OUT, BASELINE = ROOT / "out", ROOT / "baseline"
SAIL = ("--engine", "sail")


def measure(label, *command, against=None):
    """Prints a row of the table, and returns the seconds."""
    start, peak = time.monotonic(), 0
    with (ROOT / "log.txt").open("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=ROOT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.monotonic() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{label} failed:\n{log.read()[-3000:]}")
    ratio = f"{against / seconds:.2f}" if against else ""
    print(f"| {label} | {seconds:.1f} | {peak / 2**30:.1f} | {ratio} |", flush=True)
    return seconds


def ours(label, command, settings, log, *options, against=None, fresh=True):
    if fresh:
        shutil.rmtree(OUT, ignore_errors=True)
    config = workloads.write_config(ROOT / "coec.toml", settings, log, OUT)
    python = arguments.sail_python
    if "sail" not in options:
        python, options = sys.executable, (*options, *(f"--conf={c}" for c in arguments.conf))
    return measure(label, python, "-m", "coec_spark", command, config, *options, against=against)


def baseline(label, engine, log, as_of, *rows):
    shutil.rmtree(BASELINE, ignore_errors=True)
    return measure(label, sys.executable, textbook.__file__, engine, log, BASELINE, as_of, *rows)


def check(as_of, stats=("impressions", "actual", "expected", "coec")):
    """Our tables hold the baseline's rows and, within 1e-9, its values."""
    for key, columns in textbook.KEYS.items():
        theirs = f"'{BASELINE}/{key}/*.parquet'"
        names = [n for n in duckdb.sql(f"from {theirs}").columns if any(s in n for s in stats)]
        close = " and ".join(f"abs(a.{n} - b.{n}) <= 1e-9 * abs(b.{n})" for n in names)
        joined = (
            f"'{OUT}/features/{key}/as_of={as_of}/*.parquet' a full join {theirs} b using "
            f"({', '.join(columns)})"
        )
        [(wrong,)] = duckdb.sql(
            f"select count(*) from {joined} where ({close}) is not true"
        ).fetchall()
        assert wrong == 0, f"{wrong} rows of {key} differ from the baseline's"


def run():
    log, as_of = flat(ROOT, 30), date_of(30)
    spark = baseline("textbook job, Spark", "spark", log, as_of)
    ours("`run`, the same work", "run", SAME_WORK, log, against=spark)
    check(as_of)
    ours("`run`, defaults", "run", DEFAULTS, log, against=spark)
    duck = baseline("textbook job, DuckDB", "duckdb", log, as_of)
    ours("`run`, the same work, Sail", "run", SAME_WORK, log, *SAIL, against=duck)
    check(as_of)
    ours("`run`, defaults, Sail", "run", DEFAULTS, log, *SAIL, against=duck)


def api():
    """`coec.run` in a session with the baseline's settings, then a write of each table."""
    code = f"""
from pyspark.sql import SparkSession
import coec_spark as coec
spark = SparkSession.builder.config("spark.driver.memory", "8g").getOrCreate()
result = coec.run(spark.read.parquet("{flat(ROOT, 30)}"), coec.Config(**{SAME_WORK}))
for key, table in result.features.items():
    table.write.mode("overwrite").parquet(f"{OUT}/api/{{key}}")"""
    measure("`coec.run`, the same work", sys.executable, "-c", code)


def streams():
    """The last events fall on the day after the log's last."""
    log, as_of = flat(ROOT, 30), date_of(31)
    baseline("textbook job, DuckDB", "duckdb", log, as_of)
    plain = ours("`run`, flat", "run", SAME_WORK, log, "--as-of", as_of)
    apart = workloads.as_streams(SAME_WORK, shaped(ROOT, "acted", 30))
    for label, settings, shape in (
        ("pages", workloads.as_pages(SAME_WORK), "pages"),
        ("two streams", apart, "shown"),
        ("two streams, with `id`", workloads.with_id(apart), "shown"),
    ):
        log = shaped(ROOT, shape, 30)
        ours(f"`run`, {label}", "run", settings, log, "--as-of", as_of, against=plain)
        check(as_of)


def next_update(name, settings, days, *options, log=None, after=("update", "update")):
    """Returns a way to time it, again and again, from the state that the earlier commands left."""
    log, saved = log or flat(ROOT, days), ROOT / f"saved, {name}"
    shutil.rmtree(OUT, ignore_errors=True)
    for day, command in enumerate(after, days - len(after)):
        when = ("--as-of", date_of(day), *options)
        ours(f"`{command}` on day {day}, {name}", command, settings, log, *when, fresh=False)
    shutil.rmtree(saved, ignore_errors=True)
    OUT.rename(saved)

    def timed(case="", against=None):
        shutil.rmtree(OUT, ignore_errors=True)
        shutil.copytree(saved, OUT, copy_function=os.link)
        when = ("--as-of", date_of(days), *options)
        return ours(
            f"`update`, {name}{case}", "update", settings, log, *when, against=against, fresh=False
        )

    return timed


def update():
    """The model is older than the baseline's, so only the counts can be compared."""
    log, as_of, counts = flat(ROOT, 91), date_of(91), ("impressions", "actual")
    young = next_update("after 30 days", SAME_WORK, 31)
    same = next_update("the same work", SAME_WORK, 91)
    defaults = next_update("defaults", DEFAULTS, 91)
    sail = next_update("the same work, Sail", SAME_WORK, 91, *SAIL)
    for _ in range(3):  # in turns, as a shared machine's speed drifts
        spark = baseline("textbook recompute, Spark", "spark", log, as_of)
        for timed in (same, defaults):
            timed(against=spark)
            check(as_of, counts)
        young()
        sail(against=baseline("textbook recompute, DuckDB", "duckdb", log, as_of))
        check(as_of, counts)
    with workloads.late_rows(log, 89):
        spark = baseline("textbook recompute, Spark", "spark", log, as_of)
        same(", a day has late rows", spark)
        check(as_of, counts)
    for file in log.glob("*/*"):
        file.touch()
    same(", every folder is read", spark)


def hourly():
    """The 31st day's update, against that of its thirteenth hour. Each reads that day's folder."""
    log, hours = flat(ROOT, 31), [f"{date_of(30)}T{hour}" for hour in (11, 12, 13)]
    cases = {"daily": (DEFAULTS, list(map(date_of, (29, 30, 31))))}
    cases["hourly"] = (DEFAULTS | {"period": "1h"}, hours)
    for engine, options in ((", Sail", SAIL), ("", ())):
        against = None
        for name, (settings, dates) in cases.items():
            for number, as_of in enumerate(dates):
                next(log.glob(f"date={date_of(30)}/*")).touch()
                how = {"fresh": not number, "against": against if number == 2 else None}
                label = f"`update` {number + 1}, {name}{engine}"
                seconds = ours(label, "update", settings, log, "--as-of", as_of, *options, **how)
            against = seconds


def users():
    """What the cap on users and the ranker's score add."""
    log = shaped(ROOT, "users and scores", 30)
    named = DEFAULTS["impressions"] | {"user": "user_id", "ranker_score": "ranker_score"}
    for engine, options in ((", Sail", SAIL), ("", ())):
        plain = ours(f"`run`, defaults{engine}", "run", DEFAULTS, log, *options)
        both = DEFAULTS | {"impressions": named}
        ours(f"`run`, with both{engine}", "run", both, log, *options, against=plain)


def other_updates():
    """The 30th day of logs that an update cannot skip through so easily, against the plain one.

    The last events fall on the day after, so of two streams only the impressions are compared.
    """
    log = flat(ROOT, 30)
    measure("create a Hive table", sys.executable, "-c", workloads.hive_table(log))
    apart = workloads.as_streams(SAME_WORK, shaped(ROOT, "acted", 30))
    baseline("textbook recompute, DuckDB", "duckdb", log, date_of(30))
    plain = next_update("plain", SAME_WORK, 30)
    for name, settings, how in (
        ("after a `run`", SAME_WORK, {"after": ["run"]}),
        ("a Hive table", workloads.as_table(SAME_WORK), {}),
        ("with `id`", workloads.with_id(SAME_WORK), {}),
        ("two streams", apart, {"log": shaped(ROOT, "shown", 30)}),
    ):
        next_update(name, settings, 30, **how)(against=plain())
        check(date_of(30), ("impressions", "actual") if name != "two streams" else ["impressions"])


def repair():
    """A backfill of six dates; then a repair that publishes them again, and two more."""
    log, last = flat(ROOT, 31), ("--as-of", date_of(31))
    for name, options in ((", Sail", SAIL), ("", ())):

        def timed(label, command, *more, name=name, options=options, **how):
            return ours(label + name, command, SAME_WORK, log, *more, *options, **how)

        timed("the first `update`", "update", "--as-of", date_of(24))
        dates = ("--from", date_of(25), "--until", date_of(30))
        timed("`backfill`, six dates", "backfill", *dates, fresh=False)
        timed("`update`, seven days later", "update", *last, fresh=False)
        timed("`update --redo`", "update", *last, "--redo", date_of(23), fresh=False)


def scale():
    heap = ("--conf", "spark.driver.memory=4g")
    small = ours("`run`, 30M rows, 4 GB heap", "run", SAME_WORK, flat(ROOT, 30), *heap)
    ours("`run`, 300M rows, 4 GB heap", "run", SAME_WORK, flat(ROOT, 300), *heap, against=small)


def shapes():
    """Ten days of each."""
    for shape in ("integer ids", "wide rows", "one hot key", "many keys"):
        log = shaped(ROOT, shape, 10)
        spark = baseline(f"{shape}: textbook job, Spark", "spark", log, date_of(10))
        ours(f"{shape}: `run`", "run", SAME_WORK, log, against=spark)
        check(date_of(10))
    spark = baseline("CSV: textbook job, Spark", "spark", shaped(ROOT, "CSV", 10), date_of(10))
    for name, options in (("", ()), (", Sail", SAIL)):
        ours(
            f"CSV: `run`{name}", "run", SAME_WORK, shaped(ROOT, "CSV", 10), *options, against=spark
        )
        check(date_of(10))


def training():
    """A tenth of the pages of 30 days. The baseline runs the middle three days, times ten."""
    log, rows = flat(ROOT, 31), shaped(ROOT, "labelled", 31, first=1)
    few = shaped(ROOT, "labelled", 17, first=14)
    daily = 10 * baseline("textbook job and join, 3 of the 30 days", "spark", log, date_of(31), few)
    for name, options in (("", ()), (", Sail", SAIL)):
        where = ("--rows", rows, "--timestamp", "ts", "--to", OUT / "set")
        ours(
            f"`training-set`{name}", "training-set", SAME_WORK, log, *where, *options, against=daily
        )


def year():
    """A year of a shop with 100,000 impressions a day, a tenth of them labelled."""
    small = workloads.World(days=365, pages=10_000, queries=10_000, items=20_000)
    if not (log := ROOT / "year").exists():
        workloads.Shop(small, workloads.SEED).write(log)
        duckdb.sql(
            f"copy (from '{log}/*/*.parquet' where hash(request_id) % 10 = 0) to '{log}.parquet'"
        )
    where = ("--rows", f"{log}.parquet", "--timestamp", "ts", "--to", OUT / "set")
    ours("`training-set`, a year", "training-set", SAME_WORK, log, *where)


def small():
    import coec_spark as coec

    config = coec.Config.load("conf/expedia.toml")
    log = Path(os.environ["COEC_DATA"], "expedia.csv.gz").absolute()
    count = (
        "from pyspark.sql import SparkSession as S; "
        f"S.builder.getOrCreate().read.csv({str(log)!r}).count()"
    )
    start = measure("start Spark, and count the Expedia log", sys.executable, "-c", count)
    settings = config.model_dump(exclude_defaults=True)
    ours("`run`, Expedia", "run", settings, log, against=start)
    ours("`run`, Expedia, Sail", "run", settings, log, *SAIL, against=start)


def commands():
    log = flat(ROOT, 30)
    ours("`check`", "check", DEFAULTS, log)
    ours("`evaluate`, Sail", "evaluate", DEFAULTS, log, *SAIL)
    ours("`curve`, Sail", "curve", DEFAULTS, log, *SAIL)
    for command, *options in (
        ("features", *SAIL),
        ("rank", "--key", "query_item", "--where", "query = 'query 5'"),
        ("report", "--to", OUT / "report.html"),
        ("export", "--format", "csv", "--to", OUT / "csv"),
        ("export", "--format", "opensearch-bulk", "--key", "query_item", "--to", OUT / "bulk"),
        ("export", "--format", "opensearch-judgments", "--to", OUT / "judgments"),
        ("export", "--format", "redis", "--to", OUT / "redis"),
    ):
        ours(
            f"`{command}`" + ", Sail" * ("sail" in options),
            command,
            DEFAULTS,
            log,
            *options,
            fresh=False,
        )
    init = ("-m", "coec_spark", "init", log, "--to", OUT / "new.toml")
    measure("`init`", sys.executable, *init)


def serving():
    """Loads what `commands` has exported, and times the example reader on 100 candidates."""
    import redis

    from examples.redis_reader import cautious_order, fetch

    pairs = duckdb.sql(f"select query, item_id from '{OUT}/features/query_item/*/*.parquet'")
    rows = pairs.limit(100_000).df().assign(brand="brand-1", category="category-1")
    socket = ROOT / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            pipe = 'redis-cli -s "$0" --pipe < "$1"'
            measure("`redis-cli --pipe`", "sh", "-c", pipe, socket, OUT / "redis")
            client, seconds = redis.Redis(unix_socket_path=str(socket)), []
            for seed in range(500):
                candidates, start = (
                    rows.sample(100, random_state=seed).to_dict("records"),
                    time.perf_counter(),
                )
                cautious_order(fetch(client, candidates), "query_item_click_{}_30d")
                seconds.append(time.perf_counter() - start)
            median, high = (sorted(seconds)[at] * 1000 for at in (250, 495))
            memory = client.info("memory")["used_memory_human"]
            print(f"reader: median {median:.1f} ms, 99th percentile {high:.1f} ms; Redis {memory}")
        finally:
            server.terminate()


if __name__ == "__main__":
    parts = [run, api, update, other_updates, repair, streams, shapes, scale, training, year]
    parts += [hourly, users, commands, serving]
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts",
        nargs="*",
        default=[p.__name__ for p in parts] + ["small"] * ("COEC_DATA" in os.environ),
    )
    parser.add_argument("--sail-python", default=sys.executable, type=os.path.abspath)
    parser.add_argument("--conf", action="append", default=[], help="for our runs on Spark")
    arguments = parser.parse_args()
    ROOT.mkdir(exist_ok=True)
    print("| work | seconds | peak GB | times as fast |\n|---|--:|--:|--:|")
    for part in arguments.parts:
        globals()[part]()
