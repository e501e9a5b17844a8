"""From a key's evidence to its published features, and the priors that this takes."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve import interval
from coec_spark.curve.model import Model, Prior
from coec_spark.curve.prior import fit_gamma, fit_strength
from coec_spark.features.hints import Pick, evidence_columns, from_model, hints_of
from coec_spark.features.sums import WEIGHT, WEIGHT_SQUARED, decayed
from coec_spark.spark import together

PRIOR_SAMPLE = 30_000  # keys
# Decayed counts overstate the noise, so they are scaled up to the effective count; but only so
# far, or a key not shown for months would never return to its prior.
_MAX_SCALE = 4


def score(
    evidence: DataFrame, config: Config, key: str, pick: Pick, keep: Sequence[str]
) -> DataFrame:
    """`keep` is SQL for the columns to put before the features."""
    steps: dict[str, str] = {}
    features = {c.impressions(h): decayed(WEIGHT, h) for h in config.half_lives}
    for action, half_life in product(config.actions, config.half_lives):
        stats = _stats(config, key, action, half_life, pick, steps)
        features |= {c.feature(action, s, half_life): stats[s] for s in config.features.stats}
    stepped = evidence.selectExpr("*", *(f"{step} as {name}" for name, step in steps.items()))
    return stepped.selectExpr(
        *keep, *(f"{features[name]} as {name}" for name in c.features(config))
    )


def published(evidence: DataFrame, config: Config, key: str) -> DataFrame:
    """Rarer keys are counted, but not published."""
    return evidence.where(
        f"{c.SHOWN} > 0 and {c.SHOWN} >= {sql.real(config.keys[key].min_impressions)}"
    )


def feature_table(evidence: DataFrame, config: Config, key: str, model: Model) -> DataFrame:
    labels = [f"{c.key(label)} as {sql.name(label)}" for label in config.keys[key].columns]
    return score(published(evidence, config, key), config, key, from_model(model), labels)


def served(feature: str, config: Config) -> str:
    """SQL for a default. With K = 0, nothing over nothing is served as average."""
    ratios = {c.feature(a, "coec", h) for a, h in product(config.actions, config.half_lives)}
    return f"coalesce({feature}, {'1e0' if feature in ratios else '0e0'})"


def defaults(spark: SparkSession, config: Config, model: Model) -> pd.DataFrame:
    """The features of a key with no evidence at all."""
    names = c.features(config)

    def of(key: str) -> pd.DataFrame:
        zeros = ", ".join(f"0e0 as {column}" for column in evidence_columns(config, key))
        scored = score(
            spark.sql(f"select {zeros} from values (1)"), config, key, from_model(model), []
        )
        values = scored.selectExpr(*(served(name, config) for name in names)).collect()[0]
        return pd.DataFrame({"key": key, "feature": names, "value": list(values)})

    return pd.concat(together(of, config.keys), ignore_index=True)


def prior_sample(sums: DataFrame, rows: int, config: Config, key: str) -> DataFrame:
    """About PRIOR_SAMPLE of the `rows` of a key's sums, chosen by the keys' values alone."""
    return sums.where(sql.sampled(c.keys(config.keys[key].columns), PRIOR_SAMPLE / max(rows, 1)))


def learn_priors(evidence: DataFrame, config: Config, key: str, model: Model) -> dict[str, Prior]:
    """`evidence` is that of a `prior_sample`."""
    pairs = list(product(config.actions, config.half_lives))
    wanted = {
        (action, h): [
            decayed(c.actual(action), h),
            decayed(c.expected(action), h),
            decayed(WEIGHT, h),
            _scale(h),
            *hints_of(config, key, action, h),
        ]
        for action, h in pairs
    }
    distinct = list(dict.fromkeys(column for columns in wanted.values() for column in columns))
    sample = evidence.where(f"{c.SHOWN} > 0")
    table = sample.selectExpr(*(f"{e} as _{n}" for n, e in enumerate(distinct))).toPandas()
    table.columns = pd.Index(distinct)
    priors = {}
    for (action, half_life), columns in wanted.items():
        actual, expected, shown, scale, *hints = table[columns].to_numpy(np.float64).T
        noise = model.dispersion[action]
        counts, typical = actual * scale / noise, float(scale.mean()) if len(scale) else 1.0
        design = np.column_stack([np.ones(len(scale)), *hints])
        shape, weights = fit_gamma(counts, expected * scale / noise, design)
        priors[f"{action}_{half_life}"] = Prior(
            smoothing=fit_strength(counts, expected * scale / noise) * noise / typical,
            rate_smoothing=fit_strength(counts, shown * model.mean_rate[action] * scale / noise)
            * noise
            / typical,
            shape=shape,
            weights=tuple(weights.tolist()),
            scale=typical,
        )
    return priors


def _scale(half_life: str) -> str:
    weight, squared = decayed(WEIGHT, half_life), decayed(WEIGHT_SQUARED, half_life)
    return f"if({squared} > 0, least({weight} / {squared}, {_MAX_SCALE}e0), 1e0)"


def _stats(
    config: Config, key: str, action: str, half_life: str, pick: Pick, steps: dict[str, str]
) -> dict[str, str]:
    """SQL for each stat. What several of them share is added to `steps`."""
    actual, expected = decayed(c.actual(action), half_life), decayed(c.expected(action), half_life)
    fixed = config.smoothing(action)

    def prior(model: Model) -> Prior:
        return model.prior(config, key, action, half_life)

    def weight(index: int) -> str:
        return pick(lambda model: prior(model).weights[index])

    def pseudo_impressions(model: Model) -> float:
        k = prior(model).rate_smoothing if fixed is None else fixed
        return k / (model.mean_rate[action] or 1)

    k = pick(lambda model: prior(model).smoothing if fixed is None else fixed)
    mean_rate, pseudo = pick(lambda model: model.mean_rate[action]), pick(pseudo_impressions)
    shape, mean = f"_shape_{action}_{half_life}", f"_mean_{action}_{half_life}"
    if config.scores:
        hints = ["1e0", *hints_of(config, key, action, half_life)]
        terms = (f"{weight(index)} * {hint}" for index, hint in enumerate(hints))
        strength = pick(lambda model: prior(model).shape)
        trust = f"{_scale(half_life)} / {pick(lambda model: model.dispersion[action])}"
        steps[shape] = f"({strength} + {actual} * {trust})"
        steps[mean] = (
            f"{steps[shape]} / ({strength} / exp({' + '.join(terms)}) + {expected} * {trust})"
        )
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
