"""What a server does with `coec export --format redis`: fetch, fill in, and reorder cautiously.

Usage: python examples/redis_reader.py redis://127.0.0.1:6379 "men jeans" ITEM ...
"""

import json
import math
import sys

import redis


def fetch(client, rows, prefix="coec"):
    """Each row's features, named as in a training set, in two round trips.

    A row is a dict of key columns, such as {"query": "men jeans", "item_id": 17}.
    """
    keys = json.loads(client.get(f"{prefix}:current"))["keys"]  # names one snapshot's hashes
    pipeline = client.pipeline(transaction=False)
    for key in keys.values():
        for table in key["tables"]:
            pipeline.hmget(table["hash"], [field(row, table["columns"]) for row in rows])
    replies, features = iter(pipeline.execute()), [{} for _ in rows]
    for name, key in keys.items():
        columns = [f"{name}_{feature}" for feature in key["features"]]
        by_table = [next(replies) for _ in key["tables"]]  # its own, then each fallback
        for own, found in zip(features, zip(*by_table, strict=True), strict=True):
            first = next(filter(None, found), None)
            own.update(zip(columns, json.loads(first) if first else key["defaults"], strict=True))
    return features


def field(row, columns):
    """Each value after its length in bytes. A row that lacks one matches nothing."""
    if any(row.get(column) is None for column in columns):
        return b""
    values = (str(row[column]).encode() for column in columns)
    return b"".join(b"%d:%b" % (len(value), value) for value in values)


def cautious_order(features, feature="query_item_click_{}_all"):
    """The indexes of candidates that come in the ranker's order, the best first."""
    score, low, high = (
        [row[feature.format(stat)] for row in features] for stat in ("score", "low", "high")
    )
    presumed = sorted(score, reverse=True)  # the k-th is presumed worth the k-th best score
    clipped = [min(max(*each[:2]), each[2]) for each in zip(presumed, low, high, strict=True)]
    order = sorted(range(len(features)), key=lambda index: -clipped[index])
    moves = [(i, 1 / math.log2(new + 2) - 1 / math.log2(i + 2)) for new, i in enumerate(order)]
    gain = sum(attention * score[i] for i, attention in moves)
    error = math.hypot(*(attention * (high[i] - low[i]) / 3.29 for i, attention in moves))
    return order if gain > 2.33 * error else sorted(order)  # 99% sure to gain


if __name__ == "__main__":
    url, query, *items = sys.argv[1:]
    found = fetch(redis.from_url(url), [{"query": query, "item_id": item} for item in items])
    print("\n".join(items[index] for index in cautious_order(found)))
