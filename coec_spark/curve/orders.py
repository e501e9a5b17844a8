"""An amount is how often times how much. This is the how much: the sizes of orders."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coec_spark.curve.counts import Floats, share, sum_by

_RANK = 5  # of the order by which outliers are measured: fewer cannot move it far
_OCTAVES = 3  # above the start of that order's, so 4 to 8 times its size
_STEPS = 40
_WEIGHTS = np.array([0.0, 0.0, 0.5])  # believed before any data, each give or take 0.5
_VARIANCE = 0.1  # likewise for each part, with the weight of two keys


@dataclass(frozen=True)
class Orders:
    mean: float
    limit: float  # an order of this size or more is an outlier
    stand_in: float  # which counts as this

    @classmethod
    def of(cls, amount: Floats, orders: Floats) -> Self:
        """Each row holds orders of one octave of size, or none."""
        amount, orders = amount[orders > 0], orders[orders > 0]
        if not len(orders):
            return cls(mean=1.0, limit=1e300, stand_in=1.0)
        octaves, octave = np.unique(-np.floor(np.log2(amount / orders) + 1e-9), return_inverse=True)
        counts = sum_by(octave, orders)
        ranked = np.argmax(counts.cumsum() > min(_RANK - 1, counts.sum() / 2) + 1e-9)
        limit = float(2 ** (_OCTAVES - octaves[ranked]))
        stand_in = float(sum_by(octave, amount)[ranked] / counts[ranked])
        bounded = cls(1.0, limit, stand_in).bounded(amount, orders)
        return cls(float(bounded.sum() / orders.sum()), limit, stand_in)

    def bounded(self, amount: Floats, orders: Floats) -> Floats:
        return np.where(share(amount, orders) < self.limit, amount, orders * self.stand_in)


@dataclass(frozen=True)
class SizePrior:
    """A normal prior for the log of a key's mean order over the log's. By default it is 0."""

    weights: tuple[float, ...] = (0.0, 0.0, 0.0)  # of 1, `known` and the siblings' log size
    between: float = 0.0  # the variance between siblings
    unknown: float = 0.0  # what it gains where the siblings have no orders
    within: float = 1.0  # the variance of one key's orders


def fit_size_prior(log_size: Floats, orders: Floats, known: Floats, siblings: Floats) -> SizePrior:
    """From keys with orders. `known` runs from 0 to 1 as their siblings have orders too."""
    design = np.column_stack([np.ones(len(orders)), known, siblings])
    parts = np.column_stack([np.ones(len(orders)), 1 - known, 1 / orders])
    variances = np.full(3, _VARIANCE)
    for _ in range(_STEPS):  # each step raises the likelihood, and keeps the variances positive
        precision = 1 / (parts @ variances)
        weighted = design.T * precision
        own = log_size + variances[2] / (2 * np.maximum(orders, 1))  # the log of a mean runs low
        weights = np.linalg.solve(weighted @ design + 4 * np.eye(3), weighted @ own + 4 * _WEIGHTS)
        surprise = np.square((own - design @ weights) * precision)
        pull = surprise @ parts + 2 * _VARIANCE / variances**2
        variances = variances * np.sqrt(pull / (precision @ parts + 2 / variances))
    return SizePrior(tuple(weights.tolist()), *variances.tolist())
