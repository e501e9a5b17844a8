"""An update counts only the open days that are new or have changed, and carries the others.

An open day joins the stored sums when it is counted, and its own sums are kept beside them. If
its fingerprint moves before it closes, those are taken back and it is counted again.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.features import sums
from coec_spark.logs import drift
from coec_spark.pipeline.prepare import Prepared
from coec_spark.pipeline.state import OpenDay, State
from coec_spark.spark import materialize, together

_LOOSE = -1  # the lot of open days that stay out of the stored sums, and are counted each time
_STORED = f"{sums.LOT} != {_LOOSE}"
# Taking a day back is a subtraction, so one that dwarfs the others would cost them their digits.
_OUTSIZE = 100  # times the median day

Keep = Callable[[str, DataFrame], DataFrame]  # computes a key's sums once, wherever they are kept


@dataclass(frozen=True)
class Storage:
    """What an update gains from files. The defaults serve DataFrames."""

    keep: Keep = lambda _, rows: materialize(rows)
    stamps: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    config: Config
    as_of: int
    settled_before: int
    counted: list[int]
    joining: dict[int, int]  # the fingerprint of each counted day that stays open and is stored
    unchanged: dict[int, OpenDay]
    stale: list[OpenDay]

    @classmethod
    def of(cls, log: Prepared, state: State | None) -> "Plan":
        config, as_of = log.config, log.as_of
        first, stored = (state.settled_before, state.open_days) if state else (None, {})
        settled_before = max(as_of - config.open_days, first or 0) if config.timed else 0
        found = log.audit.fingerprints(first, as_of)
        trusted = {} if state and state.new_keys(config) else found
        unchanged = {day: old for day, old in stored.items() if trusted.get(day) == old.fingerprint}
        counted = [day for day in log.audit.totals(first, as_of).index if day not in unchanged]
        ripe = range(settled_before, as_of - config.longest_delay)
        totals = log.audit.totals(None, as_of)
        median = totals.quantile(0.5, interpolation="lower")
        ordinary = (totals <= _OUTSIZE * (median + 1)).all(axis="columns")
        joining = {d: found[d] for d in counted if d in found and d in ripe and ordinary[d]}
        stale = [old for day, old in stored.items() if day not in unchanged]
        return cls(config, as_of, settled_before, counted, joining, unchanged, stale)

    @property
    def lot(self) -> str:
        """SQL that keeps each joining day's sums apart, and those of the loose days."""
        joins = sql.among(c.DAY, self.joining)
        return sql.case([(f"{c.DAY} < {self.settled_before}", "0"), (joins, c.DAY)], str(_LOOSE))

    def open_days(self, fine: DataFrame) -> dict[int, OpenDay]:
        still_open = {d: old for d, old in self.unchanged.items() if d >= self.settled_before}
        return still_open | {
            day: OpenDay(self.as_of, mark, fine.where(f"{sums.LOT} = {day}").drop(sums.LOT))
            for day, mark in self.joining.items()
        }

    def settled_sums(self, fine: DataFrame) -> dict[str, DataFrame]:
        """What a run stores. Where that is compact, one table serves every key."""
        settled = fine.where(_STORED).drop(sums.LOT)
        if sums.is_compact(settled, self.config):
            return dict.fromkeys(self.config.keys, settled)
        return sums.by_key(settled, self.config)

    def stored_sums(
        self, fine: DataFrame, earlier: dict[str, DataFrame], filled: list[str], keep: Keep
    ) -> dict[str, DataFrame]:
        """What an update stores. `filled` are new keys, whose `earlier` sums hold no open day."""
        config, counted = self.config, fine.where(_STORED)
        undone = [sums.aged(old.sums, config, self.as_of - old.as_of, -1) for old in self.stale]

        def merged(key: str) -> DataFrame:
            back = [] if key in filled else undone
            rows = self._joined(key, counted, [*([earlier[key]] if earlier else []), *back])
            return keep(key, sums.rolled_up(rows, config, key, cancelling=bool(back)))

        return dict(zip(config.keys, together(merged, config.keys), strict=True))

    def with_loose_days(
        self, stored: dict[str, DataFrame], fine: DataFrame
    ) -> dict[str, DataFrame]:
        if all(day < self.settled_before or day in self.joining for day in self.counted):
            return stored
        config, loose = self.config, fine.where(f"not {_STORED}")
        return {
            key: sums.rolled_up(self._joined(key, loose, [rows]), config, key)
            for key, rows in stored.items()
        }

    def _joined(self, key: str, new: DataFrame, stored: list[DataFrame]) -> DataFrame:
        """A key's rows of both. Its columns may have changed type since they were stored."""
        parts = [("the log", new), *(("the stored sums", rows) for rows in stored)]
        labels = {c.key(label): label for label in self.config.grain(key)}
        own = [(where, sums.for_key(rows, self.config, key)) for where, rows in parts]
        return drift.merged(own, labels.get)
