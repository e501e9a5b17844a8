"""Decayed sums by key. They add, and age by one factor, so they can be carried forward."""

import math
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import ALL
from coec_spark.curve.model import Model
from coec_spark.days import in_days
from coec_spark.features.value import PLACED, ripe
from coec_spark.spark import aggregate, total

LOT = "_lot"  # a number for each group of days whose sums are kept apart
WEIGHT, WEIGHT_SQUARED = "_weight", "_weight_squared"
_COMPACTNESS_SAMPLE = 5_000  # rows
_ROUNDING = 1e-12  # what is left of terms that cancel, as a share of them


@dataclass(frozen=True)
class Sum:
    """The sum of a column of valued facts, each weighted by exp(-decay * age)."""

    name: str
    of: str
    decay: float

    def weight(self, age: str) -> str:
        return f"exp({sql.real(-self.decay)} * ({age}))" if self.decay else "1e0"


def decayed(column: str, half_life: str) -> str:
    return f"{column}_{half_life}"


def sums_of(config: Config) -> list[Sum]:
    sums = [Sum(c.SHOWN, c.SHOWN, 0)]
    for half_life in config.half_lives:
        decay = 0 if half_life == ALL else math.log(2) / in_days(half_life)
        sums.append(Sum(decayed(WEIGHT, half_life), c.SHOWN, decay))
        columns = [name(action) for action in config.actions for name in (c.actual, c.expected)]
        if config.learns_priors:
            sums.append(Sum(decayed(WEIGHT_SQUARED, half_life), c.SHOWN, 2 * decay))
            columns.append(PLACED)
        sums += [Sum(decayed(column, half_life), column, decay) for column in columns]
    return sums


def names_of(config: Config) -> list[str]:
    return [each.name for each in sums_of(config)]


def ripened(valued: DataFrame, model: Model, config: Config, as_of: int) -> DataFrame:
    """Expects only the events that could have arrived."""
    age = f"{as_of - 1} - {c.DAY}"
    scaled = {
        c.expected(name): F.expr(f"{c.expected(name)} * {ripe(model.ripe[name], age)}")
        for name in config.actions
        if model.ripe[name]
    }
    return valued.withColumns(scaled) if scaled else valued


def finest(valued: DataFrame, config: Config, as_of: int, lot: str) -> DataFrame:
    """The one pass that serves every key, action and half-life: sums by all key columns."""
    sums = sums_of(config)
    weights = {each.decay: each.weight(f"{as_of - 1} - {c.DAY}") for each in sums}
    named = {decay: f"_w{index}" for index, decay in enumerate(weights)}
    weighted = valued.selectExpr(
        "*",
        f"{lot} as {LOT}",
        *(f"{weight} as {named[decay]}" for decay, weight in weights.items()),
    )
    totals = (f"sum({each.of} * {named[each.decay]}) as {each.name}" for each in sums)
    return aggregate(weighted, [*c.keys(config.key_columns), LOT], totals)


def aged(sums: DataFrame, config: Config, days: int, sign: int = 1) -> DataFrame:
    factors = {each.name: sign * math.exp(-each.decay * days) for each in sums_of(config)}
    keys = [column for column in sums.columns if column.startswith(c.key(""))]
    return sums.selectExpr(*keys, *(f"{n} * {sql.real(f)} as {n}" for n, f in factors.items()))


def lists_in(frame: DataFrame, labels: list[str]) -> list[str]:
    types = dict(frame.dtypes)
    return [column for column in c.keys(labels) if types[column].startswith("array")]


def has_key(frame: DataFrame, labels: list[str]) -> str:
    """SQL that is false for a null in the key, or a list with no value."""
    lists = (f"size(array_compact({column})) > 0" for column in lists_in(frame, labels))
    return " and ".join([sql.all_present(c.keys(labels)), *lists])


def for_key(
    frame: DataFrame, config: Config, key: str, columns: list[str] | None = None
) -> DataFrame:
    """The sums, or `columns`, of rows with this key: once for each distinct value of a list."""
    own = config.keys[key].columns
    rows = frame.select(
        *c.keys(config.grain(key)), *names_of(config) if columns is None else columns
    )
    for column in lists_in(frame, own):
        rows = rows.withColumn(column, F.explode(F.array_distinct(column)))
    return rows.where(sql.all_present(c.keys(own)))


def by_key(fine: DataFrame, config: Config) -> dict[str, DataFrame]:
    return {key: rolled_up(for_key(fine, config, key), config, key) for key in config.keys}


def rolled_up(rows: DataFrame, config: Config, key: str, cancelling: bool = False) -> DataFrame:
    """`cancelling` rows include negative ones, and what those take back whole becomes exactly 0."""
    grain = c.keys(config.grain(key))
    if key in config.widest_keys:  # its rows hardly repeat, so adding before the shuffle only costs
        rows = rows.repartition(*grain)
    if not cancelling:
        return total(rows, grain, names_of(config))
    left = (
        f"if(sum({n}) > {sql.real(_ROUNDING)} * sum(abs({n})), sum({n}), 0e0) as {n}"
        for n in names_of(config)
    )
    return aggregate(rows, grain, left)


def left_out(fine: DataFrame, config: Config) -> dict[str, int]:
    """The impressions that each key's table lacks, as they have no such key."""
    sums = (
        f"coalesce(sum(if({has_key(fine, key.columns)}, 0e0, {c.SHOWN})), 0e0)"
        for key in config.keys.values()
    )
    return dict(zip(config.keys, map(round, fine.selectExpr(*sums).collect()[0]), strict=True))


def is_compact(fine: DataFrame, config: Config) -> bool:
    """Whether a widest key nearly determines the other key columns, as an item does its brand."""

    def repeats_little(key: str) -> bool:
        grain = c.keys(config.grain(key))
        if len(grain) == len(config.key_columns):
            return True
        hashed = fine.selectExpr(f"{sql.fingerprint(grain)} as hash")
        counts = hashed.orderBy("hash").limit(_COMPACTNESS_SAMPLE).groupBy("hash").count()
        return bool(counts.selectExpr("coalesce(avg(count), 1e0) <= 1.5").collect()[0][0])

    return any(map(repeats_little, config.widest_keys))
