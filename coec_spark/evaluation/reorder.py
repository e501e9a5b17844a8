"""New orders for many pages at once. Rows come in the ranker's order, one page after another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coec_spark.curve.counts import Floats, Ints, sum_by
from coec_spark.curve.interval import Z
from coec_spark.errors import ConfigError, suggest

_SURE = 2.33  # standard deviations, for 99%


def by_value(page: Ints, value: Floats) -> Ints:
    """For each slot, the row that takes it. `page` rises; ties keep the ranker's order."""
    return np.lexsort((-value, page))


def cautiously(page: Ints, score: Floats, low: Floats, high: Floats) -> Ints:
    """As `by_value`, but a row moves only as far as its interval contradicts its place.

    The k-th row is presumed to be worth the page's k-th best score, within its own interval.
    Some 90% intervals miss by chance, so a page changes only if it is 99% sure to gain.
    """
    presumed = score[by_value(page, score)]
    order = by_value(page, np.clip(presumed, low, high))
    attention = 1 / np.log2(place_on_page(page) + 2)
    gained = attention - attention[order]  # by the row that takes each slot
    first = np.searchsorted(page, page)  # each page is summed at its first row
    gain = sum_by(first, gained * score[order])
    variance = sum_by(first, (gained * (high - low)[order] / (2 * Z)) ** 2)
    return np.where((gain > _SURE * np.sqrt(variance))[first], order, np.arange(len(page)))


def reorder_cautiously(
    rows: pd.DataFrame,
    page: str | Sequence[str],
    position: str = "position",
    score: str = "score",
    low: str = "low",
    high: str = "high",
) -> "pd.Series[int]":
    """Each row's new place on its page, from 1. The arguments name columns of the rows."""
    pages = [page] if isinstance(page, str) else list(page)
    for name in (*pages, position, score, low, high):
        if name not in rows:
            raise ConfigError(f"the rows have no column {name!r}; {suggest(name, map(str, rows))}")
        if rows[name].isna().any():
            raise ConfigError(f"the column {name!r} has nulls; fill in the fallbacks first")
    number = np.asarray(rows.groupby(pages, sort=False, observed=True).ngroup(), np.int64)
    logged = np.lexsort((rows[position].to_numpy(np.float64), number))
    number = number[logged]
    values = (rows[name].to_numpy(np.float64)[logged] for name in (score, low, high))
    places = np.empty(len(rows), np.int64)
    places[logged[cautiously(number, *values)]] = place_on_page(number) + 1
    return pd.Series(places, rows.index, name="place")


def place_on_page(page: Ints) -> Ints:
    """From 0."""
    return np.arange(len(page)) - np.searchsorted(page, page)
