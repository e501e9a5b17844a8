"""The frames that pass between the stages, and the names of their columns.

FACTS     One row for each impression (or pre-aggregated row) and for each matched event, with
          the columns of `facts(config)`. An event has its impression's day, keys and cell, has
          nothing SHOWN, and is KNOWN no sooner than its own day.
          Once in use, facts also have their CELL, and their measures are cut to COUNTED.
VALUED    FACTS with PLACED, and with `expected(action)` as if all its events had arrived. An
          amount also has its `orders`, and its `bounded` value.
SUMS      One row for each value of a key's `config.grain`: those key columns, LAST_SHOWN, and
          the decayed sums of `features.sums.sums_of(config)`.
EVIDENCE  One row for each value of a key: its key columns, its sums, and hints from its parent.
FEATURES  One row for each published value of a key: its columns under the config's names, and
          those of `features(config)`.
"""

import re
from collections.abc import Iterable

from coec_spark.config import Config

DAY = "_day"  # of the impression, counted from 1970-01-01
KNOWN = "_known"  # the day on which the row happened, or arrived; it counts from the next midnight
HAPPENED = "_happened"  # the day of an event, where `arrival` makes KNOWN later
AS_OF = "_as_of"  # the day at whose start sums are taken
TIME, ARRIVAL = "_time", "_arrival"  # microseconds since 1970
PARTITION = "_partition"  # the source's date partition
POSITION = "_position"
CELL = "_cell"  # a hash of position and context
SHOWN = "_shown"  # the impressions that the row stands for
PLACED = "_placed"  # those impressions times the prominence of their position
FIRST_SHOWN, LAST_SHOWN = "_first_shown", "_last_shown"  # days
RANDOMIZED = "_randomized"
RANKER_SCORE = "_ranker_score"
USER = "_user"  # of `curve.user`
CAPPED_USER = "_capped_user"  # of `impressions.user`; it is never stored
COUNTED = "_counted"  # the share of the row that counts under `quality.max_per_user`
PAGE, DIVERSITY = "_page", "_diversity"  # only `evaluate` takes them
GIVEN = "_given"  # a struct of the columns that a caller's row came with
ID = "_id"
REASON = "_reason"  # why a row is not used; null if it is
ROW = "_row"  # the columns that the config names, as JSON
ROWS = "_rows"  # the rows read that it stands for; null for an event

# What the reader of a text format adds to each row.
MALFORMED = "_corrupt_record"
FILE = "_file"  # the URI of a malformed row's file
DECIMAL_COMMA = "_decimal_comma"

_MOST_PER_IMPRESSION = 5  # occurrences of a count


def key(column: str) -> str:
    """A key column under a name that needs no quoting and clashes with nothing."""
    return "_key_" + re.sub("[^a-z0-9]", lambda char: f"_{ord(char[0]):x}_", column)


def keys(names: Iterable[str]) -> list[str]:
    return [key(column) for column in names]


def contexts(config: Config) -> list[str]:
    return [f"_context_{index}" for index in range(len(config.context))]


def match_columns(source: str, config: Config) -> list[str]:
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


def exposed(action: str, config: Config) -> str:
    """The impressions that could earn an action: for an event, those that it could match."""
    return f"_exposed_{action}" if config.actions[action].source else SHOWN


def counted(action: str) -> str:
    """The further share of a count that counts under `quality.max_per_user`."""
    return f"{COUNTED}_{action}"


def shares(config: Config) -> list[str]:
    return [COUNTED, *map(counted, config.capped_counts)] if config.caps_users else []


def blank(action: str) -> str:
    """1 for an impression's row with a null in the action's column. Tiles do not keep it."""
    return f"_blank_{action}"


def occurrences(action: str, config: Config) -> str:
    """How often an action was taken, counted so that no single row weighs much."""
    return actual(action) if config.actions[action].kind == "binary" else orders(action)


def orders(action: str) -> str:
    """The occurrences of an amount."""
    return f"_occurred_{action}"


def order_count(action: str, config: Config) -> str:
    """SQL for `orders` on a fact in use."""
    return f"signum({actual(action)})" + f" * {COUNTED}" * config.caps_users


def bounded(action: str) -> str:
    """An amount, with a stand-in for an outlier."""
    return f"_bounded_{action}"


def octaves(config: Config) -> dict[str, str]:
    """SQL on FACTS for the rough size of each order, from which outliers are told."""
    return {
        f"_octave_{name}": f"cast(if({actual(name)} > 0, floor(log2({actual(name)})), 0) as int)"
        for name in config.order_amounts
    }


def log_amount(action: str) -> str:
    return f"_log_amount_{action}"


def quality_sums(config: Config) -> dict[str, str]:
    """SQL on FACTS for the further sums by which a day is judged."""
    found = {}
    for name, action in config.actions.items():
        value = actual(name)
        if action.kind == "count":
            capped = f"least({value}, {_MOST_PER_IMPRESSION} * greatest({SHOWN}, 1e0))"
            found[occurrences(name, config)] = f"{capped} * signum({value})"  # a null stays null
        elif action.kind == "amount":
            found[occurrences(name, config)] = f"signum({value})"
            found[log_amount(name)] = f"if({value} > 0, ln({value}), 0e0)"
    return found


def days(config: Config) -> list[str]:
    return [DAY, KNOWN, *([HAPPENED] if config.has_arrival and config.longest_delay else [])]


def exposure(config: Config) -> list[str]:
    """The columns of a fact that grow with its impressions, and are 0 for an event."""
    logged = [name for name, action in config.actions.items() if action.expected]
    matchable = [exposed(name, config) for name, action in config.actions.items() if action.source]
    return [SHOWN, *matchable, *map(predicted, logged), *map(unpredicted, logged)]


def measures(config: Config) -> list[str]:
    """The columns of a fact that are summed."""
    return [*exposure(config), *map(actual, config.actions)]


def facts(config: Config) -> list[str]:
    """The columns of FACTS, as a tile stores them. User activity is added when they are read."""
    logged_contexts = contexts(config)[: len(config.curve.context)]
    user = [USER] if config.curve.user else []
    optional = [*([RANKER_SCORE] if config.impressions.ranker_score else []), *shares(config)]
    cell = [POSITION, *logged_contexts, RANDOMIZED]
    return [*days(config), *keys(config.key_columns), *cell, *user, *optional, *measures(config)]


def definitions(config: Config) -> dict[str, str | None]:
    """The columns of FACTS that may be defined anew without a rebuild, each with its setting."""
    cap = f"{config.quality.max_per_user:g} of one {config.item} for one {config.user}"
    return {
        RANDOMIZED: config.curve.randomized,
        RANKER_SCORE: config.impressions.ranker_score,
        COUNTED: cap if config.caps_users else None,
    }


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
