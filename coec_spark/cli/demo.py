"""`coec demo`: a simulated log, its config, and one query before and after."""

from pathlib import Path

import duckdb

from coec_spark.cli import show
from coec_spark.config import Config
from coec_spark.errors import ConfigError
from coec_spark.report.commands import rank
from coec_spark.simulate.jeans import QUERY, jeans_shop

_CONFIG = """\
# Written by `coec demo` for its simulated shop.

[impressions]
path = "logs"
timestamp = "ts"
position = "position"
page = "request_id"

[curve]
context = ["device", "page_type"]

[actions.click]
column = "click"

[actions.purchase]
column = "purchase"

[actions.revenue]
column = "revenue"
kind = "amount"

[keys.item]
columns = ["item_id"]

[keys.query_item]
columns = ["query", "item_id"]
parent = "item"

[features]
stats = ["actual", "expected", "coec", "score", "low", "high", "rate"]

[output]
path = "out"
"""


def set_up(folder: Path) -> Config:
    path = folder / "coec.toml"
    is_ours = path.is_file() and path.read_text(encoding="utf-8") == _CONFIG
    taken = [name for name in (path.name, "logs", "out") if (folder / name).exists()]
    if taken and not is_ours:
        raise ConfigError(f"the demo would overwrite {folder / taken[0]}; give it another folder")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(_CONFIG, encoding="utf-8")
    jeans_shop().write(folder / "logs")
    return Config.load(path)


def before_and_after(folder: Path, config: Config) -> None:
    shown = duckdb.execute(
        "select item_id, avg(position), avg(click) from read_parquet(?) where query = ? "
        "group by all order by 2 limit 10",
        [[str(file) for file in folder.glob("logs/*/*.parquet")], QUERY],
    ).fetchall()
    before = ({"item": item, "mean position": at, "CTR": f"{ctr:.1%}"} for item, at, ctr in shown)
    show.line("")
    show.table(before, f'Before: "{QUERY}" as the old ranker showed it')
    ranked = rank(config, "query_item", where=f"query = '{QUERY}'", top=10).rows
    show.table(
        ({name: value for name, value in row.items() if name != "query"} for row in ranked),
        "After: by score, clicks over the clicks that its positions lead one to expect",
    )
    show.line(f"Next: coec report {folder / 'coec.toml'} --to report.html")
