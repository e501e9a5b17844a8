"""A snapshot as commands for `redis-cli --pipe`. docs/exports.md has the layout."""

import json
from collections.abc import Sequence
from itertools import chain, islice
from typing import BinaryIO
from uuid import uuid4

import duckdb

from coec_spark.report.published import FeatureTable, quoted, streamed

REPLACED_SECONDS = 600  # for which a reader can still finish with the snapshot before
_ABANDONED_SECONDS = 86_400  # for which the hashes of a load that was cut short stay
_ROWS_IN_A_COMMAND = 500
_LOADING = ":loading"
# Redis runs a script as one step. `--pipe` goes on after an error, so it checks the sizes first.
_SWITCH = f"""
local sizes = cjson.decode(ARGV[1]).sizes
for hash, size in pairs(sizes) do
  if redis.call('HLEN', hash .. '{_LOADING}') ~= size then
    return redis.error_reply(hash .. ' was not loaded whole; the old snapshot stays')
  end
end
for hash in pairs(cjson.decode(redis.call('GET', KEYS[1]) or '{{"sizes": {{}}}}').sizes) do
  redis.call('EXPIRE', hash, {REPLACED_SECONDS})
end
for hash, size in pairs(sizes) do
  if size > 0 then
    redis.call('RENAME', hash .. '{_LOADING}', hash)
    redis.call('PERSIST', hash)
  end
end
return redis.call('SET', KEYS[1], ARGV[1])
"""


def write_commands(file: BinaryIO, tables: Sequence[FeatureTable], prefix: str) -> int:
    """Returns the number of rows."""
    version, sizes, keys = f"{prefix}:{tables[0].as_of}:{uuid4().hex[:8]}", {}, {}
    for table in tables:
        features = _features(table)
        values, served = f"to_json([{', '.join(features.values())}])", []
        for depth, (columns, rows) in enumerate([(table.columns, table.rows), *table.fallbacks]):
            name = f"{version}:{table.key}" + f":fallback{depth}" * bool(depth)
            sizes[name] = _load(file, name, rows.project(f"{_field(columns)}, {values}"))
            served.append({"hash": name, "columns": columns})
        [(unseen,)] = table.unseen(values).fetchall()
        keys[table.key] = {
            "features": list(features),
            "tables": served,
            "defaults": json.loads(unseen),
        }
    manifest = {"as_of": str(tables[0].as_of), "keys": keys, "sizes": sizes}
    file.write(_command("EVAL", _SWITCH, "1", f"{prefix}:current", json.dumps(manifest)))
    return sum(sizes.values())


def _features(table: FeatureTable) -> dict[str, str]:
    """SQL for each, with the interval that cautious reordering needs if it was not published."""
    features = {name: name for name in table.rows.columns if name not in table.columns}
    if {"score", "low", "high"} <= table.stats.keys():
        action, _, half_life = table.stats["score"].rsplit("_", 2)
        features |= {f"{action}_{end}_{half_life}": table.stats[end] for end in ("low", "high")}
    return features


def _field(columns: Sequence[str]) -> str:
    """SQL for a key's text. Each value follows its length, so that no two keys read alike."""
    texts = (f"{quoted(column)}::varchar" for column in columns)
    return " || ".join(f"strlen({text}) || ':' || {text}" for text in texts)


def _load(file: BinaryIO, name: str, fields_and_values: duckdb.DuckDBPyRelation) -> int:
    rows, count = streamed(fields_and_values), 0
    while batch := list(islice(rows, _ROWS_IN_A_COMMAND)):
        file.write(_command("HSET", name + _LOADING, *chain(*batch)))
        if not count:
            file.write(_command("EXPIRE", name + _LOADING, str(_ABANDONED_SECONDS)))
        count += len(batch)
    return count


def _command(*arguments: str) -> bytes:
    """In Redis's protocol, where each argument follows its length, and so stays data."""
    encoded = (b"$%d\r\n%b\r\n" % (len(each), each) for each in map(str.encode, arguments))
    return b"*%d\r\n%b" % (len(arguments), b"".join(encoded))
