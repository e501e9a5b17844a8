"""A marketplace, with all that makes real traffic hard to learn from.

Its ranker knows each user's taste, and is being tested against one that does not. Two slots are
sold, items come and go, prices lie a hundredfold apart, and bots click items up or scroll past.
"""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coec_spark.simulate.shop import DEVICES, FIRST_DAY, write_day

CANDIDATES, SLOTS = 30, 12
SPONSORED = (1, 6)  # positions
_CATEGORIES, _STYLES = 40, 8
_ORGANIC = np.setdiff1d(np.arange(SLOTS), np.subtract(SPONSORED, 1))
_CURVE = np.array([1.0, 0.85, 0.9])[:, None] * np.arange(1.0, SLOTS + 1) ** -np.array(
    [[0.6], [0.85], [0.7]]
)


@dataclass(frozen=True)
class Market:
    days: int = 21
    pages: int = 12_000
    queries: int = 1_500
    items: int = 6_000
    users: int = 20_000
    taste: float = 0.5  # the deviation of a user's log liking for a style
    control: float = 0.2  # the share of users whose ranker is not personalised
    churn: float = 0.3  # the share of items that are listed late, and of those delisted early
    bots: int = 20
    bot_pages: int = 60  # for each bot, on each of its three days


class Marketplace:
    """`item`, `relevance` and `belief` are by query and candidate; `curve` by device and slot."""

    curve = _CURVE

    def __init__(self, market: Market, seed: int = 0) -> None:
        self.market = market
        self.rng = rng = np.random.default_rng(seed)
        items, pairs = market.items, (market.queries, CANDIDATES)
        self.category = np.arange(items) % _CATEGORIES
        within = rng.random((market.queries, items // _CATEGORIES)).argsort()[:, :CANDIDATES]
        self.item = within * _CATEGORIES + rng.integers(_CATEGORIES, size=(market.queries, 1))
        self.style = rng.integers(_STYLES, size=items)
        decades = rng.uniform(0, 1.2, _CATEGORIES)[self.category] + rng.uniform(0, 0.8, items)
        self.price = (5 * 10**decades).round(2)
        self.conversion = 0.15 * rng.lognormal(0, 0.3, items) * (self.price / 50) ** -0.2
        quality = rng.normal(0, 0.25, _CATEGORIES)[self.category] + rng.normal(0, 0.4, items)
        self.relevance = 0.09 * np.exp(quality[self.item] + rng.normal(0, 0.4, pairs))
        self.belief = np.log(self.relevance) + rng.normal(0, 0.5, pairs)
        self.bid = rng.normal(0, 1, items)
        self.listed, self.delisted = (
            np.where(rng.random(items) < market.churn, rng.integers(1, market.days, items), usual)
            for usual in (0, market.days)
        )
        self.delisted[self.delisted <= self.listed] = market.days
        self.taste = rng.normal(0, market.taste, (market.users, _STYLES))
        zipf = 1 / np.arange(1, market.queries + 1)
        self.popularity = zipf / zipf.sum()
        self.bot_query = rng.integers(market.queries // 5, size=market.bots)
        self.bot_start = rng.integers(market.days - 2, size=market.bots)

    def log(self, day: int) -> pa.Table:
        market, rng = self.market, self.rng
        active = (self.bot_start <= day) & (day < self.bot_start + 3)
        bots = np.flatnonzero(active).repeat(market.bot_pages)
        query = rng.choice(market.queries, market.pages, p=self.popularity)
        query = np.concatenate([query, self.bot_query[bots]])
        user = np.concatenate([rng.integers(market.users, size=market.pages), market.users + bots])
        is_bot, device = user >= market.users, user % len(DEVICES)
        is_control = user % 100 < 100 * market.control
        taste = self.taste[user[:, None] % market.users, self.style[self.item[query]]]
        belief = self.belief + rng.normal(0, 0.2, self.belief.shape)
        score = belief[query] + taste * ~is_control[:, None] + rng.normal(0, 0.2, taste.shape)
        candidate = self._page(score, self.item[query], day)

        def shown(values: NDArray[Any]) -> NDArray[Any]:
            return np.take_along_axis(values, candidate, axis=1)

        item, liking = shown(self.item[query]), shown(self.relevance[query] * np.exp(taste))
        click = rng.random(item.shape) < self.curve[device] * liking
        # A bot clicks its own item wherever it stands, and nothing else.
        own = np.argsort(-self.belief[query[is_bot]])[:, 5:6]
        click[is_bot] = candidate[is_bot] == own
        purchase = click & ~is_bot[:, None] & (rng.random(item.shape) < self.conversion[item])
        position = np.tile(np.arange(1, SLOTS + 1, dtype=np.int32), len(query))
        is_sponsored = np.isin(position, SPONSORED)
        seconds = rng.integers(86_400, size=len(query)).astype("timedelta64[s]")
        by_page = {
            "ts": np.datetime64(FIRST_DAY + timedelta(day), "us") + seconds,
            "request_id": day * 10**7 + np.arange(len(query)),
            "user_id": user,
            "arm": np.where(is_control, "control", "personalised"),
            "query": query,
            "device": np.take(DEVICES, device),
        }
        table = pa.table(
            {name: values.repeat(SLOTS) for name, values in by_page.items()}
            | {
                "position": position,
                "item_id": item.ravel(),
                "category": self.category[item].ravel(),
                "sponsored": is_sponsored,
                # The back end logs a probability, and none for a slot that was sold.
                "ranker_score": pa.array(
                    1 / (1 + np.exp(-shown(score).ravel())), mask=is_sponsored
                ),
                "click": click.ravel().astype(np.int32),
                "purchase": purchase.ravel().astype(np.int32),
                "revenue": (purchase * self.price[item]).ravel(),
            }
        )
        return table.set_column(0, "ts", table["ts"].cast(pa.timestamp("us", "UTC")))

    def write(self, folder: Path) -> None:
        """The whole log, as Parquet partitioned by date."""
        for day in range(self.market.days):
            write_day(self.log(day), folder, day)

    def _page(self, score: NDArray[Any], item: NDArray[Any], day: int) -> NDArray[Any]:
        """The candidate in each slot. An auction fills the sold slots from those left over."""
        on_sale = (self.listed[item] <= day) & (day < self.delisted[item])
        organic = np.argsort(-np.where(on_sale, score, -np.inf), axis=1)[:, : len(_ORGANIC)]
        bids = np.where(on_sale, self.bid[item] + self.rng.normal(0, 1, item.shape), -99)
        np.put_along_axis(bids, organic, -np.inf, axis=1)
        page = np.empty((len(item), SLOTS), np.int64)
        page[:, _ORGANIC] = organic
        page[:, np.subtract(SPONSORED, 1)] = np.argsort(-bids, axis=1)[:, : len(SPONSORED)]
        return page
