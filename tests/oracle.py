"""The formulas in plain Python, one row at a time. It imports nothing from the product."""

from collections import defaultdict
from datetime import UTC, timedelta


def day_of(row, zone=UTC):
    return row["ts"].astimezone(zone).date()


def empirical_curve(rows, actions, context):
    cells = defaultdict(list)
    for row in rows:
        cells[row["position"], *(row[name] for name in context)].append(row)
    return {
        (action, *cell): sum(row[action] or 0 for row in group) / len(group)
        for cell, group in cells.items()
        for action in actions
    }


def credit(impressions, events, match, window, eligible=lambda impression, event: True):
    """Pairs of an impression and an event that it earned."""
    for event in events:
        earlier = [
            row
            for row in impressions
            if all(row[name] == event[name] is not None for name in match)
            and row["ts"] <= event["ts"]
            and eligible(row, event)
        ]
        latest = max(earlier, key=lambda row: (row["ts"], -row["position"]), default=None)
        if latest and event["ts"] - latest["ts"] <= window:
            yield latest, event


def features(rows, key, actions, half_lives, k, as_of, expect, zone=UTC):
    """`expect(row, action, age)` is what one impression should have earned by now."""
    table = defaultdict(lambda: defaultdict(float))
    for row in rows:
        age = (as_of - timedelta(1) - day_of(row, zone)).days
        value = tuple(row[name] for name in key)
        if age < 0 or None in value:
            continue
        for h in half_lives:
            weight = 1 if h == "all" else 0.5 ** (age / int(h[:-1]))
            table[value][f"impressions_{h}"] += weight
            for action in actions:
                table[value][f"{action}_actual_{h}"] += weight * (row[action] or 0)
                table[value][f"{action}_expected_{h}"] += weight * expect(row, action, age)
    for sums in table.values():
        for h in half_lives:
            for action in actions:
                actual, expected = sums[f"{action}_actual_{h}"], sums[f"{action}_expected_{h}"]
                sums[f"{action}_coec_{h}"] = (actual + k) / (expected + k)
    return table
