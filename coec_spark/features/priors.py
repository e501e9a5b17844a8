"""Learns a key's priors from a sample of its EVIDENCE."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.counts import Floats
from coec_spark.curve.model import Model, Prior, prior_name
from coec_spark.curve.orders import fit_size_prior
from coec_spark.curve.prior import fit_gamma, fit_strength
from coec_spark.features.evidence import hints_of, how_often, log_size, single_model, size_hints_of
from coec_spark.features.posterior import effective_scale
from coec_spark.features.sums import WEIGHT, decay_rate, decayed

PRIOR_SAMPLE = 30_000  # keys
_HINTS = ("placement", "siblings' ratio", "siblings' placement")
_BELIEVED = np.array([0, 0, 0.5, 0])  # weights before any data: a child takes after its parent
_FADED = 0.01  # orders


def keys_without_priors(config: Config, model: Model) -> list[str]:
    """The keys for which the model lacks the prior of some action and half-life."""
    needed = {f"{action}_{h}" for action, h in product(config.actions, config.half_lives)}
    return [
        key
        for key in config.keys
        if config.learns_priors and not needed <= set(model.priors.get(prior_name(config, key), {}))
    ]


def faded(model: Model, days: int, config: Config) -> Model:
    """Priors that were learnt so many days ago. Their hints fade as the sums do."""

    def fade(name: str, prior: Prior) -> Prior:
        left = math.exp(-decay_rate(name.rpartition("_")[2], config) * days)

        def less(weights: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(weight * left for weight in weights)

        size = replace(
            prior.size,
            weights=less(prior.size.weights),
            between=prior.size.between * left,
            unknown=prior.size.unknown * left,
        )
        return replace(prior, weights=less(prior.weights), size=size)

    priors = {key: {n: fade(n, p) for n, p in each.items()} for key, each in model.priors.items()}
    return replace(model, priors=priors)


def prior_sample(sums: DataFrame, rows: int, config: Config, key: str) -> DataFrame:
    """About PRIOR_SAMPLE of the `rows` of a key's sums, chosen by the keys' values alone."""
    return sums.where(sql.sampled(c.keys(config.keys[key].columns), PRIOR_SAMPLE / max(rows, 1)))


def learn_priors(evidence: DataFrame, config: Config, key: str, model: Model) -> dict[str, Prior]:
    """`evidence` is that of a `prior_sample`."""
    cases = list(product(config.actions, config.half_lives))
    inputs = {case: _inputs(config, key, *case, model) for case in cases}
    distinct = list(dict.fromkeys(value for each in inputs.values() for value in each.values()))
    sample = evidence.where(f"{c.SHOWN} > 0")
    table = sample.selectExpr(*(f"{e} as _{n}" for n, e in enumerate(distinct))).toPandas()
    table.columns = pd.Index(distinct)
    return {
        f"{action}_{half_life}": _fit(
            {name: table[value].to_numpy(np.float64) for name, value in each.items()}, model, action
        )
        for (action, half_life), each in inputs.items()
    }


def _inputs(config: Config, key: str, action: str, half_life: str, model: Model) -> dict[str, str]:
    """SQL on the evidence for what one prior is fitted to."""
    column, worth = how_often(config, action, single_model(model))
    hints = hints_of(config, key, action, half_life)
    inputs = {
        "actual": decayed(c.actual(action), half_life),
        "often": f"{decayed(column, half_life)} * {worth}",
        "expected": decayed(c.expected(action), half_life),
        "shown": decayed(WEIGHT, half_life),
        "scale": effective_scale(half_life),
        **dict(zip(_HINTS, hints, strict=True)),
    }
    if action not in config.order_amounts:
        return inputs
    bounded, orders = decayed(c.bounded(action), half_life), decayed(column, half_life)
    known, siblings = size_hints_of(config, key, action, half_life)
    size = log_size(bounded, orders, worth)
    return inputs | {"actual": bounded, "size": size, "known": known, "siblings' size": siblings}


def _fit(keys: dict[str, Floats], model: Model, action: str) -> Prior:
    scale, noise = keys["scale"], model.dispersion[action]
    typical = float(scale.mean()) if len(scale) else 1.0

    def smoothing(expected: Floats) -> float:
        strength = fit_strength(keys["actual"] * scale / noise, expected * scale / noise)
        return strength * noise / typical

    precision = scale / model.occurrence(action)
    counts, expected = keys["often"] * precision, keys["expected"] * precision
    design = np.column_stack([np.ones(len(scale)), *(keys[hint] for hint in _HINTS)])
    shape, weights = fit_gamma(counts, expected * np.exp(design @ _BELIEVED), design)
    prior = Prior(
        smoothing=smoothing(keys["expected"]),
        rate_smoothing=smoothing(keys["shown"] * model.mean_rate[action]),
        shape=shape,
        weights=tuple((weights + _BELIEVED).tolist()),
        scale=typical,
    )
    if "size" not in keys:
        return prior
    sizes = (keys["size"], counts, keys["known"], keys["siblings' size"])
    return replace(prior, size=fit_size_prior(*(each[counts > _FADED] for each in sizes)))
