"""Compares the log with the state, day by day, and decides which days an update takes in."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

from coec_spark import columns as c
from coec_spark.days import describe_days
from coec_spark.errors import ConfigError
from coec_spark.facts.ledger import ByDay
from coec_spark.pipeline.check import CheckedLog
from coec_spark.pipeline.guards import has_fallen
from coec_spark.pipeline.scope import WATCHED, Scope
from coec_spark.pipeline.state import State


@dataclass(frozen=True, kw_only=True)
class Changes:
    taken: frozenset[int]  # days on which the log replaces the state, if only with nothing
    mended: frozenset[int]  # those of them that a repair takes
    lost: frozenset[int]  # days to repair that the log has lost, and which keep their counts
    unfilled: frozenset[int]  # days that the additions lack, as the log no longer has them whole
    not_taken: frozenset[int]  # settled days that are seen to have changed
    refits_first_model: bool
    recounts_base: bool
    totals: ByDay  # as in the state, after these changes
    occurrences: ByDay
    rows: ByDay

    @property
    def counted(self) -> list[int]:
        return sorted(self.taken & set(self.totals))


@dataclass(frozen=True)
class Comparison:
    state: State
    log: CheckedLog

    def has_changed(self, day: int) -> bool:
        """Whether the day's facts in the log differ from its tile, in any way."""
        if tile := self.state.tiles.get(day):
            return tile.fingerprint is None or tile.fingerprint != self.log.fingerprints.get(day)
        return day in self.log.totals or day in self.state.totals

    def is_worth_reporting(self, day: int) -> bool:
        """For a settled day. Where fingerprints would mislead, only its totals are compared."""
        tile, lookups = self.state.tiles.get(day), self.log.config.lookups.values()
        if day in self.log.config.skip_days or self.is_lost(day) or self._is_expiring(day):
            return False
        if tile and tile.fingerprint is not None and all(each.timestamp for each in lookups):
            return self.has_changed(day)
        stored, found = self.state.totals.get(day, {}), self.log.totals.get(day, {})
        return has_fallen(stored, found, 0) or self._has_grown(day, 0) or bool(found and not stored)

    def is_lost(self, day: int) -> bool:
        """Whether the log has none of the day's impressions, or an event source starts after it."""
        return "impressions" not in self.log.rows.get(day, {}) or any(
            day < self._first_days.get(source, day + 1) for source in self.state.rows.get(day, {})
        )

    def is_whole(self, day: int) -> bool:
        """Whether every source still has as many rows of the day as were read then."""
        stored, found = self.state.rows.get(day, {}), self.log.rows.get(day, {})
        return "impressions" in found and not has_fallen(stored, found, 0)

    def is_much_the_same(self, day: int) -> bool:
        """Whether the log has all that was counted of the day, and at most a few late rows."""
        stored, found = self.state.totals[day], self.log.totals.get(day, {})
        tolerance = self.log.config.quality.max_lost
        return not (has_fallen(stored, found, 0) or self._has_grown(day, tolerance))

    def _has_grown(self, day: int, tolerance: float) -> bool:
        stored, found = self.state.totals.get(day, {}), self.log.totals.get(day, {})
        return has_fallen({name: found.get(name, 0) for name in stored}, stored, tolerance)

    def _is_expiring(self, day: int) -> bool:
        """Retention may cut into the oldest day of a source."""
        return day in self._first_days.values() and not self.is_whole(day)

    @cached_property
    def _first_days(self) -> dict[str, int]:
        """The oldest day of each source."""
        newest_first = sorted(self.log.rows.items(), reverse=True)
        return {source: day for day, sources in newest_first for source in sources}


def find_changes(state: State, log: CheckedLog, scope: Scope) -> Changes:
    comparison, days = Comparison(state, log), {*state.totals, *log.totals}
    open_days = {day for day in days if day >= state.settled_before}
    base_days = {day for day in days if day < state.base.before}

    # A repair takes the days named, and the neighbours to or from which their events have moved.
    lost = set(filter(comparison.is_lost, scope.repairs - log.config.skip_days))
    neighbours = filter(comparison.has_changed, (scope.neighbours & days) - open_days - base_days)
    mended = (scope.repairs - lost) | set(filter(comparison.is_whole, neighbours))
    taken = mended | set(filter(comparison.has_changed, open_days - (lost & set(state.tiles))))

    # The base can only be counted again as a whole. The first model values it, so fitting that
    # again changes the base too.
    gone = set(filterfalse(comparison.is_whole, (base_days & set(state.totals)) - mended))
    if gone and (unrepairable := mended & base_days):
        raise ConfigError(
            f"{describe_days(unrepairable)} has no tile: it was counted by `coec run`, or by an "
            f"earlier release, into one sum with {describe_days(gone)}, which the log has lost. "
            "Leave it as it is, or drop the lost days with `coec update --rebuild --forget`."
        )
    refits_first = any(day < state.models[0].day for day in mended)
    recounts_base = scope.is_first or bool(mended & base_days) or (refits_first and not gone)
    if recounts_base:
        taken |= base_days

    # An addition may need columns that the tiles lack.
    unfilled = set()
    if scope.additions:
        columns = set(c.facts(log.config))
        outdated = {day for day, tile in state.tiles.items() if set(tile.table.types) != columns}
        taken |= set(filter(comparison.is_much_the_same, outdated))
        unfilled = (outdated | gone) - taken

    watched = range(state.settled_before - log.config.clock.whole(WATCHED), state.settled_before)
    read_anew = taken | {day for day in log.rows if scope.is_first or day >= state.settled_before}
    return Changes(
        taken=frozenset(taken),
        mended=frozenset(mended),
        lost=frozenset(lost),
        unfilled=frozenset(unfilled),
        not_taken=frozenset(filter(comparison.is_worth_reporting, set(watched) - taken)),
        refits_first_model=refits_first,
        recounts_base=recounts_base,
        totals=_updated(state.totals, log.totals, taken),
        occurrences=_updated(state.occurrences, log.occurrences, taken),
        rows=_updated(state.rows, log.rows, read_anew - lost),
    )


def _updated(stored: ByDay, found: ByDay, taken: Collection[int]) -> ByDay:
    """The days that are not taken only gain what they lack: a new action, or a new source."""
    kept = {day: found.get(day, {}) | counts for day, counts in stored.items() if day not in taken}
    return dict(sorted((kept | {day: found[day] for day in taken if day in found}).items()))
