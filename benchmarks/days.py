"""Whether broken days are found, and ordinary ones pass: python -m benchmarks.days"""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import coec_spark as coec
from benchmarks.workloads import DEFAULTS
from coec_spark.engine.session import session
from coec_spark.simulate.shop import FIRST_DAY, Shop, World

DAYS, SALE_DAYS = 200, (60, 61, 62, 150)


def _mobile(day):
    return day["device"] == "mobile"


def _some(day, share):
    return np.random.default_rng(0).random(len(day)) < share


def _clicks(day, clicked):
    return day.assign(click=clicked.astype("int32"))


def _doubled_on_mobile(day):
    rate = day.groupby(["device", "position"])["click"].transform("mean")
    return _clicks(day, (day["click"] > 0) | (_mobile(day) & _some(day, rate / (1 - rate))))


def _in_files(day, **last_renamed):
    *files, last = (day.iloc[part::4] for part in range(4))
    return [*files, last.rename(columns=last_renamed)]


# Each takes a day's rows, and gives them broken: as one file, or as several.
FAULTS = {
    "14% of its rows are bad": lambda d: d.assign(
        position=d["position"].mask(_some(d, 0.14), np.int32(-1))
    ),
    "all of its rows are bad": lambda d: d.assign(position=np.int32(-1)),
    "item_id is renamed": lambda d: d.rename(columns={"item_id": "sku"}),
    "device is renamed": lambda d: d.rename(columns={"device": "platform"}),
    "click is renamed in one file": lambda d: _in_files(d, click="clicked"),
    "no clicks on mobile": lambda d: _clicks(d, d["click"] * ~_mobile(d)),
    "mobile clicks doubled": _doubled_on_mobile,
    "three quarters of clicks lost": lambda d: _clicks(d, d["click"] * _some(d, 0.25)),
    "every row clicked": lambda d: _clicks(d, d["click"] >= 0),
    "mobile's top four fire by themselves": lambda d: _clicks(
        d, (d["click"] > 0) | (_mobile(d) & (d["position"] <= 4) & _some(d, 0.25))
    ),
    "mobile positions start from 0": lambda d: d.assign(
        position=(d["position"] - _mobile(d)).astype("int32")
    ),
    "revenue in cents": lambda d: d.assign(revenue=d["revenue"] * 100),
}


def on(day):
    return FIRST_DAY + timedelta(day)


def write(log, number, files):
    """Replaces a day's folder."""
    shutil.rmtree(folder := log / f"date={on(number)}", ignore_errors=True)
    folder.mkdir(parents=True)
    for part, rows in enumerate(files if isinstance(files, list) else [files]):
        table = pa.Table.from_pandas(rows, preserve_index=False)
        pq.write_table(table, folder / f"part-{part}.parquet")


def job_in(folder, spark, settings=DEFAULTS, out="out", **quality):
    source = settings["impressions"] | {"path": str(folder / "log")}
    chosen = {"impressions": source, "output": {"path": str(folder / out)}, "quality": quality}
    return coec.Job(coec.Config(**settings | chosen), spark)


def ordinary_day(shop, number, pages):
    """Traffic doubles over 200 days. Weekends have 40% more, and click a tenth less on mobile.

    A sale has three times the traffic, and twice the purchase rate.
    """
    is_weekend, is_sale = on(number).weekday() >= 5, number in SALE_DAYS
    size = pages * 2 ** (number / DAYS - 1) * (1.4 if is_weekend else 1) * (3 if is_sale else 1)
    day = shop.log(number, round(size)).to_pandas()
    if is_weekend:
        day = _clicks(day, day["click"] * ~(_mobile(day) & (shop.rng.random(len(day)) < 0.1)))
    if is_sale:
        extra = (day["cart"] > day["purchase"]) & (shop.rng.random(len(day)) < 2 / 3)
        price = shop.price[day["item_id"].str[5:].astype(int)]
        day = day.assign(purchase=(day["purchase"] + extra).astype("int32"))
        day = day.assign(revenue=day["purchase"] * price)
    return day


def in_a_process(engine, work, *arguments):
    """Sail holds on to memory after each job, so a process does only some of the nights."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_in_a_session, engine, work, *arguments).result()


def _in_a_session(engine, work, *arguments):
    with session(None, None, engine == "sail", {}, None) as spark:
        return work(spark, *arguments)


def verdicts(spark, folder, fault, settings=DEFAULTS):
    """What the update that meets the eleventh day says, and what a run of all days leaves out."""
    try:
        job_in(folder, spark, settings).update(on(11))
        found = "THE UPDATE WENT ON"
    except coec.DataError as error:
        found = str(error).splitlines()[1].strip()
    print(f"| {fault} | {found} | left out: {', '.join(left_out(spark, folder, settings))} |")


def broken_days(spark, folder, seed):
    shop = Shop(World(), seed)
    days = [shop.log(number).to_pandas() for number in range(14)]
    for number, day in enumerate(days):
        write(folder / "log", number, day)
    job_in(folder, spark).update(on(10))
    for name, fault in FAULTS.items():
        write(folder / "log", 10, fault(days[10]))
        verdicts(spark, folder, name)
    unmatched_day(spark, folder / "streams", days)


def unmatched_day(spark, folder, days):
    """The same shop, with its actions in a stream of their own."""
    for number, day in enumerate(days):
        write(folder / "log", number, day.drop(columns=list(DEFAULTS["actions"])))
        acted = day[day["click"] > 0]
        ids = acted["request_id"].mask(_some(acted, 0.5 * (number == 10)), "unknown")
        write(folder / "acted", number, acted.assign(request_id=ids))
    events = {"path": str(folder / "acted"), "timestamp": "ts", "match": ["request_id", "item_id"]}
    actions = {name: each | {"source": "acted"} for name, each in DEFAULTS["actions"].items()}
    settings = DEFAULTS | {"events": {"acted": events}, "actions": actions}
    job_in(folder, spark, settings).update(on(10))
    verdicts(spark, folder, "half of its events find no impression", settings)


def nights(spark, folder, days):
    """Every tenth day is still landing, and is whole only on the next night.

    Returns what stopped an update, and the warnings of all but the first.
    """
    job, found = job_in(folder, spark), []
    for number, day in days.items():
        write(folder / "log", number, day.head(len(day) // 30 * 10) if number % 10 == 9 else day)
        try:
            found += job.update(on(number + 1))["warnings"] * (number > 0)
        except coec.DataError as error:
            found.append(str(error))
        write(folder / "log", number, day)
    return found


def left_out(spark, folder, settings=DEFAULTS):
    """By a run with an output of its own, so that the updates' state stays."""
    shutil.rmtree(folder / "whole", ignore_errors=True)
    return job_in(folder, spark, settings, out="whole").run()["broken_days"]


def ordinary_days(engine, folder, seed, pages):
    shop, found = Shop(World(queries=max(pages // 5, 20), items=max(pages * 2 // 5, 60)), seed), []
    for first in range(0, DAYS, 40):
        days = {number: ordinary_day(shop, number, pages) for number in range(first, first + 40)}
        found += in_a_process(engine, nights, folder, days)
    print(f"| {pages * 10:,} | {found} | left out: {in_a_process(engine, left_out, folder)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["spark", "sail"], default="spark")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--pages", type=int, nargs="*", default=[100, 1_500, 15_000])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        in_a_process(options.engine, broken_days, Path(folder), options.seed)
    for pages in options.pages:
        with TemporaryDirectory() as folder:
            ordinary_days(options.engine, Path(folder), options.seed, pages)


if __name__ == "__main__":
    main()
