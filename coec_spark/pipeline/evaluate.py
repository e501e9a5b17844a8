"""Fits on earlier days and scores later ones, beside the simpler things one could use instead."""

from dataclasses import replace
from itertools import product

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.estimate import ripe_shown
from coec_spark.errors import DataError
from coec_spark.facts.clean import Logs
from coec_spark.facts.facts import Facts
from coec_spark.features.evidence import single_model
from coec_spark.features.keys import rows_of_key
from coec_spark.features.score import default_value, score
from coec_spark.features.serving import with_evidence
from coec_spark.features.sums import (
    WEIGHT,
    WEIGHT_SQUARED,
    Sum,
    contributions,
    decayed,
    outcome_sums,
    ripeness_of,
)
from coec_spark.features.value import value
from coec_spark.frames import total
from coec_spark.pipeline.combine import combine
from coec_spark.pipeline.fit import fit_curve
from coec_spark.pipeline.snapshot import KeySums
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.whole_log import check_whole_log

HELD_OUT = 5  # one part in five
METHODS = {"position": None, "ctr": "rate", "coec": "coec", "score": "score"}  # and their stats
_SPLIT = "_split_day"
_LATER_SHOWN = "_later_shown"  # the held-out impressions


def evaluate(logs: Logs, config: Config) -> tuple[pd.DataFrame, list[str]]:
    """The loss and calibration of each key, action, half-life and method; and warnings."""
    stage, ours = Stages(), config.replace(features={"stats": ["score"]})
    with stage("Checking the log"):
        dated = logs if config.timed else _split(logs)
        log, facts = check_whole_log(dated, ours, None, untimed_day=_SPLIT)
        days = sorted(log.totals)
        if len(days) < 2:
            raise DataError(
                "evaluate needs two days of impressions; without impressions.timestamp it splits "
                "the rows at random instead"
            )
        cut = days[-max(len(days) // HELD_OUT, 1)]
    textbook = config.replace(
        curve={"method": "empirical", "path": None}, features={"stats": ["coec", "rate"]}
    )
    with stage("Scoring the baselines"):
        rows = _losses(replace(facts, config=textbook), cut, log.as_of, ["position", "ctr", "coec"])
    with stage("Scoring the model"):
        rows += _losses(facts, cut, log.as_of, ["score"])
    table = pd.DataFrame(
        rows, columns=["key", "action", "half_life", "method", "loss", "calibration"]
    )
    return table.sort_values(["key", "action"], kind="stable", ignore_index=True), log.warnings


def _split(logs: Logs) -> Logs:
    """Assigns each row as read, and so each whole page of a `list`, to day 1 or day 2."""
    row = "to_json(struct(*))"
    copies = logs.impressions.selectExpr("*", f"{row} as {_SPLIT}")
    copy = f"row_number() over (partition by {_SPLIT} order by {_SPLIT})"
    day = f"if(pmod(xxhash64({_SPLIT}, cast({copy} as bigint)), {HELD_OUT}) = 0, 2, 1)"
    return replace(logs, impressions=copies.withColumn(_SPLIT, F.expr(day)))


def _losses(facts: Facts, cut: int, as_of: int, methods: list[str]) -> list[tuple[object, ...]]:
    """Of the features on `cut`, on the days from then until `as_of`."""
    config, curve = facts.config, fit_curve(facts, None, cut)
    key_sums = KeySums.of(combine(facts, [curve], cut).sums, config, curve)
    model = key_sums.with_priors(curve)
    sums = [Sum(_LATER_SHOWN, c.SHOWN), Sum(c.PLACED, c.PLACED), *outcome_sums(config)]
    sums += [Sum(ripe_shown(a), c.exposed(a, config), ripens_with=a) for a in config.actions]
    valued = value(facts.rows.where(f"{c.DAY} >= {cut}"), facts.cells, [model], config)
    keep, measures = [*c.keys(config.key_columns), c.CELL, c.DAY], [each.name for each in sums]
    later = contributions(valued, keep, sums, str(as_of), ripeness_of([model]))
    cases = list(product(config.actions, config.half_lives, methods))
    rows: list[tuple[object, ...]] = []
    for key in config.keys:
        grain = c.keys(config.grain(key))
        further = [name for name in c.keys(config.columns_of_line(key)) if name not in grain]
        by = [*further, c.CELL, c.DAY]
        held_out = total(rows_of_key(later, config, key, by + measures), grain + by, measures)
        by_key = {each: key_sums.evidence(each, model) for each in (key, *config.ancestors(key))}
        found = with_evidence(
            held_out.where(f"{_LATER_SHOWN} > 0"), by_key, config, key, single_model(model)
        )
        scored = score(_as_placed(found, config), config, key, single_model(model), measures)
        totals = []
        for action, half_life, method in cases:
            predicted = c.expected(action)
            if stat := METHODS[method]:
                if stat == "rate":
                    predicted = ripe_shown(action)
                predicted += f" * {default_value(c.feature(action, stat, half_life), config)}"
            loss = _loss(
                config.actions[action].kind, c.actual(action), predicted, model.mean_rate[action]
            )
            totals.append(sql.ratio(f"sum({loss})", f"sum({_LATER_SHOWN})"))
            totals.append(sql.ratio(f"sum({c.actual(action)})", f"sum({predicted})"))
        losses = scored.selectExpr(*(f"{t} as _{n}" for n, t in enumerate(totals))).collect()[0]
        rows += [(key, *case, *losses[2 * n : 2 * n + 2]) for n, case in enumerate(cases)]
    return rows


def _as_placed(evidence: DataFrame, config: Config) -> DataFrame:
    """With the held-out row's own position among the key's placements.

    The plain curve of the baselines knows that the ranker puts better items higher. The debiased
    curve leaves that to the score, which must therefore see where this row was put.
    """
    if not config.scores:
        return evidence
    added = {c.PLACED: f"{c.PLACED} / {_LATER_SHOWN}", WEIGHT: "1", WEIGHT_SQUARED: "1"}
    return evidence.withColumns(
        {
            decayed(name, half_life): F.expr(f"{decayed(name, half_life)} + {more}")
            for (name, more), half_life in product(added.items(), config.half_lives)
        }
    )


def _loss(kind: str, actual: str, predicted: str, mean_rate: float) -> str:
    """Log loss for a binary action; Poisson deviance for a count or an amount."""
    rate = f"greatest({predicted} / {_LATER_SHOWN}, {sql.real(1e-4 * mean_rate or 1e-9)})"
    if kind == "binary":
        chance = f"least({rate}, 0.999e0)"
        return f"-({actual} * ln({chance}) + ({_LATER_SHOWN} - {actual}) * ln(1 - {chance}))"
    mean = f"({rate} * {_LATER_SHOWN})"
    return f"2 * (if({actual} > 0, {actual} * ln({actual} / {mean}), 0e0) - {actual} + {mean})"
