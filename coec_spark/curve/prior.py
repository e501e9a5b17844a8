"""Empirical Bayes: the gamma prior under which the keys' counts are most likely."""

import numpy as np
from scipy.special import digamma

from coec_spark.curve.counts import Floats

TYPICAL_STRENGTH = 5.0
MIN_STRENGTH = 0.05
MAX_STEPS = 50
TOLERANCE = 1e-5


def fit_strength(actual: Floats, expected: Floats, typical: float = TYPICAL_STRENGTH) -> float:
    """The K of (actual + K) / (expected + K): a prior whose mean is 1."""
    return fit_gamma(actual, expected, np.empty((len(actual), 0)), typical)[0]


def fit_gamma(
    actual: Floats, expected: Floats, hints: Floats, typical: float = TYPICAL_STRENGTH
) -> tuple[float, Floats]:
    """The shape, and the weights that give the prior's log mean from `hints`.

    Weak priors of their own keep both finite on the smallest logs.
    """
    seen = expected > 0
    actual, expected, hints = actual[seen], expected[seen], hints[seen]
    acted = actual[actual > 0]
    weights, log_shape = np.zeros(hints.shape[1]), np.log(typical)

    def slope(log_shape: float, mean: Floats) -> float:
        shape = np.exp(log_shape)
        gain = (digamma(acted + shape) - digamma(shape)).sum()
        loss = (np.log1p(mean / shape) + (actual - mean) / (mean + shape)).sum()
        return float(shape * (gain - loss) - (log_shape - np.log(typical)) / 2)

    for _ in range(MAX_STEPS):
        mean, shape = expected * np.exp(hints @ weights), np.exp(log_shape)
        trust = shape / (shape + mean)
        curvature = (hints.T * (mean * trust)) @ hints + 4 * np.eye(len(weights))
        move = np.linalg.solve(curvature, hints.T @ ((actual - mean) * trust) - 4 * weights)
        weights += move / max(np.abs(move).max(initial=0), 1)
        rise = slope(log_shape, mean)
        bend = (rise - slope(log_shape + 0.01, mean)) / 0.01
        climb = np.clip(rise / max(bend, 0.25), -1, 1)
        log_shape += climb
        if max(abs(climb), np.abs(move).max(initial=0)) < TOLERANCE:
            break
    return max(float(np.exp(log_shape)), MIN_STRENGTH), weights
