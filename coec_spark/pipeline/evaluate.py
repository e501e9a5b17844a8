"""Fits on earlier days, and collects a sample of later ones with the features that they had."""

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.estimate import ripe_shown
from coec_spark.engine.materialize import materialize
from coec_spark.errors import DataError
from coec_spark.evaluation.answer import measure
from coec_spark.evaluation.held_out import ITEM, NO_PAGE, HeldOut, plain_expected
from coec_spark.facts.clean import Logs
from coec_spark.facts.facts import Facts
from coec_spark.facts.pages import HELD_OUT, numbered, take_pages
from coec_spark.features.serving import with_features
from coec_spark.features.sums import Sum, contributions, outcome_sums, ripeness_of
from coec_spark.frames import total
from coec_spark.pipeline.rivals import Rivals
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.summary import Summary
from coec_spark.pipeline.whole_log import check_whole_log

MAX_ROWS, MAX_VALUES = 1_000_000, 40_000_000  # in the sample; and in one key's features for it
_STATS = ["score", "low", "high"]


def evaluate(logs: Logs, config: Config) -> Summary:
    stage, ours = Stages(), config.replace(features={"stats": _STATS})
    with stage("Checking the log"):
        log, facts = check_whole_log(
            numbered(logs, config), ours, None, take_more=lambda rows: take_pages(rows, config)
        )
        days = sorted(log.totals)
        if len(days) < 2:
            raise DataError(
                "evaluate needs two days of impressions; without impressions.timestamp it splits "
                "the rows at random instead"
            )
        cut = days[-max(len(days) // HELD_OUT, 1)]
    with stage("Fitting on the earlier days"):
        rivals = Rivals.fit(facts, cut)
    with stage("Scoring the later days"):
        width = 6 * len(config.actions) * len(config.half_lives)
        rows_held_out = facts.ledger.usable(cut, log.as_of)[c.ROWS].sum()
        later = _sample(facts, cut, min(MAX_ROWS, MAX_VALUES / width) / rows_held_out)
        held = _outcomes(later, rivals, log.as_of)
        rows = _collected(held, facts)
        found = measure(
            HeldOut(rows, ours, rivals.own.model),
            lambda key: _features(held, rivals, key).loc[rows[_key_hash(key)]],
        )
    return found | {"warnings": log.warnings}


def _identity(facts: DataFrame, config: Config) -> list[str]:
    """The columns that an impression shares with its events."""
    optional = [name for name in (c.RANKER_SCORE, c.DIVERSITY) if name in facts.columns]
    return [c.PAGE, *c.keys(config.key_columns), c.CELL, c.DAY, c.RANDOMIZED, *optional]


def _hash(columns: list[str]) -> str:
    return sql.hash_as_text([*columns, *(f"{column} is null" for column in columns)])


def _key_hash(key: str) -> str:
    """The column with a hash of the values of a key and of its ancestors."""
    return f"_hash_{key}"


def _sample(facts: Facts, cut: int, share: float) -> DataFrame:
    """Whole pages of the days from `cut` on, with an ID for each impression."""
    identity = _hash(_identity(facts.rows, facts.config))
    later = facts.rows.where(f"{c.DAY} >= {cut}").selectExpr("*", f"{identity} as {c.ID}")
    return later.where(sql.sampled([f"coalesce({c.PAGE}, {c.ID})"], share))


def _outcomes(later: DataFrame, rivals: Rivals, as_of: int) -> DataFrame:
    """One row for each ID, with what it earned, what each curve expected, and its keys' hashes."""
    config = rivals.facts.config
    sums = [Sum(c.SHOWN, c.SHOWN), *outcome_sums(config)]
    for action in config.actions:
        sums.append(Sum(ripe_shown(action), c.exposed(action, config), ripens_with=action))
        sums.append(Sum(plain_expected(action), plain_expected(action), ripens_with=action))
    sums += [Sum(name, name) for name in map(c.bounded, config.order_amounts)]
    by, ripeness = [c.ID, *_identity(later, config)], ripeness_of([rivals.own.model])
    added = contributions(rivals.value(later), by, sums, str(as_of), ripeness)
    summed = total(added, by, (each.name for each in sums)).where(f"{c.SHOWN} > 0")
    hashes = (f"{_hash(c.keys(config.columns_of_line(k)))} as {_key_hash(k)}" for k in config.keys)
    return materialize(summed.selectExpr("*", *hashes))


def _collected(held: DataFrame, facts: Facts) -> pd.DataFrame:
    """The rows of `HeldOut`."""
    config = facts.config
    item = f"{sql.hash_as_text([c.key(config.item)])} as {ITEM}"
    narrow = held.selectExpr("*", item).drop(*c.keys(config.key_columns))
    rows = narrow.withColumn(c.PAGE, F.expr(f"coalesce({c.PAGE}, {NO_PAGE})")).toPandas()
    return rows.join(facts.cells, c.CELL).sort_values([c.PAGE, c.POSITION, c.ID]).set_index(c.ID)


def _features(held: DataFrame, rivals: Rivals, key: str) -> pd.DataFrame:
    """By the key's hash: the features that a held-out row would have been served."""
    config, names = rivals.facts.config, rivals.feature_names
    values = held.select(_key_hash(key), *c.keys(config.columns_of_line(key))).distinct()
    joined, _ = with_features(materialize(values), config, rivals.serve, keys=[key], names=names)
    table = joined.selectExpr(_key_hash(key), *(f"{key}_{name} as {name}" for name in names))
    return table.toPandas().set_index(_key_hash(key))
