"""The sums that features are made of, and the only cutoff, decay and ripening."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import ALL
from coec_spark.curve.model import Model

WEIGHT, WEIGHT_SQUARED = "_weight", "_weight_squared"
_MAX_EXPONENT = 700  # its exp() still fits a double

# By the first date on which they apply: for each action, the share of its events that have
# arrived by each age. The earliest entry also serves before its date.
Ripeness = Mapping[int, Mapping[str, list[float]]]


@dataclass(frozen=True)
class Sum:
    """The sum of a column of VALUED facts, each weighted by exp(-decay * its age in days)."""

    name: str
    of: str
    decay: float = 0
    ripens_with: str | None = None  # an action: only the share whose events have arrived counts

    def weight(self, age: str, log_scale: int = 0) -> str:
        """SQL for the weight at an age, times exp(`log_scale`)."""
        if not self.decay:
            return "1e0"
        exponent = f"{sql.real(-self.decay)} * ({age}) + {sql.real(log_scale)}"
        return f"exp(least({exponent}, {sql.real(_MAX_EXPONENT)}))"


def contributions(
    valued: DataFrame,
    keep: Iterable[str],
    sums: Sequence[Sum],
    as_of: str,
    ripeness: Ripeness,
    known_before: int | None = None,
) -> DataFrame:
    """What each row adds to the sums at the midnight that starts `as_of`, which is SQL for a day.

    Rows that were not known by then, or by `known_before`, are left out. The others are decayed by
    their age, and what is expected of them is cut to the share of events that could have come.
    """
    age = f"{as_of} - 1 - {c.DAY}"
    weights = {each.decay: each.weight(age) for each in sums}
    named = {decay: f"_w{index}" for index, decay in enumerate(weights)}
    known = valued.where(f"{c.KNOWN} < {known_before or as_of}").selectExpr(
        "*", *(f"{weights[decay]} as {name}" for decay, name in named.items())
    )

    def contribution(each: Sum) -> str:
        ripe = _ripe_share(ripeness, each.ripens_with, as_of, age)
        return f"{each.of} * {named[each.decay]}{f' * {ripe}' if ripe else ''} as {each.name}"

    return known.selectExpr(*keep, *map(contribution, sums))


def carried_forward(rows: DataFrame, config: Config, days: int) -> DataFrame:
    """SUMS as they stand so many days later, if nothing is added to them."""
    if not days:
        return rows
    weights = {each.name: each.weight(str(days)) for each in sums_of(config)}
    return rows.selectExpr(
        *(
            f"{name} * {weights[name]} as {name}" if name in weights else name
            for name in rows.columns
        )
    )


def ripeness_of(models: Iterable[Model]) -> Ripeness:
    return {model.day: model.ripe for model in models}


def decay_rate(half_life: str, config: Config) -> float:
    return 0 if half_life == ALL else math.log(2) / config.clock.length(half_life)


def decayed(column: str, half_life: str) -> str:
    return f"{column}_{half_life}"


def outcome_sums(config: Config) -> list[Sum]:
    """Each action's actual and expected total, without decay."""
    return [
        Sum(column, column, ripens_with=ripens_with)
        for action in config.actions
        for column, ripens_with in ((c.actual(action), None), (c.expected(action), action))
    ]


def sums_of(config: Config) -> list[Sum]:
    """The sums in SUMS."""
    sums = [Sum(c.SHOWN, c.SHOWN)]
    for half_life in config.half_lives:
        decay = decay_rate(half_life, config)
        sums.append(Sum(decayed(WEIGHT, half_life), c.SHOWN, decay))
        if config.learns_priors:
            sums.append(Sum(decayed(WEIGHT_SQUARED, half_life), c.SHOWN, 2 * decay))
            sums.append(Sum(decayed(c.PLACED, half_life), c.PLACED, decay))
            of_orders = (name(a) for a in config.order_amounts for name in (c.orders, c.bounded))
            sums += [Sum(decayed(name, half_life), name, decay) for name in of_orders]
        sums += [
            Sum(decayed(each.of, half_life), each.of, decay, each.ripens_with)
            for each in outcome_sums(config)
        ]
    return sums


def names_of(config: Config) -> list[str]:
    return [each.name for each in sums_of(config)]


def _ripe_share(ripeness: Ripeness, action: str | None, as_of: str, age: str) -> str | None:
    """None for an action whose events never come late."""
    if action is None or not any(shares[action] for shares in ripeness.values()):
        return None

    def at_age(shares: list[float]) -> str:
        listed = ", ".join(map(sql.real, [*shares, 1.0]))
        return f"element_at(array({listed}), least(greatest({age}, 0), {len(shares)}) + 1)"

    first, *later = sorted(ripeness)
    newest_first = ((f"{as_of} >= {day}", at_age(ripeness[day][action])) for day in later[::-1])
    return sql.case(newest_first, at_age(ripeness[first][action]))
