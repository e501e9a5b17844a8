"""How well each method predicts the held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from coec_spark.curve.counts import Floats
from coec_spark.curve.interval import Z

_STEPS = 8
_PRIOR = 1.0  # the precision of each slope before any data


def row_losses(kind: str, actual: Floats, shown: Floats, predicted: Floats, floor: float) -> Floats:
    """Log loss for a binary action; Poisson deviance for a count or an amount."""
    rate = np.maximum(predicted / shown, floor)
    if kind == "binary":
        chance = np.minimum(rate, 0.999)
        return np.asarray(-(actual * np.log(chance) + (shown - actual) * np.log1p(-chance)))
    mean = rate * shown
    return np.asarray(2 * (xlogy(actual, actual / mean) - actual + mean))


def adjusted(
    predicted: Floats, actual: Floats, covariates: Sequence[Floats], noise: float
) -> tuple[Floats, float]:
    """The predictions with a fitted slope in each covariate, and the nats that chance gains so.

    Logged rows were put where they are for a reason. A curve that mistakes that reason for the
    position's effect predicts them better than the true curve, unless both are given the reason.
    """
    if not (covariates and actual.any() and predicted.any()):
        return predicted, 0
    design = np.column_stack(covariates)
    slopes, fitted = np.zeros(len(covariates)), predicted
    for _ in range(_STEPS):  # Poisson regression, with a weak prior on the slopes
        mean = fitted * actual.sum() / fitted.sum()
        centred = design - mean @ design / mean.sum()
        curvature = (centred.T * mean) @ centred / noise + _PRIOR * np.eye(len(slopes))
        move = np.linalg.solve(curvature, centred.T @ (actual - mean) / noise - _PRIOR * slopes)
        slopes += move / max(np.abs(move).max(), 1)
        fitted = predicted * np.exp(design @ slopes)
    freedom = len(slopes) - _PRIOR * np.trace(np.linalg.inv(curvature))
    return fitted * predicted.sum() / fitted.sum(), float(freedom / 2)


def interval(differences: Floats, total: float) -> tuple[float, float, float]:
    """The sum of independent differences over a total, and its low and high end."""
    mean = float(differences.sum() / total)
    margin = float(Z * differences.std() * np.sqrt(len(differences)) / total)
    return mean, mean - margin, mean + margin
