"""From FACTS to VALUED facts: what the curve expects of each."""

from collections.abc import Sequence

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model

_CELL_AND_MODEL = "_cell_and_model"


def model_index(models: Sequence[Model], day: str) -> str:
    """SQL for the index of the model in force on a day: the newest not later, else the first."""
    return _by_model(models, day, list(map(str, range(len(models)))))


def in_force(models: Sequence[Model], since: int | None, until: int) -> Sequence[Model]:
    """The models in force on some day from `since` to `until`."""
    first, last = (sum(model.day <= day for model in models[1:]) for day in (since or 0, until))
    return models[first : last + 1]


def value(
    facts: DataFrame, cells: pd.DataFrame, models: Sequence[Model], config: Config
) -> DataFrame:
    """Each day is valued by the model in force on it.

    `cells` lists every cell of the facts. Unseen ones back off on the driver, so one join serves.
    """
    tables = [
        pd.DataFrame(
            {_CELL_AND_MODEL: cells.index.to_numpy() ^ index, c.PLACED: model.prominences(cells)}
            | {c.expected(action): model.rates(cells, action) for action in config.actions}
        )
        for index, model in enumerate(models)
    ]
    rates = pd.concat(tables, ignore_index=True)
    schema = ", ".join(f"{n} {'bigint' if n == _CELL_AND_MODEL else 'double'}" for n in rates)
    table = facts.sparkSession.createDataFrame(rates, schema).hint("broadcast")
    own = f"{c.CELL} ^ cast({model_index(models, c.DAY)} as bigint)"
    values = {name: name for name in facts.columns}
    # A position that was drawn at random says nothing of what the ranker knew.
    values[c.PLACED] = f"if({c.RANDOMIZED}, 0e0, {c.PLACED} * {c.SHOWN})"
    for name, action in config.actions.items():
        actual, expected = c.actual(name), c.expected(name)
        exposure = c.exposed(name, config)
        if action.expected:
            exposure = f"{c.unpredicted(name)} + {c.predicted(name)}"
        # Null in a tile that is older than the action: nothing is known, so nothing is expected.
        values[expected] = f"if({actual} is null, 0e0, {expected} * {exposure})"
        values[actual] = f"coalesce({actual}, 0e0)"
    for name in config.order_amounts:
        by_model = [_orders_and_bounded(model, name, config) for model in models]
        for column, each in zip((c.orders, c.bounded), zip(*by_model, strict=True), strict=True):
            values[column(name)] = f"coalesce({_by_model(models, c.DAY, each)}, 0e0)"
    # Every fact matches. Of an inner join, Sail would expect only as many rows as there are cells.
    joined = facts.join(table, F.expr(f"({own}) = {_CELL_AND_MODEL}"), "left")
    return joined.selectExpr(*(f"{value} as {name}" for name, value in values.items()))


def _by_model(models: Sequence[Model], day: str, values: Sequence[str]) -> str:
    later = [(f"{day} >= {model.day}", value) for model, value in zip(models, values, strict=True)]
    return sql.case(reversed(later[1:]), values[0])


def _orders_and_bounded(model: Model, action: str, config: Config) -> tuple[str, str]:
    amount, count = c.actual(action), c.order_count(action, config)
    if not (orders := model.orders.get(action)):  # to such a model, all orders are of one size
        return f"{amount} / {sql.real(model.occurrence(action))}", amount
    is_usual = f"{amount} < {count} * {sql.real(orders.limit)}"
    return count, f"if({is_usual}, {amount}, {count} * {sql.real(orders.stand_in)})"
