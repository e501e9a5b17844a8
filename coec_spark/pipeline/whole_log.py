"""The first stage of a job that reads the whole log: its facts, without the broken days."""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.engine.materialize import materialize
from coec_spark.facts import reasons
from coec_spark.facts.clean import Cleaned, Logs, clean
from coec_spark.facts.facts import Facts
from coec_spark.facts.ledger import end_of_traffic
from coec_spark.facts.rows import Rows
from coec_spark.features.activity import activity_levels, user_history, with_activity
from coec_spark.pipeline.broken_days import find_broken_days
from coec_spark.pipeline.check import CheckedLog


def check_whole_log(
    logs: Logs,
    config: Config,
    as_of: int | None,
    *,
    take_more: Callable[[Rows], None] | None = None,
    may_be_empty: bool = False,
    read_once: bool = False,
    first_update: int | None = None,
) -> tuple[CheckedLog, Facts]:
    """Without `as_of` it is the day after the last traffic that is not in the future.

    With `first_update`, rows that came too late for the updates from then on are left out.
    """
    now = config.clock.now()
    config.clock.refuse_future(as_of)
    if not config.timed:
        as_of = as_of or now

    def read(config: Config, as_of: int | None) -> tuple[CheckedLog, Facts]:
        day = str((as_of or now) - 1)
        cleaned = clean(logs, config, None, day, read_once=read_once, take_more=take_more)
        if first_update is not None and config.has_arrival:
            cleaned = replace(cleaned, facts=_in_time(cleaned.facts, first_update, config))
        facts, users = facts_and_users(cleaned, config)
        as_of = as_of or end_of_traffic(facts.ledger.totals(None, now + 1)) or now + 1
        log = CheckedLog.of(cleaned, facts.ledger, None, as_of)
        return replace(log, users=users), facts

    log, facts = read(config, as_of)
    if broken := find_broken_days(log, facts):
        log, facts = read(config.skipping(broken), log.as_of)
    strays = [] if as_of else list(facts.ledger.totals(log.as_of, now + 1))
    log = replace(log, broken=broken, strays=strays)
    log.refuse_bad_rows()
    if not may_be_empty:
        log.refuse_empty(log.as_of)
    return log, facts


def facts_and_users(cleaned: Cleaned, config: Config) -> tuple[Facts, DataFrame | None]:
    """The facts of a whole log, and its user history if `curve.user` needs one."""
    rows, users = cleaned.facts.drop(c.PARTITION), None
    if config.curve.user:
        users = materialize(user_history(rows.where(f"{c.REASON} is null"), config))
        rows = with_activity(rows, materialize(activity_levels(rows, users, config)))
    return Facts.of(rows, config, cleaned.context_types), users


def _in_time(facts: DataFrame, first_update: int, config: Config) -> DataFrame:
    is_too_late = f"{c.KNOWN} >= {first_update} and {c.KNOWN} - {c.DAY} > {config.open_days}"
    reason = f"coalesce({c.REASON}, if({is_too_late}, '{reasons.TOO_LATE}', null))"
    return facts.withColumn(c.REASON, F.expr(reason))
