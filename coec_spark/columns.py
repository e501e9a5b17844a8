"""The names of columns between the stages, and in the published tables.

Facts have one row for each impression, or group of them. An event is a row with nothing shown,
in its impression's day and cell, and known on its own day.
"""

import re
from collections.abc import Iterable

from coec_spark.config import Config

DAY = "_day"
KNOWN = "_known"
TIME = "_time"  # microseconds since 1970
PARTITION = "_partition"  # the source's, to the day
FINGERPRINT = "_fingerprint"
POSITION = "_position"
CELL = "_cell"
SHOWN = "_shown"
RANDOMIZED = "_randomized"
USER = "_user"
ID = "_id"
REASON = "_reason"  # why a row is not used; null if it is
ROW = "_row"  # the row as it was read, as JSON
ROWS = "_rows"
AS_OF = "_as_of"

# What the reader of a text format adds to each row.
MALFORMED = "_corrupt_record"
DECIMAL_COMMA = "_decimal_comma"


def key(column: str) -> str:
    """A key column under a name that needs no quoting and clashes with nothing."""
    return "_key_" + re.sub("[^a-z0-9]", lambda odd: f"_{ord(odd[0]):x}_", column)


def keys(names: Iterable[str]) -> list[str]:
    return [key(column) for column in names]


def contexts(config: Config) -> list[str]:
    return [f"_context_{index}" for index in range(len(config.context))]


def matches(source: str, config: Config) -> list[str]:
    return [f"_match_{source}_{index}" for index in range(len(config.events[source].match))]


def actual(action: str) -> str:
    return f"_actual_{action}"


def expected(action: str) -> str:
    return f"_expected_{action}"


def predicted(action: str) -> str:
    """The logged prediction for all the impressions of the row."""
    return f"_predicted_{action}"


def unpredicted(action: str) -> str:
    """The impressions that have no logged prediction, and fall back on the curve."""
    return f"_unpredicted_{action}"


def exposure(config: Config) -> list[str]:
    """The columns of a fact that grow with its impressions, and are 0 for an event."""
    logged = [name for name, action in config.actions.items() if action.expected]
    return [SHOWN, *map(predicted, logged), *map(unpredicted, logged)]


def impressions(half_life: str) -> str:
    return f"impressions_{half_life}"


def feature(action: str, stat: str, half_life: str) -> str:
    return f"{action}_{stat}_{half_life}"


def features(config: Config) -> list[str]:
    return [impressions(half_life) for half_life in config.half_lives] + [
        feature(action, stat, half_life)
        for action in config.actions
        for stat in config.features.stats
        for half_life in config.half_lives
    ]
