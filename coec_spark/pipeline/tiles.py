"""The facts that an update works on: from the tiles and, for days before the base, the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.engine.materialize import materialize
from coec_spark.facts.facts import Facts
from coec_spark.facts.ledger import as_usable
from coec_spark.features.activity import activity_levels, user_history, with_activity
from coec_spark.features.keys import union_by_keys
from coec_spark.frames import no_rows, union
from coec_spark.pipeline.changes import Changes
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.merged_tiles import read_tiles
from coec_spark.pipeline.state import State, Tile
from coec_spark.pipeline.storage import Storage


def new_tiles(log: CheckedLog, days: list[int], storage: Storage) -> dict[int, Tile]:
    if not days:
        return {}
    tables, fingerprints = storage.save_tiles(log.facts_of(days), days), log.fingerprints
    return {day: Tile(tables[day], fingerprints[day]) for day in days}


@dataclass(frozen=True, kw_only=True)
class CountedDays:
    state: State
    log: CheckedLog
    changes: Changes
    tiles: Mapping[int, Tile]  # after the changes
    since: int  # the first day that is needed
    has_whole_log: bool

    @cached_property
    def facts(self) -> Facts:
        rows = as_usable(self._rows(self.since))
        return Facts.of(rows, self.log.config, self.log.cleaned.context_types)

    def facts_since(self, day: int) -> Facts:
        """The same totals, with rows that open no earlier tile or partition."""
        return self.facts.with_rows(self._rows(day))

    def fit_facts(self) -> Facts:
        """Without the tiles that are older than an action."""
        actions = {c.actual(name) for name in self.log.config.actions}
        older = [day for day, tile in self.tiles.items() if not actions <= set(tile.table.types)]
        return self.facts.without(older)

    def _newly_counted(self) -> DataFrame:
        """The FACTS of the days that this update has counted."""
        return self._read(self.changes.counted)

    @cached_property
    def users(self) -> DataFrame:
        """The user history after the changes."""
        parts = [user_history(self._newly_counted(), self.log.config)]
        if self.state.users:
            first = self.state.base.before if self.changes.recounts_base else 0
            kept = f"{c.DAY} >= {first} and not ({sql.is_in(c.DAY, self.changes.taken)})"
            parts.append(self.state.users.read().where(kept))
        return materialize(union(parts))

    @cached_property
    def _levels(self) -> DataFrame:
        """The stored history is compacted, so the levels of old days come from the log's own."""
        config, days = self.log.config, self._days(self.since)
        old = [day for day in days if day not in self.tiles and self.has_whole_log]
        levels = activity_levels(self._read(sorted({*days} - {*old})), self.users, config)
        if old:
            facts = self._read(old)
            levels = union([levels, activity_levels(facts, user_history(facts, config), config)])
        return materialize(levels)

    def _rows(self, since: int) -> DataFrame:
        rows = self._read(self._days(since))
        return with_activity(rows, self._levels) if self.log.config.curve.user else rows

    def _days(self, since: int) -> list[int]:
        return [day for day in self.changes.totals if day >= since]

    def _read(self, days: list[int]) -> DataFrame:
        tiles = {day: self.tiles[day] for day in days if day in self.tiles}
        parts = [("the stored tiles", rows) for rows in read_tiles(tiles)]
        stored_types = [tile.table.types for tile in tiles.values()]
        if logged := [day for day in days if day not in self.tiles]:
            parts.append(("the log", self.log.facts_of(logged)))
        elif self._types not in stored_types:  # the log says what they lack
            parts.append(("the log", no_rows(self.log.cleaned.facts.sparkSession, self._types)))
        rows = union_by_keys(parts, self.log.config)
        unset = {c.RANDOMIZED: "false"} | dict.fromkeys(c.shares(self.log.config), "1e0")
        filled = {
            name: F.expr(f"coalesce({name}, {value})")
            for name, value in unset.items()
            if any(name not in types for types in stored_types)
        }
        return rows.withColumns(filled) if filled else rows

    @cached_property
    def _types(self) -> dict[str, str]:
        types = dict(self.log.cleaned.facts.dtypes)
        return {name: types[name] for name in c.facts(self.log.config)}
