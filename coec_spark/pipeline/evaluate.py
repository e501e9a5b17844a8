"""Fits on earlier days and scores later ones, beside the simpler things one could use instead."""

from dataclasses import replace
from itertools import product

import pandas as pd
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.errors import DataError
from coec_spark.features import sums
from coec_spark.features.score import defaults, feature_table
from coec_spark.features.value import ripe, value
from coec_spark.logs.clean import Logs
from coec_spark.pipeline.fit import count, fit_curve, weigh
from coec_spark.pipeline.prepare import Prepared, between, prepare
from coec_spark.pipeline.stages import Stages
from coec_spark.spark import total

HELD_OUT = 5  # one part in so many
METHODS = {"position": None, "ctr": "rate", "coec": "coec", "score": "score"}  # and their stats
_SPLIT = "_split_day"


def evaluate(logs: Logs, config: Config) -> pd.DataFrame:
    """One row for each key, action, half-life and method, with its loss and calibration."""
    stage = Stages()
    with stage("Checking the log"):
        log = prepare(logs if config.timed else _split(logs), config, None, timeless_day=_SPLIT)
        days = sorted(log.audit.days(None, log.as_of))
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
        rows = _losses(replace(log, config=textbook), cut, ["position", "ctr", "coec"])
    with stage("Scoring the model"):
        ours = config.replace(features={"stats": ["score"]})
        rows += _losses(replace(log, config=ours), cut, ["score"])
    table = pd.DataFrame(
        rows, columns=["key", "action", "half_life", "method", "loss", "calibration"]
    )
    return table.sort_values(["key", "action"], kind="stable", ignore_index=True)


def _split(logs: Logs) -> Logs:
    """Deals the rows as read, whole pages if they are pages, onto a first and a second day."""
    row = "to_json(struct(*))"
    copies = logs.impressions.selectExpr("*", f"{row} as {_SPLIT}")
    copy = f"row_number() over (partition by {_SPLIT} order by {_SPLIT})"
    day = f"if(pmod(xxhash64({_SPLIT}, cast({copy} as bigint)), {HELD_OUT}) = 0, 2, 1)"
    return replace(logs, impressions=copies.withColumn(_SPLIT, F.expr(day)))


def _losses(log: Prepared, cut: int, methods: list[str]) -> list[tuple[object, ...]]:
    config = log.config
    model = fit_curve(log, None, cut)
    fine = count(log, [model], None, cut)
    weighed, model = weigh(sums.by_key(fine, config), config, model)
    fallback = defaults(fine.sparkSession, config, model).set_index(["key", "feature"])["value"]
    later = value(between(log.facts, cut, log.as_of), log.audit.cells, [model], config)
    later = sums.ripened(later, model, config, log.as_of)
    measures = [c.SHOWN, *(name(a) for a in config.actions for name in (c.actual, c.expected))]
    cases = list(product(config.actions, config.half_lives, methods))
    rows: list[tuple[object, ...]] = []
    for key, section in config.keys.items():
        own = c.keys(section.columns)
        held_out = total(
            sums.for_key(later, config, key, [c.CELL, c.DAY, *measures]),
            [*own, c.CELL, c.DAY],
            measures,
        )
        table = feature_table(weighed[key], config, key, model).toDF(*own, *c.features(config))
        totals = []
        for action, half_life, method in cases:
            predicted = c.expected(action)
            if stat := METHODS[method]:
                feature = c.feature(action, stat, half_life)
                if stat == "rate":
                    predicted = (
                        f"{c.SHOWN} * {ripe(model.ripe[action], f'{log.as_of - 1} - {c.DAY}')}"
                    )
                predicted += f" * coalesce({feature}, {sql.real(fallback[key, feature])})"
            loss = _loss(
                config.actions[action].kind, c.actual(action), predicted, model.mean_rate[action]
            )
            totals.append(sql.ratio(f"sum({loss})", f"sum({c.SHOWN})"))
            totals.append(sql.ratio(f"sum({c.actual(action)})", f"sum({predicted})"))
        joined = held_out.where(f"{c.SHOWN} > 0").join(table, own, "left")
        found = joined.selectExpr(*(f"{t} as _{n}" for n, t in enumerate(totals))).collect()[0]
        rows += [(key, *case, *found[2 * n : 2 * n + 2]) for n, case in enumerate(cases)]
    return rows


def _loss(kind: str, actual: str, predicted: str, mean_rate: float) -> str:
    """Log loss for a binary action; Poisson deviance for a count or an amount."""
    rate = f"greatest({predicted} / {c.SHOWN}, {sql.real(1e-4 * mean_rate or 1e-9)})"
    if kind == "binary":
        chance = f"least({rate}, 0.999e0)"
        return f"-({actual} * ln({chance}) + ({c.SHOWN} - {actual}) * ln(1 - {chance}))"
    mean = f"({rate} * {c.SHOWN})"
    return f"2 * (if({actual} > 0, {actual} * ln({actual} / {mean}), 0e0) - {actual} + {mean})"
