"""The demo's shop: its ranker believes in blue jeans, and its visitors like the black pair."""

import numpy as np

from coec_spark.simulate.shop import Shop, World

QUERY = "men jeans"
BLACK = "black slim jeans"
_CUTS = ("straight", "slim", "regular", "tapered", "relaxed", "bootcut", "skinny", "loose")
_OTHERS = [f"{colour} {cut} jeans" for colour in ("grey", "white", "green") for cut in _CUTS[:4]]


def jeans_shop(seed: int = 0) -> Shop:
    """Only the truth and the ranker's belief are set here. The log is drawn like any other."""
    shop = Shop(World(days=14, pages=1_500, queries=150, items=900), seed)
    names = [*(f"blue {cut} jeans" for cut in _CUTS), BLACK, *_OTHERS[:11]]
    shop.query_names[0] = QUERY
    for item, name in zip(shop.item[0], names, strict=True):
        shop.item_names[item] = name
    shop.belief[0] = -0.25 * np.arange(len(names))
    shop.relevance[0] = [*np.linspace(0.22, 0.15, len(_CUTS)), 0.32, *np.linspace(0.12, 0.05, 11)]
    return shop
