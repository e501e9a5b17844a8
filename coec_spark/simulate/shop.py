"""A shop in which a click needs examination (the curve) and relevance (the item)."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

DEVICES = ("desktop", "mobile", "tablet")
PAGE_TYPES = ("search", "category", "sale")
SLOTS = 10
CANDIDATES = 20
FIRST_DAY = date(2026, 1, 1)

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class World:
    """A shop's size and its ranker's habits. Errors and noises are deviations of a logarithm."""

    days: int = 14
    pages: int = 15_000
    queries: int = 3_000
    items: int = 6_000
    lasting_error: float = 0.37
    day_noise: float = 0.2
    page_noise: float = 0.3
    taste: float = 0.0  # a page's own liking, which moves both order and relevance
    grid: bool = False  # tiles three wide, whose middle column draws the eye
    learns: bool = False  # the ranker sorts by half its belief plus log CTR so far
    stops_at_click: bool = False
    randomized: float = 0.0  # share of pages in random order
    logs_score: bool = False  # the log has `ranker_score`, by which each page was sorted


class Shop:
    """Draws a log day by day. `relevance`, `belief` and `item` are by query and candidate."""

    def __init__(self, world: World, seed: int = 0) -> None:
        self.world = world
        self.rng = rng = np.random.default_rng(seed)
        pairs = (world.queries, CANDIDATES)
        steps = rng.integers(1, world.items // CANDIDATES + 1, pairs).cumsum(axis=1)
        self.item = (rng.integers(world.items, size=(world.queries, 1)) + steps) % world.items
        self.category = rng.integers(50, size=world.items)
        self.brand = rng.integers(max(world.items // 100, 5), size=world.items)
        self.price = rng.lognormal(3.5, 0.6, world.items).round(2)
        quality = rng.normal(0, 0.25, 50)[self.category] + rng.normal(0, 0.4, world.items)
        self.relevance = np.minimum(
            0.11 * np.exp(quality[self.item] + rng.normal(0, 0.4, pairs)), 1
        )
        self.belief = np.log(self.relevance) + rng.normal(0, world.lasting_error, pairs)
        zipf = 1 / np.arange(1, world.queries + 1)
        self.popularity = zipf / zipf.sum()
        self.curve = _curve(world.grid)
        self.query_names = [f"query {number}" for number in range(world.queries)]
        self.item_names = [f"item-{number:06}" for number in range(world.items)]
        self.shown, self.examined, self.clicked = np.zeros((3, *pairs))

    def draw(self, pages: int | None = None) -> Arrays:
        """One day's impressions as numbers, page by page and slot by slot."""
        world, rng = self.world, self.rng
        pages = pages or world.pages
        query = rng.choice(world.queries, pages, p=self.popularity)
        device = rng.choice(3, pages, p=(0.35, 0.5, 0.15))
        page_type = rng.choice(3, pages, p=(0.55, 0.3, 0.15))
        taste = rng.normal(0, world.taste, (pages, CANDIDATES))
        score = self._belief_today()[query] + taste + rng.normal(0, world.page_noise, taste.shape)
        randomized, order = rng.random(pages) < world.randomized, score.copy()
        order[randomized] = rng.random((randomized.sum(), CANDIDATES))
        candidate = np.argsort(-order, axis=1)[:, :SLOTS]
        pair = (query[:, None], candidate)
        liking = self.relevance[pair] * np.exp(np.take_along_axis(taste, candidate, axis=1))
        click = rng.random(candidate.shape) < self.curve[device, page_type] * liking
        if world.stops_at_click:
            click &= click.cumsum(axis=1) == 1
        cart = click & (rng.random(click.shape) < 0.3)
        purchase = cart & (rng.random(click.shape) < 0.4)
        np.add.at(self.shown, pair, 1)
        np.add.at(self.examined, pair, self.curve[device, page_type])
        np.add.at(self.clicked, pair, click)
        by_page = {
            "page": np.arange(pages),
            "second": np.sort(rng.integers(86_400, size=pages)),
            "query": query,
            "device": device,
            "page_type": page_type,
            "randomized": randomized,
        }
        by_slot = {
            "candidate": candidate,
            "item": self.item[pair],
            "position": np.tile(np.arange(1, SLOTS + 1, dtype=np.int32), pages),
            "ranker_score": np.take_along_axis(score, candidate, axis=1),
            "liking": liking,
            "click": click.astype(np.int32),
            "cart": cart.astype(np.int32),
            "purchase": purchase.astype(np.int32),
            "revenue": purchase * self.price[self.item[pair]],
        }
        return {name: values.repeat(SLOTS) for name, values in by_page.items()} | {
            name: values.ravel() for name, values in by_slot.items()
        }

    def log(self, day: int, pages: int | None = None) -> pa.Table:
        """One day's impressions as a shop would log them."""
        drawn = self.draw(pages)
        midnight = np.datetime64(FIRST_DAY + timedelta(day), "us")
        times = midnight + drawn["second"].astype("timedelta64[s]")
        item = drawn["item"]
        return pa.table(
            {
                "ts": pa.array(times, pa.timestamp("us", "UTC")),
                "request_id": pa.array(day * 10**7 + drawn["page"]).cast(pa.string()),
                "query": pa.array(self.query_names).take(drawn["query"]),
                "item_id": pa.array(self.item_names).take(item),
                "category": _labels("category", self.category).take(item),
                "brand": _labels("brand", self.brand).take(item),
                "device": pa.array(DEVICES).take(drawn["device"]),
                "page_type": pa.array(PAGE_TYPES).take(drawn["page_type"]),
                **{
                    name: drawn[name]
                    for name in ("position", "randomized", "click", "cart", "purchase", "revenue")
                },
                **({"ranker_score": drawn["ranker_score"]} if self.world.logs_score else {}),
            }
        )

    def write(self, folder: Path) -> None:
        """The whole log, as Parquet partitioned by date."""
        for day in range(self.world.days):
            write_day(self.log(day), folder, day)

    def _belief_today(self) -> NDArray[np.float64]:
        belief = self.belief
        if self.world.learns:
            belief = belief / 2 + np.log((self.clicked + 0.6) / (self.shown + 10))
        return np.asarray(belief + self.rng.normal(0, self.world.day_noise, belief.shape))


def write_day(table: pa.Table, folder: Path, day: int) -> None:
    partition = folder / f"date={FIRST_DAY + timedelta(day)}"
    partition.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, partition / "part-0.parquet")


def _curve(grid: bool) -> NDArray[np.float64]:
    """The chance of being examined, by device, page type and slot."""
    slot = np.arange(SLOTS)
    steepness = np.add.outer((0.6, 0.85, 0.7), (0.0, -0.15, 0.1))[..., None]
    level = np.multiply.outer((1.0, 0.85, 0.9), (1.0, 0.7, 0.8))[..., None]
    if grid:
        return np.asarray(
            level * (slot // 3 + 1.0) ** -steepness * np.array((0.8, 1, 0.6))[slot % 3]
        )
    return np.asarray(level * (slot + 1.0) ** -steepness)


def _labels(kind: str, numbers: NDArray[Any]) -> pa.Array:
    return pa.array([f"{kind}-{number}" for number in range(numbers.max() + 1)]).take(numbers)
