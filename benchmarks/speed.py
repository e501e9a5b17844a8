"""The speed benchmarks. Each part compares whole processes side by side.

Usage: python -m benchmarks.speed [--days N] [--sail-python PYTHON] [--other CHECKOUT]
                                  [--conf KEY=VALUE ...] [PART ...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import duckdb

from benchmarks import workloads
from benchmarks.harness import (
    OUT,
    ROOT,
    SAIL,
    arguments,
    baseline,
    check,
    counting_bytes,
    measure,
    ours,
)
from benchmarks.workloads import DEFAULTS, SAME_WORK, date_of, flat, shaped

COUNTS = (
    "impressions",
    "actual",
)  # all that an update shares with the baseline: its model is older
ENGINES = (("", ()), (", Sail", SAIL))


def saved_state(name, settings, log, days, after=("update", "update")):
    """Runs commands on Sail on the days before the last. Returns a way to restore their output."""
    saved = ROOT / f"saved, {name}"
    shutil.rmtree(OUT, ignore_errors=True)
    for day, command in enumerate(after, days - len(after)):
        engine = () if "table" in settings["impressions"] else SAIL
        when = ("--as-of", date_of(day), *engine)
        ours(f"`{command}` on day {day}, {name}", command, settings, log, *when, fresh=False)
    shutil.rmtree(saved, ignore_errors=True)
    OUT.rename(saved)

    def restore():
        shutil.rmtree(OUT, ignore_errors=True)
        shutil.copytree(saved, OUT, copy_function=os.link)

    return restore


def next_update(name, settings, log, days, **how):
    """Returns a way to time it, again and again, from the state that earlier commands left."""
    restore = saved_state(name, settings, log, days, **how)

    def timed(case="", *options, against=None):
        restore()
        workloads.mark_as_new(log, days - 1)
        label, when = f"`update`, {name}{case}", ("--as-of", date_of(days), *options)
        return ours(label, "update", settings, log, *when, against=against, fresh=False)

    return timed


def run_and_update():
    """The last day is new, and the one before it has late rows."""
    days = arguments.days
    log, as_of = flat(ROOT, days), date_of(days)
    same = next_update("the same work", SAME_WORK, log, days)
    defaults = next_update("defaults", DEFAULTS, log, days)
    with workloads.late_rows(log, days - 2):
        for engine, (name, options) in zip(("spark", "duckdb"), ENGINES, strict=True):
            theirs = baseline(f"textbook job, {engine}", engine, log, as_of)
            ours(f"`run`, the same work{name}", "run", SAME_WORK, log, *options, against=theirs)
            check(as_of)
            if arguments.other and not options:
                how = {"against": theirs, "cwd": arguments.other}
                ours("`run`, the same work, the other checkout", "run", SAME_WORK, log, **how)
            ours(f"`run`, defaults{name}", "run", DEFAULTS, log, *options, against=theirs)
            for timed in (same, defaults):
                timed(name, *options, against=theirs)
                check(as_of, COUNTS)


def nights():
    """Eight updates in a row, each with a new day and late rows, after forty days of updates."""
    first, log = arguments.days - 8, ROOT / "growing"
    checkouts = {"the other checkout": arguments.other} if arguments.other else {}
    checkouts["this checkout"] = ROOT
    shutil.rmtree(log, ignore_errors=True)
    shutil.copytree(flat(ROOT, first), log, copy_function=os.link)

    def update(name, day, *options):
        kept, label = ROOT / f"nights, {name}", f"`update` on day {day}, {name}"
        shutil.rmtree(OUT, ignore_errors=True)
        if kept.exists():
            kept.rename(OUT)
        when, how = ("--as-of", date_of(day)), {"fresh": False, "cwd": checkouts[name]}
        ours(label, "update", SAME_WORK, log, *when, *options, **how)
        OUT.rename(kept)

    for name in checkouts:
        shutil.rmtree(ROOT / f"nights, {name}", ignore_errors=True)
        for day in range(first - 40, first + 1, 4):
            update(name, day, *SAIL)
    with ExitStack() as late:
        for day in range(first + 1, arguments.days + 1):
            new = f"date={date_of(day - 1)}"
            shutil.copytree(flat(ROOT, arguments.days) / new, log / new, copy_function=os.link)
            late.enter_context(workloads.late_rows(log, day - 2))
            for name in checkouts:
                update(name, day)


def bytes_moved():
    """`coec.Job` with the baseline's settings, and with intermediate tables as on a cluster."""
    log, as_of = flat(ROOT, 30), date_of(30)

    def job(label, settings, command):
        config = workloads.write_config(ROOT / "coec.toml", settings, log, OUT)
        code = f"""
from pyspark.sql import SparkSession
from coec_spark import Job
from coec_spark.engine.materialize import scratch_at
spark = SparkSession.builder.config("spark.driver.memory", "8g").getOrCreate()
with scratch_at("file://{OUT}/_scratch"):
    Job("{config}", spark).{command}("{as_of}")
spark.stop()"""
        with counting_bytes():
            measure(f"`Job.{command}`, {label}", sys.executable, "-c", code, against=spark)

    restore = saved_state("defaults", DEFAULTS, log, 30)
    with workloads.late_rows(log, 28):
        with counting_bytes():
            spark = baseline("textbook job, spark", "spark", log, as_of)
        for label, settings in (("the same work", SAME_WORK), ("defaults", DEFAULTS)):
            shutil.rmtree(OUT, ignore_errors=True)
            job(label, settings, "run")
        restore()
        job("defaults", DEFAULTS, "update")


def streams():
    """Impressions with ids, and events apart. The baseline knows nothing of ripeness."""
    days = arguments.days
    shown, acted = (shaped(ROOT, shape, days) for shape in ("shown", "acted"))
    settings = workloads.with_id(workloads.as_streams(SAME_WORK, acted))
    update, as_of = next_update("two streams", settings, shown, days), date_of(days)
    theirs = baseline("textbook job, two streams", "spark", shown, as_of, acted)
    ours("`run`, two streams", "run", settings, shown, "--as-of", as_of, against=theirs)
    check(as_of, COUNTS)
    update(against=theirs)
    check(as_of, COUNTS)


def pages():
    plain = ours("`run`, flat", "run", SAME_WORK, flat(ROOT, 30))
    settings, log = workloads.as_pages(SAME_WORK), shaped(ROOT, "pages", 30)
    ours("`run`, pages", "run", settings, log, against=plain)


def hourly():
    """The 31st day's update, against that of its thirteenth hour. Each reads that day's folder."""
    log, hours = flat(ROOT, 31), [f"{date_of(30)}T{hour}" for hour in (11, 12, 13)]
    cases = {"daily": (DEFAULTS, list(map(date_of, (29, 30, 31))))}
    cases["hourly"] = (DEFAULTS | {"period": "1h"}, hours)
    for engine, options in ENGINES:
        against = None
        for name, (settings, dates) in cases.items():
            for number, as_of in enumerate(dates):
                workloads.mark_as_new(log, 30)
                how = {"fresh": not number, "against": against if number == 2 else None}
                label = f"`update` {number + 1}, {name}{engine}"
                seconds = ours(label, "update", settings, log, "--as-of", as_of, *options, **how)
            against = seconds


def users():
    """What the cap on users and the ranker's score add."""
    log = shaped(ROOT, "users and scores", 30)
    named = DEFAULTS["impressions"] | {"user": "user_id", "ranker_score": "ranker_score"}
    for engine, options in ENGINES:
        plain = ours(f"`run`, defaults{engine}", "run", DEFAULTS, log, *options)
        both = DEFAULTS | {"impressions": named}
        ours(f"`run`, with both{engine}", "run", both, log, *options, against=plain)


def other_updates():
    """The 30th day of logs that an update cannot skip through so easily, against the plain one."""
    log = flat(ROOT, 30)
    measure("create a Hive table", sys.executable, "-c", workloads.hive_table(log))
    baseline("textbook job, duckdb", "duckdb", log, date_of(30))
    plain = next_update("plain", SAME_WORK, log, 30)
    for name, settings, how in (
        ("after a `run`", SAME_WORK, {"after": ["run"]}),
        ("a Hive table", workloads.as_table(SAME_WORK), {}),
        ("with `id`", workloads.with_id(SAME_WORK), {}),
    ):
        next_update(name, settings, log, 30, **how)(against=plain())
        check(date_of(30), COUNTS)


def repair():
    """A backfill of six dates; then a repair that publishes them again, and two more."""
    log, last = flat(ROOT, 31), ("--as-of", date_of(31))
    for name, options in ENGINES:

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
    for name, options in ENGINES:
        ours(
            f"CSV: `run`{name}", "run", SAME_WORK, shaped(ROOT, "CSV", 10), *options, against=spark
        )
        check(date_of(10))


def training_and_evaluate():
    """On 30 days, against the other checkout if there is one. A tenth of the pages are labelled."""
    rows = ("--rows", shaped(ROOT, "labelled", 31, first=1), "--timestamp", "ts")
    for command, *work in (
        ("training-set", SAME_WORK, flat(ROOT, 31), *rows, "--to", OUT / "set"),
        ("evaluate", DEFAULTS, flat(ROOT, 30)),
    ):
        for name, options in ENGINES:
            label, given = f"`{command}`{name}", (command, *work, *options)
            other = arguments.other and ours(
                f"{label}, the other checkout", *given, cwd=arguments.other
            )
            ours(label, *given, against=other)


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
    parts = [run_and_update, nights, bytes_moved, streams, training_and_evaluate, scale, year]
    parts += [shapes, pages, other_updates, repair, hourly, users, commands, serving]
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "parts",
        nargs="*",
        default=[p.__name__ for p in parts] + ["small"] * ("COEC_DATA" in os.environ),
    )
    parser.add_argument("--sail-python", default=sys.executable, type=os.path.abspath)
    parser.add_argument("--conf", action="append", default=[], help="for our runs on Spark")
    parser.add_argument("--days", type=int, default=90, help="for run_and_update, nights, streams")
    parser.add_argument("--other", help="a checkout of another version, to compare with")
    parser.parse_args(namespace=arguments)
    ROOT.mkdir(exist_ok=True)
    print("| work | seconds | peak GB | times as fast |\n|---|--:|--:|--:|")
    for part in arguments.parts:
        globals()[part]()
