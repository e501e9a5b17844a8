"""The first stage of every job: clean facts, their totals, and the verdict on their quality."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import ACTIVITY
from coec_spark.days import to_date, today
from coec_spark.errors import DataError
from coec_spark.features.activity import user_history, with_activity
from coec_spark.logs.audit import Audit, Known
from coec_spark.logs.cells import cell_id
from coec_spark.logs.clean import Logs, clean, tally_events, unmatched_events
from coec_spark.logs.tally import Tally
from coec_spark.pipeline.state import Days, State
from coec_spark.spark import union


@dataclass(frozen=True)
class Prepared:
    config: Config
    as_of: int
    facts: DataFrame  # usable ones, of every day read
    audit: Audit
    context: dict[str, str]
    tallies: list[Tally]
    unmatched: DataFrame | None
    users: DataFrame | None

    @property
    def rejected(self) -> DataFrame:
        return union(tally.rejected for tally in self.tallies)

    def only(self, days: Sequence[int]) -> "Prepared":
        """With the facts of these days alone, and without opening the partitions of others."""
        facts = self.facts.where(sql.among(c.DAY, days))
        if c.PARTITION in facts.columns:
            holding = F.col(c.PARTITION).isin(self.audit.partitions(days))
            facts = facts.where(holding | F.col(c.PARTITION).isNull())
        return replace(self, facts=facts)

    def rows_by_day(self) -> Days:
        """The rows of each source, whether used or not."""
        sources = {"impressions": self.audit.rows_by_day()}
        for tally in self.tallies[1 : 1 + len(self.config.events)]:
            found = tally.rows.groupBy(c.DAY).count().collect()
            sources[tally.source] = {row[0]: row[1] for row in found}
        rows: Days = {}
        for source, counts in sources.items():
            for day, count in counts.items():
                if day and day < self.as_of:
                    rows.setdefault(day, {})[source] = count
        return rows

    def summary(self) -> dict[str, Any]:
        impressions, *others = self.tallies
        sources = {tally.source: tally.summary() for tally in others}
        if self.unmatched is not None:
            for where in self.config.events:
                sources[f"events.{where}"] |= {"unmatched": 0, "unmatched_by": {}}
            counts = self.unmatched.groupBy("source", "action", "reason").count().collect()
            for where, action, reason, count in sorted(counts):
                sources[where]["unmatched"] += count
                sources[where]["unmatched_by"][f"{action}: {reason}"] = count
        return {
            "as_of": str(to_date(self.as_of)),
            "rows": impressions.summary(),
            "sources": sources,
        }


def between(facts: DataFrame, since: int | None, as_of: int) -> DataFrame:
    """The only cutoff: nothing known at or after the midnight of `as_of` passes."""
    return facts.where(f"{c.KNOWN} < {as_of}" + (f" and {c.DAY} >= {since}" if since else ""))


def prepare(
    logs: Logs,
    config: Config,
    as_of: int | None,
    state: State | None = None,
    timeless_day: str | None = None,
    may_be_empty: bool = False,
    fingerprinted: bool = False,
    known: Known | None = None,
) -> Prepared:
    """Without `as_of` it is the day after the newest impression that is not in the future.

    An update has each open day `fingerprinted`, and gives what is `known` of unchanged partitions.
    """
    now = today(config.timezone)
    if not config.timed:
        as_of = as_of or now
    since = state.first_day_read(config, as_of or now) if state else None
    first = state.settled_before if state else None
    cleaned = clean(logs, config, since, timeless_day or str((as_of or now) - 1))
    facts = cleaned.facts if fingerprinted else cleaned.facts.drop(c.PARTITION)
    users = None
    if config.curve.user:
        users = user_history(facts, config, state.users if state else None, first)
        facts = with_activity(facts, users, config)
    first_open = first if state else (as_of or now) - config.open_days
    audit = Audit.of(facts, config, first_open if fingerprinted else None, known)
    days = audit.days(None, as_of or now + 1)
    as_of = as_of or max(days, default=now) + 1
    tally = Tally("impressions", cleaned.impressions, audit.rows_by_reason(first, as_of))
    tally.enforce(config.quality.max_rejected)
    if not (days or state or may_be_empty):
        left_out = "".join(
            f"; {count:,} x {reason}" for reason, count in tally.counts.items() if reason
        )
        raise DataError(f"impressions: the log is empty before {to_date(as_of)}{left_out}")
    context = dict(zip(config.curve.context, cleaned.context_types, strict=True))
    return Prepared(
        config,
        as_of,
        facts.where(f"{c.REASON} is null").selectExpr("*", f"{cell_id(config)} as {c.CELL}"),
        audit,
        context | ({ACTIVITY: "string"} if users else {}),
        [tally, *tally_events(cleaned, config, first, as_of), *cleaned.lookups],
        unmatched_events(cleaned, first, as_of),
        users,
    )
