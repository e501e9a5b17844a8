"""What one update hands to the next: a tile for each recent day, and checkpoints of the sums."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Self

import pandas as pd

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import to_date, to_day
from coec_spark.facts.ledger import ByDay
from coec_spark.features.sums import names_of
from coec_spark.pipeline.meaning import meaning_of
from coec_spark.pipeline.storage import Table


@dataclass(frozen=True)
class Tile:
    """One day's FACTS. They are neither valued nor decayed, so they hold under any model."""

    table: Table
    fingerprint: int | None  # None if it was counted with other columns than the config now has
    is_merged: bool = False  # its table also holds the other hours of its date


@dataclass(frozen=True)
class Checkpoint:
    """Each key's SUMS of all the days before one. A key without a table has none."""

    before: int
    as_of: int  # the date to which they are decayed
    sums: dict[str, Table] = field(default_factory=dict)


@dataclass(frozen=True)
class CachedLedger:
    """The ledger of the log's folders, so that those with unchanged stamps need not be read."""

    stamps: dict[str, str]
    entries: pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class State:
    as_of: date
    settled_before: int  # later days are open: an update counts them again if they change
    checkpoints: tuple[
        Checkpoint, ...
    ]  # oldest first; every settled day after the first has a tile
    tiles: dict[int, Tile] = field(default_factory=dict)
    users: Table | None = None  # the user history, for `curve.user`
    models: tuple[Model, ...] = ()
    totals: ByDay = field(default_factory=dict)  # impressions and actions of every counted day
    occurrences: ByDay = field(default_factory=dict)  # the same, with how often for how much
    rows: ByDay = field(default_factory=dict)  # of each source, whether used or not
    undated: dict[str, tuple[int, int]] = field(default_factory=dict)  # see `undated_rows`
    skipped: frozenset[int] = frozenset()  # by the config, or for being broken
    broken: dict[int, list[str]] = field(default_factory=dict)  # with what had moved
    warnings: tuple[str, ...] = ()  # those that stood, and so are not new next time
    location_hashes: tuple[int, ...] = ()  # of the impressions
    definitions: dict[str, str | None]  # of the columns that the tiles were counted with
    meaning: dict[str, Any]
    cached_ledger: CachedLedger | None = None

    @classmethod
    def empty(cls, config: Config, as_of: int, first_tile: int) -> Self:
        return cls(
            as_of=to_date(as_of),
            settled_before=first_tile,
            checkpoints=(Checkpoint(first_tile, first_tile),),
            skipped=frozenset(config.skip_days),
            location_hashes=config.impressions.location_hashes,
            definitions=c.definitions(config),
            meaning=meaning_of(config),
        )

    @property
    def day(self) -> int:
        return to_day(self.as_of)

    @property
    def base(self) -> Checkpoint:
        """The oldest checkpoint. Its days have no tiles, so only the log can count them again."""
        return self.checkpoints[0]

    @property
    def tables(self) -> list[Table]:
        sums = (table for each in self.checkpoints for table in each.sums.values())
        users = [self.users] if self.users else []
        return [*sums, *(tile.table for tile in self.tiles.values()), *users]

    def redefined(self, config: Config) -> set[str]:
        return {n for n, setting in c.definitions(config).items() if self.definitions[n] != setting}

    def restricted_to(self, config: Config) -> Self:
        """Without what the config no longer has, which could come back with another meaning."""
        facts, sums = set(c.facts(config)), {c.LAST_SHOWN, *names_of(config)}
        redefined = self.redefined(config)
        if c.COUNTED in redefined:
            redefined |= set(c.shares(config))

        def tile(old: Tile) -> Tile:
            if set(old.table.types) == facts and not redefined:
                return old
            return replace(old, table=old.table.only(facts - redefined), fingerprint=None)

        def checkpoint(old: Checkpoint) -> Checkpoint:
            tables = {
                key: table.only({*c.keys(config.grain(key)), *sums})
                for key, table in old.sums.items()
                if key in config.keys
            }
            return replace(old, sums=tables)

        return replace(
            self,
            checkpoints=tuple(map(checkpoint, self.checkpoints)),
            tiles={day: tile(old) for day, old in self.tiles.items()},
            totals=_only(self.totals, {"impressions", *config.actions}),
            occurrences=_only(self.occurrences, {"impressions", *config.actions}),
            rows=_only(self.rows, set(config.sources)),
        )


def _only(by_day: ByDay, names: set[str]) -> ByDay:
    return {day: {n: v for n, v in each.items() if n in names} for day, each in by_day.items()}
