"""`coec erase`: writes all that holds some values anew without them, and commits it as one."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from functools import partial

from pyspark.sql import DataFrame

from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import to_date, today
from coec_spark.errors import ConfigError, suggest
from coec_spark.facts.erased import Erased
from coec_spark.facts.field import Field
from coec_spark.frames import parallel_map
from coec_spark.pipeline import guards
from coec_spark.pipeline.erase import erase_from_state
from coec_spark.pipeline.scope import first_repairable
from coec_spark.pipeline.summary import Summary
from coec_spark.store import erased as listed
from coec_spark.store import scratch
from coec_spark.store import snapshots as s
from coec_spark.store.publisher import Publisher
from coec_spark.store.snapshots import snapshot

MAX_AT_ONCE, MAX_ERASED = 10_000, 100_000


def erase(
    publisher: Publisher, column: str, values: Collection[str], logged: Callable[[], Iterable[str]]
) -> Summary:
    """`logged` gives the names of the sources' columns."""
    config, store = publisher.config, publisher.store
    if not 0 < len(values) <= MAX_AT_ONCE or "" in values:
        raise ConfigError(f"--values: give from 1 to {MAX_AT_ONCE:,} values, none of them empty")
    warnings = _check_column(column, config, logged)
    earlier = listed.read_erased(store)
    new = earlier.of(publisher.storage.spark, column, values)
    if sum(map(len, (earlier | new).hashes.values())) > MAX_ERASED:
        raise ConfigError(
            f"{store.location} can list at most {MAX_ERASED:,} erased values. Once the log no "
            f"longer holds those of a date, delete that date's folder under {listed.TABLE}/."
        )
    if state := publisher.state(with_tables=config.timed):
        guards.refuse_damage(state, first_repairable(state, config, state.day))
        state = erase_from_state(state, config, new, publisher.storage)
    removed = {
        table: _stage_without(publisher, table, partial(_in_key, new, column))
        for table in store.tables_with_keys()
    } | {
        table: _stage_without(publisher, table, lambda _: _in_text("row", values))
        for table in (s.REJECTED, s.UNMATCHED)
    }
    date = to_date(today(config.timezone))
    of_today = listed.to_json(listed.read_erased(store, date) | new)
    publisher.stage_json(snapshot(listed.TABLE, date), listed.FILE, of_today)
    publisher.commit(state)
    store.remove(scratch.FOLDER)  # what killed jobs have left; one that still runs will fail
    if publisher.catalog:
        warnings += filter(None, map(publisher.catalog.drop_history, removed))
    if not any(removed.values()):
        warnings.append(f"no snapshot or rejected row held such a {column}; check the spelling")
    return {
        "erased": {"column": column, "values": len(values), "rows": removed},
        "warnings": warnings,
    }


def _check_column(column: str, config: Config, logged: Callable[[], Iterable[str]]) -> list[str]:
    """Refuses a column whose values could not all be found. Returns warnings."""
    name = column.casefold()
    if name in map(str.casefold, config.curve.context):
        raise ConfigError(f"--column: {column} is a context, which is a part of the curve")
    stored = {label.casefold() for label in (*config.key_columns, config.curve.user) if label}
    reached = {name}
    for label, expression in config.impressions.columns.items():
        if reached & sql.words(expression):
            reached.add(label.casefold())
    derived = ", ".join(sorted((reached & stored) - {name}))
    if derived and name not in stored:
        raise ConfigError(f"--column: {column} is stored as {derived}; erase the values of that")
    if name not in config.words and name not in map(str.casefold, known := list(logged())):
        raise ConfigError(f"--column: there is no column {column!r}; {suggest(column, known)}")
    return [f"{derived} is derived from {column}; erase its values too"] if derived else []


def _stage_without(publisher: Publisher, table: str, is_erased: Callable[[DataFrame], str]) -> int:
    """Stages the snapshots that change. Returns the number of rows that they lose."""
    store, spark = publisher.store, publisher.storage.spark
    folders = [snapshot(table, as_of) for as_of in store.dates(table)]
    for folder in [each for each in folders if not store.exists(each, s.SUCCESS)]:
        store.drop(folder)  # what a crash left of an expired snapshot
        folders.remove(folder)

    def find(folder: str) -> tuple[int, DataFrame]:
        rows = spark.read.parquet(sql.escape_glob(store.uri(folder)))
        matches = f"coalesce({is_erased(rows)}, false)"
        return rows.where(matches).count(), rows.where(f"not {matches}")

    found = dict(zip(folders, parallel_map(find, folders), strict=True))
    publisher.stage_frames({folder: rest for folder, (count, rest) in found.items() if count})
    return sum(count for count, _ in found.values())


def _in_key(erased: Erased, column: str, rows: DataFrame) -> str:
    named = ((name, kind) for name, kind in rows.dtypes if name.casefold() == column.casefold())
    return next((erased.is_in(Field(name, sql.name(name), kind)) for name, kind in named), "false")


def _in_text(text: str, values: Iterable[str]) -> str:
    """Whether JSON, or a raw line, holds a value as a whole word, in any column."""
    spellings = {
        re.sub("[^A-Za-z0-9]", lambda char: f"\\x{{{ord(char[0]):x}}}", spelling)
        for value in values
        for spelling in (
            value,
            json.dumps(value)[1:-1],
            json.dumps(value, ensure_ascii=False)[1:-1],
        )
    }
    return sql.matches(text, f"(^|[^A-Za-z0-9])({'|'.join(sorted(spellings))})($|[^A-Za-z0-9])")
