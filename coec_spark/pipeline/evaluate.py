"""Fits on earlier days, and collects a sample of later ones with the features that they had."""

from dataclasses import dataclass, replace
from itertools import product

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.estimate import ripe_shown
from coec_spark.curve.model import Model
from coec_spark.engine.materialize import materialize
from coec_spark.errors import DataError
from coec_spark.evaluation.answer import measure
from coec_spark.evaluation.held_out import ITEM, NO_PAGE, PLACEMENT, HeldOut, plain_expected
from coec_spark.facts.clean import Logs
from coec_spark.facts.facts import Facts
from coec_spark.facts.pages import HELD_OUT, numbered, take_pages
from coec_spark.features.evidence import placement, single_model
from coec_spark.features.score import default_value, score
from coec_spark.features.serving import SEEN, with_evidence, with_features
from coec_spark.features.sums import Sum, contributions, outcome_sums, ripeness_of
from coec_spark.features.value import value
from coec_spark.frames import total
from coec_spark.pipeline.combine import combine
from coec_spark.pipeline.fit import fit_curve
from coec_spark.pipeline.snapshot import KeySums
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.summary import Summary
from coec_spark.pipeline.whole_log import check_whole_log

MAX_ROWS, MAX_VALUES = 1_000_000, 40_000_000  # in the sample; and in one key's features for it
_STATS = ["score", "low", "high"]


def evaluate(logs: Logs, config: Config) -> Summary:
    stage, ours = Stages(), config.replace(features={"stats": _STATS})
    textbook = config.replace(
        curve={"method": "empirical", "path": None}, features={"stats": ["coec", "rate"]}
    )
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
        baseline, own = (_Fitted.of(replace(facts, config=each), cut) for each in (textbook, ours))
    with stage("Scoring the later days"):
        width = 6 * len(config.actions) * len(config.half_lives)
        rows_held_out = facts.ledger.usable(cut, log.as_of)[c.ROWS].sum()
        later = _sample(facts, cut, min(MAX_ROWS, MAX_VALUES / width) / rows_held_out)
        held = own.valued(later, log.as_of)
        rows = _collected(held, baseline.valued(later, log.as_of), facts)

        def features_of(key: str) -> pd.DataFrame:
            both = (each.features(held, key).loc[rows.index] for each in (baseline, own))
            return pd.concat(both, axis="columns")

        found = measure(HeldOut(rows, ours, own.model), features_of)
    return found | {"warnings": log.warnings}


@dataclass(frozen=True)
class _Fitted:
    facts: Facts
    sums: KeySums
    model: Model

    @classmethod
    def of(cls, facts: Facts, cut: int) -> "_Fitted":
        curve = fit_curve(facts, None, cut)
        sums = KeySums.of(combine(facts, [curve], cut).sums, facts.config, curve)
        return cls(facts, sums, sums.with_priors(curve))

    def valued(self, later: DataFrame, as_of: int) -> DataFrame:
        """One row for each ID, with what it earned and what this model expected of it."""
        config = self.facts.config
        sums = [Sum(c.SHOWN, c.SHOWN), *outcome_sums(config)]
        sums += [Sum(ripe_shown(a), c.exposed(a, config), ripens_with=a) for a in config.actions]
        sums += [Sum(name, name) for name in map(c.bounded, config.ordered)]
        by = [c.ID, *_identity(later, config)]
        valued = value(later, self.facts.cells, [self.model], config)
        added = contributions(valued, by, sums, str(as_of), ripeness_of([self.model]))
        return materialize(total(added, by, (each.name for each in sums)).where(f"{c.SHOWN} > 0"))

    def features(self, held: DataFrame, key: str) -> pd.DataFrame:
        """By ID: the features that each row would have been served."""
        config, from_model = self.facts.config, single_model(self.model)
        names = {
            c.feature(action, stat, half_life): default_value(
                c.feature(action, stat, half_life), config
            )
            for action, stat, half_life in product(
                config.actions, config.features.stats, config.half_lives
            )
        }
        placements = {
            c.feature(action, PLACEMENT, half_life): placement(half_life)
            for action, half_life in product(config.actions, config.half_lives)
            if config.scores
        }

        def features_of(key: str, asked: DataFrame) -> DataFrame:
            line = (key, *config.ancestors(key))
            by_key = {each: self.sums.evidence(each, self.model) for each in line}
            found, kept = (
                with_evidence(asked, by_key, config, key, from_model),
                [*asked.columns, SEEN],
            )
            placed = (f"{value} as {name}" for name, value in placements.items())
            scored = score(found, config, key, from_model, [*kept, *placed])
            filled = (f"{value} as {name}" for name, value in names.items())
            return materialize(scored.selectExpr(*kept, *placements, *filled))

        wanted = [*names, *placements]
        joined, _ = with_features(held, config, features_of, keys=[key], names=wanted)
        table = joined.selectExpr(c.ID, *(f"{key}_{name} as {name}" for name in wanted))
        return table.toPandas().set_index(c.ID)


def _identity(facts: DataFrame, config: Config) -> list[str]:
    """The columns that an impression shares with its events."""
    optional = [name for name in (c.RANKER_SCORE, c.DIVERSITY) if name in facts.columns]
    return [c.PAGE, *c.keys(config.key_columns), c.CELL, c.DAY, c.RANDOMIZED, *optional]


def _sample(facts: Facts, cut: int, share: float) -> DataFrame:
    """Whole pages of the days from `cut` on, with an ID for each impression."""
    columns = _identity(facts.rows, facts.config)
    identity = sql.hash_as_text([*columns, *(f"{column} is null" for column in columns)])
    later = facts.rows.where(f"{c.DAY} >= {cut}").selectExpr("*", f"{identity} as {c.ID}")
    return materialize(later.where(sql.sampled([f"coalesce({c.PAGE}, {c.ID})"], share)))


def _collected(own: DataFrame, baseline: DataFrame, facts: Facts) -> pd.DataFrame:
    """By ID: the rows of `HeldOut`."""
    config = facts.config
    keys = c.keys(config.key_columns)
    item = f"{sql.hash_as_text([c.key(config.item)])} as {ITEM}"
    plain = (f"{c.expected(action)} as {plain_expected(action)}" for action in config.actions)
    both = own.selectExpr("*", item).drop(*keys).join(baseline.selectExpr(c.ID, *plain), c.ID)
    rows = (
        both.withColumn(c.PAGE, F.expr(f"coalesce({c.PAGE}, {NO_PAGE})"))
        .toPandas()
        .join(facts.cells, c.CELL)
    )
    return rows.sort_values([c.PAGE, c.POSITION, c.ID]).set_index(c.ID)
