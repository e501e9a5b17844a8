"""Small logs and configs, and comparisons of feature tables."""

import json
import random
import shutil
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import coec_spark as coec

START = datetime(2026, 3, 1, tzinfo=UTC)
SCHEMA = (
    "ts timestamp, request string, user string, query string, item string, brand string, "
    "device string, position int, click int, revenue double"
)
KEYS = {"item": {"columns": ["item"]}, "pair": {"columns": ["query", "item"], "parent": "item"}}
ACTIONS = {"click": {"column": "click"}, "revenue": {"column": "revenue", "kind": "amount"}}
ALL_STATS = ["actual", "expected", "coec", "score", "low", "high", "rate"]


def at(days=0, **more):
    return START + timedelta(days, **more)


def on(days):
    return date(2026, 3, 1) + timedelta(days)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def on_sail(*values):
    """A case of a test that is left to Sail, where another case shows the same on Spark."""
    return pytest.param(*values, marks=pytest.mark.on_sail)


def settings(**changes):
    """The textbook formula on one key and one action; each section given updates its default."""
    base = {
        "impressions": {"timestamp": "ts"},
        "curve": {"method": "empirical", "shrinkage": 0},
        "actions": {"click": {"column": "click"}},
        "keys": {"item": {"columns": ["item"]}},
        "features": {
            "smoothing": 1,
            "stats": ["actual", "expected", "coec"],
            "half_lives": ["all"],
        },
    }
    for name, section in changes.items():
        whole = name in ("actions", "keys") or not isinstance(section, dict)
        base[name] = section if whole else base.get(name, {}) | section
    return base


def config(**changes):
    return coec.Config(**settings(**changes))


def learning(**changes):
    """The same, with the debiased curve, learnt priors and every stat."""
    curve = {"method": "debiased", "shrinkage": "auto", "context": ["device"]}
    features = {"smoothing": "auto", "stats": ALL_STATS, "half_lives": ["3d"]}
    return config(
        **{"keys": KEYS, **changes}
        | {
            "curve": curve | changes.get("curve", {}),
            "features": features | changes.get("features", {}),
        }
    )


def toml(value):
    if isinstance(value, dict):
        pairs = (f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None)
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, default=str)


def write_config(folder, **changes):
    changes["impressions"] = {"path": "log", **changes.get("impressions", {})}
    path = folder / "coec.toml"
    path.write_text("\n".join(f"{k} = {toml(v)}" for k, v in settings(**changes).items()))
    return path


def random_log(seed, days=10, pages=25, first=0):
    rng, rows = random.Random(seed), []
    for day in range(first, first + days):
        for page in range(pages):
            shared = {
                "ts": at(day, seconds=rng.randrange(86_400)),
                "request": f"{seed}-{day}-{page}",
                "user": f"u{rng.randrange(12)}",
                "query": rng.choice(["shoes", "hats", "bags", None]),
                "device": rng.choice(["mobile", "desktop", None]),
            }
            for position, item in enumerate(rng.sample(range(9), 4), 1):
                click = int(rng.random() < (0.15 + 0.07 * item) / position)
                revenue = rng.randrange(100, 9000) / 100 if click and rng.random() < 0.5 else None
                own = {"item": f"{item:03}", "brand": f"b{item % 3}", "position": position}
                rows.append(shared | own | {"click": click, "revenue": revenue})
    return rows


def frame(spark, rows, schema=SCHEMA):
    """From dicts; a column that a row lacks is null."""
    kinds = {"timestamp": pa.timestamp("us", "UTC"), "int": pa.int32(), "bigint": pa.int64()}
    kinds |= {"array<string>": pa.list_(pa.string())}
    fields = [(name, kinds.get(kind, kind)) for name, kind in map(str.split, schema.split(", "))]
    table = pa.Table.from_pylist(rows, pa.schema(fields))
    if spark.version < "4":
        return spark.createDataFrame([tuple(row.values()) for row in table.to_pylist()], schema)
    return spark.createDataFrame(table)


def write_days(folder, rows):
    """As Parquet, in a folder for each day."""
    schema = pa.Table.from_pylist(rows).schema
    for day in {row["ts"].date() for row in rows}:
        (target := folder / f"date={day}").mkdir(parents=True, exist_ok=True)
        table = pa.Table.from_pylist([row for row in rows if row["ts"].date() == day], schema)
        pq.write_table(table, target / f"part-{len(list(target.iterdir()))}.parquet")


def by_key(table, *key):
    """From a DataFrame or a snapshot folder."""
    rows = [r.asDict() for r in table.collect()] if hasattr(table, "collect") else read(table)
    indexed = {tuple(row.pop(name) for name in key): row for row in rows}
    assert len(indexed) == len(rows)
    return indexed


def read(folder):
    assert (folder / "_SUCCESS").exists()
    return pq.read_table(folder, partitioning=None).to_pylist()


def assert_same(found, wanted):
    assert wanted
    assert found.keys() == wanted.keys()
    for key, row in wanted.items():
        assert found[key] == pytest.approx(dict(row), rel=1e-9, abs=1e-12), key


def rewrite_days(folder, rows):
    """The log then holds these rows and no others."""
    shutil.rmtree(folder, ignore_errors=True)
    write_days(folder, rows)


def snapshots(out, key, *columns):
    """Every complete snapshot of a key, by date."""
    return {
        date.fromisoformat(path.parent.name.removeprefix("as_of=")): by_key(path.parent, *columns)
        for path in sorted(out.glob(f"features/{key}/*/_SUCCESS"))
    }


def assert_same_snapshots(found, wanted):
    assert wanted
    assert found.keys() == wanted.keys()
    for as_of, table in wanted.items():
        assert_same(found[as_of], table)


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def debris(out):
    """The files under `_state` that the last commit does not need."""
    (commit,) = out.glob("_state/commit-*")
    state = json.loads(commit.read_text())["state"]
    needed = {commit, out / f"_state/{state['run']}/state.json"}
    folders = {out / folder for folder in state["folders"]}
    found = (path for path in out.glob("_s*/**/*") if path.is_file())
    return [path for path in found if path not in needed and path.parent not in folders]


def orders_of(rows):
    """An event for each row with revenue, up to two days after it."""
    return [
        row | {"ts": row["ts"] + timedelta(hours=int(row["revenue"] * 100) % 48)}
        for row in rows
        if row["revenue"]
    ]
