"""The held-out sample, and every measure that is taken on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.counts import Floats, Ints, sum_by
from coec_spark.curve.estimate import ripe_shown
from coec_spark.curve.model import Model
from coec_spark.curve.sample import NO_SCORE, score_bands
from coec_spark.evaluation.lift import Pages
from coec_spark.evaluation.losses import adjusted, row_losses
from coec_spark.evaluation.reorder import by_value, cautiously

ITEM = "_item"  # a hash
NO_PAGE = 0
PLACEMENT = "placement"
ORDERS = ("ctr", "coec", "score", "cautious")


def plain_expected(action: str) -> str:
    """The column of what the baselines' empirical curve expects."""
    return f"_plain_expected_{action}"


@dataclass(frozen=True)
class Served:
    """A key's features for each held-out row, through one action and half-life."""

    features: pd.DataFrame
    action: str
    half_life: str

    def __getitem__(self, stat: str) -> Floats:
        return self.features[c.feature(self.action, stat, self.half_life)].to_numpy(np.float64)

    def order(self, method: str, page: Ints, rows: Ints) -> Ints:
        """Of some of the rows, whose pages are given."""
        if method == "cautious":
            return cautiously(page, *(self[stat][rows] for stat in ("score", "low", "high")))
        return by_value(page, self["rate" if method == "ctr" else method][rows])


@dataclass(frozen=True)
class HeldOut:
    """`rows` has one for each impression, with its cell's columns. It is the same for every key."""

    rows: pd.DataFrame  # sorted by PAGE and POSITION
    config: Config
    model: Model  # fitted on the earlier days

    @cached_property
    def cluster(self) -> Ints:
        """The rows of one page are not independent."""
        page = self.rows[c.PAGE].to_numpy()
        return np.append(0, np.cumsum((page[1:] != page[:-1]) | (page[1:] == NO_PAGE)))

    @cached_property
    def ranked(self) -> Ints:
        """The rows of the pages that the ranker ordered; or of all, if it ordered none."""
        has_page = (self.rows[c.PAGE] != NO_PAGE).to_numpy()
        is_ranked = sum_by(self.cluster, self._column(c.RANDOMIZED))[self.cluster] == 0
        return np.flatnonzero(has_page & is_ranked if (has_page & is_ranked).any() else has_page)

    def pages(self, action: str) -> Pages:
        """Of the `ranked` rows."""
        position, rate = self.rows[c.POSITION].to_numpy(), self.model.rates(self.rows, action)
        every = Pages(self.cluster, position, self._prominence, rate, self._actual(action))
        return every.only(self.ranked)

    def losses(self, served: Served) -> Iterator[tuple[str, Floats, float | None]]:
        """For each method: the loss of each cluster, and actual over predicted."""
        action, shown = served.action, self._column(c.SHOWN)
        actual, plain = self._actual(action), self._column(plain_expected(action))
        predictions = {
            "position": plain,
            "ctr": self._column(ripe_shown(action)) * served["rate"],
            "coec": plain * served["coec"],
            "score": self._column(c.expected(action)) * served["score"],
        }
        kind, noise = self.config.actions[action].kind, self.model.dispersion[action]
        floor = 1e-4 * self.model.mean_rate[action] or 1e-9
        for method, predicted in predictions.items():
            covariates, levelled = self._reasons, predicted
            if method == "score" and predicted.any():  # its curve leaves out what the ranker knew
                covariates = [*covariates, self._prominence, served[PLACEMENT]]
                levelled = predicted * plain.sum() / predicted.sum()
            fitted, by_chance = adjusted(levelled, actual, covariates, noise)
            losses = sum_by(self.cluster, row_losses(kind, actual, shown, fitted, floor))
            losses += by_chance * (1 if kind == "binary" else 2 * noise) / len(losses)
            yield method, losses, actual.sum() / predicted.sum() if predicted.any() else None

    @cached_property
    def _reasons(self) -> list[Floats]:
        """What the log says of why each row was put where it is."""
        reasons: list[Any] = []
        if (randomized := self._column(c.RANDOMIZED)).any():
            reasons += [randomized, randomized * self._prominence]
        if c.RANKER_SCORE in self.rows:
            dates = self.rows[c.DAY].to_numpy() // self.config.clock.per_day
            band = score_bands(self._column(c.RANKER_SCORE), dates)
            if (has_score := band != NO_SCORE).any():
                reasons += [np.where(has_score, (band - band[has_score].mean()) / band.std(), 0)]
        return reasons

    @cached_property
    def _prominence(self) -> Floats:
        return self.model.prominences(self.rows)

    def _actual(self, action: str) -> Floats:
        return self._column(
            c.bounded(action) if action in self.config.order_amounts else c.actual(action)
        )

    def _column(self, name: str) -> Floats:
        return self.rows[name].to_numpy(np.float64)
