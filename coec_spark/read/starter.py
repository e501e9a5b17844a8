"""`coec init`: a commented config, guessed from the names and first values of a log's columns."""

import json
import re
from pathlib import Path
from textwrap import wrap

from pyspark.sql import SparkSession

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config.sections import Source
from coec_spark.errors import ConfigError
from coec_spark.read.sources import read_source

# For each role, patterns for a whole name, the likeliest first.
_ROLES = {
    "position": ["position", "pos|rank|slot|ordinal", ".*_(position|pos|rank|slot)"],
    "timestamp": [
        "timestamp|ts",
        "(event|date)_?time(stamp)?|time|derived_tstamp",
        ".*_(ts|at|timestamp)",
        ".*_tstamp|.*event_time",
        "date|day",
    ],
    "arrival": [
        "(received|ingested|arrived|loaded|collected|inserted)(_?(at|ts|time|timestamp))",
        "(receive|ingest|ingestion|arrival|load|insert)_?(at|ts|time|timestamp)",
        "(collector|load|etl)_tstamp|server_(upload|received)_time",
    ],
    "item": [
        "item(_?id)?",
        "(product|prop|doc|document|listing|ad|article|object)(_?id)?|sku|asin|url",
    ],
    "query": ["query", "(user|search)_(query|term)|keywords?|query_text", ".*destination_id"],
    "page": ["(request|page_?view|search|srch|serp|page)_?id"],
    "user": ["(user|visitor|customer|account)_?id|user|user_pseudo_id"],
    "ranker_score": [
        "(ranker|ranking|rank|model|ltr|sort|final|search|relevance)_?score",
        "_?score",
    ],
    "randomized": ["(is_)?random(ized|ised|_bool)?"],
}
_CONTEXT = "device(_type|_category)?|page_?type|platform|layout|surface|tile_size"
_BINARY = (
    "(?:is_|was_|has_)?(click|(?:add_to_)?cart|purchase|booking|order|conversion)(?:s|e?d|_bool)?"
)
_AMOUNT = "revenue.*|gross_.*|gmv|sales|order_value"
_COUNT = "impressions|shown|views"
_FILL_IN = "FILL_IN"
# Both drop data, so they are only proposed.
_EXPIRE = '# expire = "180d"  # drops keys not shown for so long; without it the table only grows'
_KEEP = '# keep = "30d"  # deletes older snapshots; without it every day adds one'


def write_starter(spark: SparkSession, log: str, to: Path) -> list[str]:
    """Returns the settings that could not be guessed."""
    if to.exists():
        raise ConfigError(f"{to} exists; choose another file with --to")
    source = Source(path=[log], options={"header": True})  # whatever its columns are called
    frame = read_source(spark, "LOG", source, {"position", "click", "query", "item_id"})
    names = [name for name in frame.columns if name not in (c.MALFORMED, c.FILE, c.DECIMAL_COMMA)]

    def named(*patterns: str) -> list[str]:
        return [
            n for p in patterns for n in names if re.fullmatch(p, re.sub(r"\W", "_", n.lower()))
        ]

    role = {what: next(iter(named(*patterns)), None) for what, patterns in _ROLES.items()}
    arrivals = named(*_ROLES["arrival"])
    if event_times := [name for name in named(*_ROLES["timestamp"]) if name not in arrivals]:
        role["timestamp"] = event_times[0]
    else:  # the only time there is
        role["timestamp"], role["arrival"] = role["arrival"], None
    if not role["position"] and any(re.match(r"-?\d", name) for name in names):
        raise ConfigError(f"{log} has no header to guess from; see `options` in docs/config.md")
    binary, counts = named(_BINARY), named(_COUNT)
    largest = [f"max(try_cast({sql.name(name)} as double))" for name in binary]
    most = frame.limit(10_000).selectExpr(*largest).collect()[0] if binary else []
    actions: dict[str, tuple[str, str]] = {}
    for name, value in zip(binary, most, strict=True):
        label = re.sub(_BINARY, r"\1", re.sub(r"\W", "_", name.lower()))
        actions.setdefault(label, (name, "count" if (value or 0) > 1 else "binary"))
    actions = dict(sorted(actions.items(), key=lambda action: action[0] != "click"))
    if amounts := named(_AMOUNT):
        actions["revenue"] = (amounts[0], "amount")
    item = role["item"] or _FILL_IN
    expire, keep = ([_EXPIRE], [_KEEP]) if role["timestamp"] else ([], [])
    lines = [
        "# Guessed from the log's columns. docs/config.md explains every setting.",
        *wrap(f"Columns: {_toml(names[:60])}", 98, initial_indent="# ", subsequent_indent="#   "),
        "",
        '# timezone = "UTC"  # where days begin',
        "",
        "[impressions]",
        f"path = {_toml(log.removeprefix(f'{to.absolute().parent}/'))}",
        f"position = {_toml(role['position'] or _FILL_IN)}",
        _optional(
            "timestamp", role["timestamp"], "ts", "lets old days fade, and `coec update` run"
        ),
        *(
            [f"arrival = {_toml(role['arrival'])}  # a late row is known only from this time"]
            if role["arrival"]
            else []
        ),
        _optional(
            "count", next(iter(counts), None), "shown", "impressions in a pre-aggregated row"
        ),
        _optional("ranker_score", role["ranker_score"], "score", "what the ranker sorted by"),
        _optional("page", role["page"], "request_id", "lets `coec evaluate` estimate the lift"),
        _optional("user", role["user"], "user_id", "bounds one user's pull on an item"),
        '# where = "not is_bot"  # SQL: the rows to keep',
        "",
        "[curve]",
        _optional("context", named(_CONTEXT), ["device"], "what changes clicks, whatever is shown"),
        _optional(
            "randomized",
            role["randomized"]
            and f"lower(cast({sql.name(role['randomized'])} as string)) in ('1', 'true')",
            "is_random",
            "SQL: rows shown in random order",
        ),
    ]
    for label, (column, kind) in (actions or {"click": (_FILL_IN, "binary")}).items():
        lines += ["", f"[actions.{label}]", f"column = {_toml(column)}", f'kind = "{kind}"']
    lines += [
        "",
        "# Each key becomes a feature table.",
        "[keys.item]",
        f"columns = {_toml([item])}",
        *expire,
    ]
    if role["query"]:
        lines += ["", "[keys.query_item]", f"columns = {_toml([role['query'], item])}"]
        lines += ['parent = "item"  # a rare pair borrows from its item', *expire]
    lines += ["", "[output]", 'path = "out"', *keep, ""]
    to.parent.mkdir(parents=True, exist_ok=True)
    to.write_text("\n".join(lines), encoding="utf-8")
    found = {"the position": role["position"], "the item": role["item"], "an action": actions}
    return [what for what, guess in found.items() if not guess]


def _optional(setting: str, guess: object, example: object, comment: str) -> str:
    return f"{'' if guess else '# '}{setting} = {_toml(guess or example)}  # {comment}"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
