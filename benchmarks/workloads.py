"""The speed shop in its several shapes, and the configs that read them."""

import json
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.textbook import ACTIONS, KEYS
from coec_spark.simulate.shop import FIRST_DAY, Shop, World, write_day

WORLD = World(pages=100_000, queries=100_000, items=200_000)  # 1M impressions a day
SEED = 7
PAGE = "ts, request_id, query, device, page_type"
SLOT = ["item_id", "category", "brand", *ACTIONS]

DEFAULTS = {
    "impressions": {"timestamp": "ts"},
    "curve": {"context": ["device", "page_type"]},
    "actions": {
        a: {"column": a, "kind": "amount" if a == "revenue" else "binary"} for a in ACTIONS
    },
    "keys": {key: {"columns": columns} for key, columns in KEYS.items()},
    "features": {"half_lives": ["7d", "30d"]},
}
DEFAULTS["keys"]["query_item"]["parent"] = "item"
SAME_WORK = DEFAULTS | {
    "curve": DEFAULTS["curve"] | {"method": "empirical", "shrinkage": 0},
    "features": DEFAULTS["features"] | {"smoothing": 10, "stats": ["actual", "expected", "coec"]},
}
# One day's rows, as SQL on `day`.
SHAPES = {
    "pages": (
        f"select {PAGE}, list(struct_pack({', '.join(SLOT)}) order by position) results "
        "from day group by all order by ts"
    ),
    "shown": f"select * exclude ({', '.join(ACTIONS)}) from day",
    "acted": (
        f"select ts + interval 5 second ts, request_id, item_id, {', '.join(ACTIONS)} "
        "from day where click = 1"
    ),
    "integer ids": (
        "select * replace (query[7:]::int as query, item_id[6:]::int as item_id, "
        "category[10:]::int as category, brand[7:]::int as brand) from day"
    ),
    "wide rows": "select *, "
    + ", ".join(f"hash(request_id, {n}) % 1000 as extra{n}" for n in range(60))
    + " from day",
    "one hot key": "select * replace ("
    + ", ".join(
        f"if(position % 3 = 0, 'hot', {n}) as {n}"
        for n in ("query", "item_id", "category", "brand")
    )
    + ") from day",
    "many keys": "select * replace (query || ' ' || hash(request_id) % 20 as query) from day",
    "users and scores": (
        "select *, 'user-' || hash(request_id) % 2000000 as user_id, "
        "hash(request_id, item_id) % 1000 / 300 - position as ranker_score from day"
    ),
    "labelled": "select * from day where hash(request_id) % 10 = 0",
}


def date_of(day):
    return str(np.datetime64(FIRST_DAY) + day)


def flat(root: Path, days: int) -> Path:
    """The first days of one log; its files are drawn once, and linked into each length."""
    if not (root / f"all/date={date_of(days - 1)}").exists():
        shop = Shop(WORLD, SEED)
        for day in range(days):
            write_day(shop.log(day), root / "all", day)
    for day in range(days):
        link = root / f"flat-{days}/date={date_of(day)}/part-0.parquet"
        if not link.exists():
            link.parent.mkdir(parents=True)
            link.hardlink_to(root / "all" / link.parent.name / link.name)
    return root / f"flat-{days}"


def shaped(root: Path, shape: str, days: int, first: int = 0) -> Path:
    folder = root / f"{shape.replace(' ', '-')}-{days}"
    if not folder.exists():
        for number, file in enumerate(sorted(flat(root, days).glob("*/*"))[first:], first):
            (database := duckdb.connect()).register("day", pq.read_table(file, partitioning=None))
            if shape == "CSV":
                (target := folder / file.parent.name).mkdir(parents=True)
                database.sql("from day").to_csv(
                    str(target / "part-0.csv"), timestamp_format="%Y-%m-%d %H:%M:%S"
                )
            else:
                write_day(pa.table(database.sql(SHAPES[shape])), folder, number)
    return folder


def mark_as_new(log: Path, day: int):
    """The next update must read the day, though an earlier one has seen its folder."""
    next(log.glob(f"date={date_of(day)}/*")).touch()


@contextmanager
def late_rows(log: Path, day: int):
    """For a while, a day has a second file, with a hundredth of its rows again."""
    late = log / f"date={date_of(day)}/late.parquet"
    rows = pq.read_table(late.with_name("part-0.parquet"), partitioning=None)
    pq.write_table(rows.slice(0, len(rows) // 100), late)
    try:
        yield
    finally:
        late.unlink()


def as_pages(settings):
    listed = {"list": "results", "columns": {name: f"element.{name}" for name in SLOT}}
    return settings | {"impressions": settings["impressions"] | listed}


def with_id(settings):
    return settings | {"impressions": settings["impressions"] | {"id": ["request_id", "item_id"]}}


def hive_table(log: Path) -> str:
    """A program that puts the log in the metastore of its working folder."""
    return f"""
from pyspark.sql import SparkSession
spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.sql("drop table if exists shown")
spark.sql("create table shown using parquet location '{log}'")
spark.sql("msck repair table shown")"""


def as_table(settings):
    table = {"table": "shown", "partition": "date"}
    return settings | {"impressions": settings["impressions"] | table}


def as_streams(settings, events: Path):
    return settings | {
        "events": {
            "acted": {"path": str(events), "timestamp": "ts", "match": ["request_id", "item_id"]}
        },
        "actions": {
            name: action | {"source": "acted"} for name, action in settings["actions"].items()
        },
    }


def write_config(path: Path, settings, log: Path, out: Path) -> Path:
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{name} = {toml(item)}" for name, item in value.items()) + "}"
        return json.dumps(value)

    settings = settings | {"output": {"path": str(out)}}
    if not settings["impressions"].get("table"):
        settings["impressions"] = settings["impressions"] | {"path": str(log)}
    path.write_text("\n".join(f"{name} = {toml(value)}" for name, value in settings.items()))
    return path
