"""From the sources to one table of facts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.errors import raise_faults, suggest
from coec_spark.facts import parse, reasons
from coec_spark.facts.attribution import attribute
from coec_spark.facts.cells import refuse_wide_contexts_early
from coec_spark.facts.duplicates import mark_duplicates
from coec_spark.facts.erased import NOTHING_ERASED, Erased
from coec_spark.facts.lookups import JoinedLookup, join_lookup, wanted_columns
from coec_spark.facts.rows import Rows
from coec_spark.facts.tally import Tally
from coec_spark.facts.user_cap import cap_counts, cap_impressions
from coec_spark.frames import require_spark_frame, union


@dataclass(frozen=True)
class Logs:
    """The raw sources, under the names that the config gives them."""

    impressions: DataFrame
    events: Mapping[str, DataFrame] = field(default_factory=dict)
    lookups: Mapping[str, DataFrame] = field(default_factory=dict)
    stamps: Mapping[str, str] = field(default_factory=dict, repr=False)  # see `read/stamps.py`
    erased: Erased = field(default=NOTHING_ERASED, repr=False)

    def __post_init__(self) -> None:
        for name, frame in {"impressions": self.impressions, **self.events, **self.lookups}.items():
            require_spark_frame(name, frame)

    @staticmethod
    def of(logs: "Logs | DataFrame") -> "Logs":
        """A bare DataFrame is the impressions."""
        return logs if isinstance(logs, Logs) else Logs(logs)

    @property
    def spark(self) -> SparkSession:
        return self.impressions.sparkSession

    @property
    def columns(self) -> list[str]:
        frames = (self.impressions, *self.events.values(), *self.lookups.values())
        return [column for frame in frames for column in frame.columns]


@dataclass(frozen=True)
class Cleaned:
    facts: DataFrame  # FACTS, REASON and ROWS: every impression, used or not, and matched events
    impressions: DataFrame  # REASON and ROW
    shown: DataFrame  # the usable ones, with TIME and match columns, and with any duplicates
    context_types: list[str]
    lookups: list[Tally]
    events: dict[str, DataFrame]  # by source: DAY, TYPE, REASON and ROW
    matches: DataFrame | None  # see `Attributed`


def clean(
    logs: Logs,
    config: Config,
    since: int | None,
    untimed_day: str,
    *,
    read_once: bool = False,
    take_more: Callable[[Rows], None] | None = None,
) -> Cleaned:
    """`since` lets old partitions be skipped. `untimed_day` is SQL, for a log with no time.

    `take_more` may add to the outputs of the impressions, which their facts then carry.
    """
    faults = [
        f"{group}.{name}: Logs.{group} has no such DataFrame; {suggest(name, given)}"
        for group, given in (("events", logs.events), ("lookups", logs.lookups))
        for name in getattr(config, group)
        if name not in given
    ]
    raise_faults(faults)
    rows = _opened("impressions", config, logs.impressions, since, faults)
    wanted = wanted_columns(config)
    joins = [
        join_lookup(rows, n, s, logs.lookups[n], wanted, logs.erased)
        for n, s in config.lookups.items()
    ]
    parse.take_impressions(rows, config)
    if not config.timed:
        rows.outputs[c.DAY] = untimed_day
    if take_more:
        take_more(rows)
    streams = {
        n: _opened(f"events.{n}", config, logs.events[n], since, faults) for n in config.events
    }
    for name, stream in streams.items():
        parse.take_events(stream, name, config)
    raise_faults(faults)

    lookups = [_tally_lookup(joined, config) for joined in joins if joined]
    impressions = _skip_days(parse.finish_impressions(rows, config, logs.erased), config)
    facts = impressions.drop(c.ROW)
    if read_once or rows.is_text or lookups:  # parsing and joining cost too much to repeat
        facts = materialize(facts)
    if since is None:  # an update reads a log whose contexts were checked before
        refuse_wide_contexts_early(facts, config)
    events = {name: _events(stream, config, logs.erased) for name, stream in streams.items()}
    distinct = cap_impressions(mark_duplicates(facts), config)
    with_events, matches = _with_events(distinct, events, config)
    capped = cap_counts(with_events, config).drop(c.CAPPED_USER)
    return Cleaned(
        facts=logs.erased.removed_from_facts(capped, config),
        impressions=impressions,
        shown=facts.where(f"{c.REASON} is null"),
        context_types=[found.type for label in config.curve.context if (found := rows.find(label))],
        lookups=lookups,
        events=events,
        matches=matches,
    )


def _with_events(
    impressions: DataFrame, events: dict[str, DataFrame], config: Config
) -> tuple[DataFrame, DataFrame | None]:
    facts = impressions.withColumn(c.ROWS, F.lit(1))
    if not any(action.source for action in config.actions.values()):
        return facts, None
    usable = {name: frame.where(f"{c.REASON} is null") for name, frame in events.items()}
    counts = {name: frame.count() for name, frame in usable.items()}
    attributed = attribute(impressions.where(f"{c.REASON} is null"), usable, counts, config)
    return union([facts, *attributed.facts]), attributed.matches


def _opened(
    where: str, config: Config, frame: DataFrame, since: int | None, faults: list[str]
) -> Rows:
    rows = Rows(where, config.sources[where], frame, faults)
    rows.skip_partitions_before(since)
    rows.add_optional()
    rows.unnest()
    rows.derive()
    return rows


def _tally_lookup(joined: JoinedLookup, config: Config) -> Tally:
    counts = joined.rows.groupBy(c.REASON).count().collect()
    tally = Tally.of(joined.where, joined.rows, ((None, why, count) for why, count in counts))
    tally.refuse_bad_rows(config.quality.max_rejected)
    joined.refuse_conflicts()
    return tally


def _events(stream: Rows, config: Config, erased: Erased) -> DataFrame:
    events = parse.finish_events(stream, config, erased)
    needed = f"if({c.REASON} in ('{reasons.WHERE}', '{reasons.OTHER_EVENT}'), null, {c.ROW})"
    return mark_duplicates(materialize(events.withColumn(c.ROW, F.expr(needed))))


def _skip_days(facts: DataFrame, config: Config) -> DataFrame:
    if not config.skip_days:
        return facts
    skipped = sql.is_in(c.DAY, config.skip_days)
    return facts.withColumn(c.REASON, F.expr(f"if({skipped}, '{reasons.SKIPPED_DAY}', {c.REASON})"))
