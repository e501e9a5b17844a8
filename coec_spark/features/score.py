"""From a key's EVIDENCE to its FEATURES."""

from collections.abc import Sequence
from itertools import product

import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve import interval
from coec_spark.curve.model import Model, Prior
from coec_spark.features.evidence import (
    ModelNumber,
    evidence_columns,
    single_model,
)
from coec_spark.features.fallback import evidence_of_unseen
from coec_spark.features.posterior import Posterior
from coec_spark.features.sums import WEIGHT, decayed
from coec_spark.frames import parallel_map


def score(
    evidence: DataFrame, config: Config, key: str, from_model: ModelNumber, keep: Sequence[str]
) -> DataFrame:
    """`keep` is SQL for the columns to put before the features."""
    cases = product(config.actions, config.half_lives)
    posteriors = [Posterior(config, key, *case, from_model) for case in cases]
    for steps in zip(*(each.steps for each in posteriors if config.has_scores), strict=True):
        added = (f"{value} as {name}" for step in steps for name, value in step.items())
        evidence = evidence.selectExpr("*", *added)
    features = {c.impressions(h): decayed(WEIGHT, h) for h in config.half_lives}
    for each in posteriors:
        features |= {c.feature(each.action, s, each.half_life): v for s, v in _stats(each).items()}
    return evidence.selectExpr(
        *keep, *(f"{features[name]} as {name}" for name in c.features(config))
    )


def publishable(evidence: DataFrame, config: Config, key: str) -> DataFrame:
    """Keys below `min_impressions` are counted, but not published."""
    return evidence.where(
        f"{c.SHOWN} > 0 and {c.SHOWN} >= {sql.real(config.keys[key].min_impressions)}"
    )


def feature_table(evidence: DataFrame, config: Config, key: str, model: Model) -> DataFrame:
    rows = publishable(evidence, config, key)
    return score(rows, config, key, single_model(model), _labels(config, key))


def fallback_table(
    of_ancestor: DataFrame, config: Config, key: str, ancestor: str, model: Model
) -> DataFrame:
    """For each published value of the ancestor, the features of a key with no row."""
    rows, from_model = publishable(of_ancestor, config, ancestor), single_model(model)
    unseen = evidence_of_unseen(rows, config, key, ancestor, from_model)
    scored = score(unseen, config, key, from_model, _labels(config, ancestor))
    values = (f"{default_value(name, config)} as {name}" for name in c.features(config))
    return scored.selectExpr(*map(sql.name, config.keys[ancestor].columns), *values)


def default_value(feature: str, config: Config) -> str:
    """SQL for a default. With K = 0, nothing over nothing is served as average."""
    ratios = {c.feature(a, "coec", h) for a, h in product(config.actions, config.half_lives)}
    return f"coalesce({feature}, {'1e0' if feature in ratios else '0e0'})"


def defaults(spark: SparkSession, config: Config, model: Model) -> pd.DataFrame:
    """The features of a key with no evidence at all."""
    names = c.features(config)

    def of(key: str) -> pd.DataFrame:
        zeros = ", ".join(f"0e0 as {column}" for column in evidence_columns(config, key))
        scored = score(
            spark.sql(f"select {zeros} from values (1)"), config, key, single_model(model), []
        )
        values = scored.selectExpr(*(default_value(name, config) for name in names)).collect()[0]
        return pd.DataFrame({"key": key, "feature": names, "value": list(values)})

    return pd.concat(parallel_map(of, config.keys), ignore_index=True)


def _labels(config: Config, key: str) -> list[str]:
    return [f"{c.key(label)} as {sql.name(label)}" for label in config.keys[key].columns]


def _stats(of: Posterior) -> dict[str, str]:
    """SQL for each stat, on the evidence with the posterior's steps."""
    action, half_life, fixed = of.action, of.half_life, of.config.smoothing(of.action)
    actual, expected = decayed(c.actual(action), half_life), decayed(c.expected(action), half_life)

    def prior(model: Model) -> Prior:
        return model.prior(of.config, of.key, action, half_life)

    def pseudo_impressions(model: Model) -> float:
        k = prior(model).rate_smoothing if fixed is None else fixed
        return k / (model.mean_rate[action] or 1)

    k = of.from_model(lambda model: prior(model).smoothing if fixed is None else fixed)
    mean_rate = of.from_model(lambda model: model.mean_rate[action])
    pseudo, mean, shape = of.from_model(pseudo_impressions), of.name("mean"), of.name("shape")
    return {
        "actual": actual,
        "expected": expected,
        "coec": sql.ratio(f"{actual} + {k}", f"{expected} + {k}"),
        "score": mean,
        "low": interval.low(mean, shape),
        "high": interval.high(mean, shape),
        "rate": sql.ratio(
            f"{actual} + {pseudo} * {mean_rate}", f"{decayed(WEIGHT, half_life)} + {pseudo}"
        ),
    }
