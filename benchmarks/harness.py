"""Times whole processes with their peak memory, and checks our tables against the baseline's."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import duckdb
import psutil

from benchmarks import textbook, workloads

ROOT = Path(os.environ.get("COEC_BENCH", ".bench")).absolute()
OUT, BASELINE = ROOT / "out", ROOT / "baseline"
SAIL = ("--engine", "sail")
arguments = SimpleNamespace()  # the command line's


def measure(label, *command, against=None, cwd=ROOT):
    """Prints a row of the table, and returns the seconds."""
    start, peak = time.monotonic(), 0
    with (ROOT / "log.txt").open("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=cwd)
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


def ours(label, command, settings, log, *options, against=None, fresh=True, cwd=ROOT):
    """With `cwd` another checkout, it is that one's code that runs."""
    if fresh:
        shutil.rmtree(OUT, ignore_errors=True)
    config = workloads.write_config(ROOT / "coec.toml", settings, log, OUT)
    python = arguments.sail_python
    if "sail" not in options:
        python, options = sys.executable, (*options, *(f"--conf={c}" for c in arguments.conf))
    command = (python, "-m", "coec_spark", command, config, *options)
    return measure(label, *command, against=against, cwd=cwd)


def baseline(label, engine, log, as_of, *options):
    shutil.rmtree(BASELINE, ignore_errors=True)
    return measure(label, sys.executable, textbook.__file__, engine, log, BASELINE, as_of, *options)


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


@contextmanager
def counting_bytes():
    """Prints what one Spark process within the block read, shuffled and wrote, by its event log."""
    shutil.rmtree(folder := ROOT / "events", ignore_errors=True)
    folder.mkdir()
    (folder / "spark-defaults.conf").write_text(
        f"spark.eventLog.dir file://{folder}\n"
        "spark.eventLog.enabled true\n"
        "spark.eventLog.compress false\n"
        "spark.eventLog.rolling.enabled false\n"
        "spark.hadoop.parquet.hadoop.vectored.io.enabled false\n"  # its reads are not counted
    )
    os.environ["SPARK_CONF_DIR"] = str(folder)
    try:
        yield
    finally:
        del os.environ["SPARK_CONF_DIR"]
    events = map(json.loads, next(folder.glob("local-*")).read_text().splitlines())
    tasks = [event["Task Metrics"] for event in events if "Task Metrics" in event]
    read, shuffled, written = (
        sum(task[group][name] for task in tasks) / 1e6
        for group, name in (
            ("Input Metrics", "Bytes Read"),
            ("Shuffle Write Metrics", "Shuffle Bytes Written"),
            ("Output Metrics", "Bytes Written"),
        )
    )
    print(f"| MB read {read:,.0f}; shuffled {shuffled:,.0f}; written {written:,.0f} | | | |")
