"""The first stage of every job: turns the log into facts, and accounts for each of its rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.days import describe_days, to_date
from coec_spark.errors import DataError
from coec_spark.facts.clean import Cleaned, Logs, clean
from coec_spark.facts.events import IN_RANGE, count_matches, tally_events, unmatched_events
from coec_spark.facts.ledger import ByDay, Ledger, with_quality_sums
from coec_spark.facts.tally import NO_DAY, Tally
from coec_spark.frames import union
from coec_spark.pipeline.state import CachedLedger
from coec_spark.quality.judge import Findings
from coec_spark.quality.rows import BAD_ROWS_FACTOR


@dataclass(frozen=True, kw_only=True)
class CheckedLog:
    config: Config
    as_of: int
    cleaned: Cleaned
    ledger: Ledger
    totals: ByDay  # the usable impressions and actions of each day before `as_of`
    rows: ByDay  # the rows of each source on those days, whether used or not
    tallies: list[Tally]  # of the impressions, the events and the lookups
    unmatched: DataFrame | None  # source, action, reason, row
    matches: pd.DataFrame  # see `count_matches`
    users: DataFrame | None = None  # the user history of a whole log, for `curve.user`
    broken: Findings = field(default_factory=dict)  # the days that this job has left out
    strays: Collection[int] = ()  # later days, whose few rows were taken for wrong clocks

    @classmethod
    def of(cls, cleaned: Cleaned, ledger: Ledger, first: int | None, as_of: int) -> Self:
        """Rows of days before `first` are tallied as settled."""
        config = ledger.config
        shown = Tally.of("impressions", cleaned.impressions, ledger.rows_by_reason(first, as_of))
        shown.refuse_fatal_rows()
        tallies, rows = [shown, *tally_events(cleaned, config, first, as_of)], ByDay()
        for tally in tallies:
            tally.refuse_fatal_rows()
            for day, counts in tally.by_day.items():
                if NO_DAY < day < as_of:
                    rows.setdefault(day, {})[tally.source] = counts.total()
        return cls(
            config=config,
            as_of=as_of,
            cleaned=cleaned,
            ledger=ledger,
            totals=ledger.totals(None, as_of),
            rows=rows,
            tallies=[*tallies, *cleaned.lookups],
            unmatched=unmatched_events(cleaned, first, as_of),
            matches=count_matches(cleaned, first, as_of),
        )

    @property
    def dated_tallies(self) -> list[Tally]:
        """Those of the impressions and the events."""
        return self.tallies[: 1 + len(self.config.events)]

    @cached_property
    def occurrences(self) -> ByDay:
        return self.ledger.occurrences(self.as_of)

    @cached_property
    def fingerprints(self) -> dict[int, int]:
        return self.ledger.fingerprints(self.as_of)

    @property
    def rejected(self) -> DataFrame:
        return union(tally.rejected for tally in self.tallies)

    def facts_of(self, days: Collection[int]) -> DataFrame:
        """Usable FACTS. Partitions without these days are not opened."""
        wanted = f"{c.REASON} is null and {c.KNOWN} < {self.as_of} and {sql.is_in(c.DAY, days)}"
        facts = self.cleaned.facts.where(wanted)
        if c.PARTITION in self.ledger.entries:
            holding = F.col(c.PARTITION).isin(self.ledger.partitions(days))
            facts = facts.where(holding | F.col(c.PARTITION).isNull())
        return facts.select(c.facts(self.config))

    def ledger_to_cache(self, stamps: Mapping[str, str]) -> CachedLedger | None:
        entries = self.ledger.entries
        if not stamps or c.PARTITION not in entries:
            return None
        read = {folder: stamps[folder] for folder in set(entries[c.PARTITION]) & set(stamps)}
        return CachedLedger(read, entries)

    def summary(self) -> dict[str, Any]:
        impressions, *others = self.tallies
        sources = {tally.source: tally.summary() for tally in others}
        if self.unmatched is not None:
            for where in self.config.events:
                sources[f"events.{where}"] |= {"unmatched": 0, "unmatched_by": {}}
            within = self.matches[self.matches[IN_RANGE].astype(bool)]
            counts = within.groupby(["source", "action", "reason"], as_index=False)["count"].sum()
            for where, action, reason, count in counts.itertuples(index=False):
                sources[where]["unmatched"] += count
                sources[where]["unmatched_by"][f"{action}: {reason}"] = count
        return {
            "as_of": str(to_date(self.as_of)),
            "rows": impressions.summary(),
            "sources": sources,
            "broken_days": {str(to_date(day)): found for day, found in self.broken.items()},
            "warnings": self.warnings,
        }

    @property
    def warnings(self) -> list[str]:
        broken = [
            f"{to_date(day)} looks broken, and was left out: {'; '.join(found)}. If it is real, "
            f'set quality.accept_days = ["{to_date(day)}"]; once it is mended, run again or use '
            f"`coec update --redo {to_date(day)}`"
            for day, found in self.broken.items()
        ]
        strays = (
            f"the few impressions on {describe_days(self.strays)} follow the log's end, and were "
            "taken for wrong clocks; to count them, give --as-of"
        )
        return [*broken, strays] if self.strays else broken

    def refuse_bad_rows(self, counted: Collection[int] = ()) -> None:
        """A day that was accepted, or `counted` before, sets the share that later ones may have."""
        config = self.config
        trusted = {*counted, *config.accept_days}
        for tally in self.dated_tallies:
            shares = (b / n for day, (b, n) in tally.bad_by_day.items() if b and day in trusted)
            limit = max(config.quality.max_rejected, BAD_ROWS_FACTOR * max(shares, default=0))
            tally.refuse_bad_rows(limit, excused=trusted | config.skip_days)

    def refuse_empty(self, as_of: int) -> None:
        if not self.ledger.totals(None, as_of):
            counts = self.tallies[0].counts
            left_out = "".join(f"; {n:,} x {reason}" for reason, n in counts.items() if reason)
            raise DataError(f"impressions: the log is empty before {to_date(as_of)}{left_out}")


def check_for_update(
    logs: Logs,
    config: Config,
    as_of: int,
    *,
    first_read: int | None,
    first_counted: int | None,
    fingerprints_from: int,
    cached: CachedLedger | None,
) -> CheckedLog:
    """With a fingerprint for each day. Folders whose stamps are as `cached` are not read."""
    cleaned = clean(logs, config, first_read, "null")
    stamps = cached.stamps if cached else {}
    unchanged = [folder for folder, stamp in logs.stamps.items() if stamps.get(folder) == stamp]
    facts = cleaned.facts.where(~F.col(c.PARTITION).isin(unchanged)) if unchanged else cleaned.facts
    ledger = Ledger.of(with_quality_sums(facts, config), config, fingerprints_from)
    if cached and unchanged:
        kept = cached.entries[cached.entries[c.PARTITION].isin(unchanged)]
        parts = [part for part in (kept, ledger.entries) if len(part)]
        ledger = Ledger(config, pd.concat(parts, ignore_index=True))
    return CheckedLog.of(cleaned, ledger, first_counted, as_of)
