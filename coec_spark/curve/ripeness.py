"""How soon after the impression an action's events arrive."""

import pandas as pd

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.counts import Floats, Ints


def ripeness_by_action(entries: pd.DataFrame, as_of: int, config: Config) -> dict[str, list[float]]:
    """From the usable entries of a ledger."""
    age = (as_of - 1 - entries[c.DAY]).to_numpy()
    delay = (entries[c.days(config)[-1]] - entries[c.DAY]).to_numpy()
    counted = {name: c.actual(name) for name in config.actions}
    counted |= {name: c.orders(name) for name in config.order_amounts}
    return {
        name: fit_ripeness(age, delay, entries[counted[name]].to_numpy(), config.delay(name))
        for name in config.actions
    }


def fit_ripeness(age: Ints, delay: Ints, actual: Floats, window: int) -> list[float]:
    """The share arrived by each age below `window`, by the chain ladder.

    Each row holds the actions that came `delay` days after impressions that are now `age` days
    old. Growth into a delay is measured only on impressions old enough to have shown it.
    """
    ripe, share = [], 1.0
    for day in range(window, 0, -1):
        arrived = actual[(age >= day) & (delay <= day)].sum()
        earlier = actual[(age >= day) & (delay < day)].sum()
        if arrived > 0:
            share *= max(float(earlier / arrived), 1e-3)  # never 0, which would expect nothing
        ripe.append(share)
    return ripe[::-1]
