"""EVIDENCE: a key's sums, and the hints from which the mean of its prior is learnt.

A hint from the parent comes from its other children, the siblings. Where they have little
evidence it tends to the parent's own hint, and so on up the line.
"""

from collections.abc import Callable, Sequence
from itertools import product

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.features.sums import WEIGHT, decayed, names_of
from coec_spark.frames import aggregate

# Given how to get a number from a model, gives SQL for it under the model that applies to a row.
ModelNumber = Callable[[Callable[[Model], float]], str]

_SIBLING_SMOOTHING = 5  # pseudo-actions, or pseudo-impressions, in a parent's other children
_SIZE_SMOOTHING = "0.2e0"  # pseudo-orders: one order says most of what an item costs
_PARENT = "_parent"


def single_model(model: Model) -> ModelNumber:
    return lambda number: sql.real(number(model))


def how_often(config: Config, action: str, from_model: ModelNumber) -> tuple[str, str]:
    """The column that says how often an action was taken, and SQL for its worth in `expected`."""
    if action in config.order_amounts:
        return c.orders(action), from_model(lambda model: model.occurrence(action))
    return c.actual(action), "1e0"


def placement(half_life: str) -> str:
    return f"coalesce({sql.ratio(decayed(c.PLACED, half_life), decayed(WEIGHT, half_life))}, 0e0)"


def hints_of(config: Config, key: str, action: str, half_life: str) -> list[str]:
    """SQL on the evidence: the key's placement, its siblings' ratio, and their placement."""
    is_placed, has_parent = config.features.placement, config.ancestors(key)
    return [
        placement(half_life) if is_placed else "0e0",
        siblings(c.actual(action), half_life) if has_parent else "0e0",
        siblings(c.PLACED, half_life) if has_parent and is_placed else "0e0",
    ]


def size_hints_of(config: Config, key: str, action: str, half_life: str) -> list[str]:
    """SQL on the evidence: how well the siblings' orders are known, and the log of their size."""
    names = (siblings(column(action), half_life) for column in (c.orders, c.bounded))
    return list(names) if config.ancestors(key) else ["0e0", "0e0"]


def log_size(bounded: str, orders: str, mean_order: str) -> str:
    """SQL for the log of a mean order over the log's, or 0 if there are none."""
    return f"if({orders} > 1e-9 and {bounded} > 0, ln({bounded} / {orders} / {mean_order}), 0e0)"


def size_hints(
    action: str, half_life: str, orders: str, bounded: str, mean_order: str, inherited: str
) -> dict[str, str]:
    """The columns of `size_hints_of`, from SQL for the siblings' sums and the parent's own hint."""
    known, size = (
        f"({orders} / ({orders} + {_SIZE_SMOOTHING}))",
        log_size(bounded, orders, mean_order),
    )
    return {
        siblings(c.orders(action), half_life): known,
        siblings(c.bounded(action), half_life): f"{known} * {size} + (1 - {known}) * {inherited}",
    }


def evidence_columns(config: Config, key: str) -> list[str]:
    hints = _sibling_hints(config, key, lambda _: "") if config.ancestors(key) else {}
    return [*names_of(config), *hints]


def evidence(
    sums: DataFrame,
    of_parent: DataFrame | None,
    config: Config,
    key: str,
    from_model: ModelNumber,
    by: Sequence[str] = (),
) -> DataFrame:
    """From the key's SUMS and its parent's EVIDENCE. `by` are further columns of both."""
    own, names, rows = [*c.keys(config.keys[key].columns), *by], names_of(config), sums
    hints: dict[str, str] = {}
    if of_parent is not None:
        parent = config.ancestors(key)[0]
        shared = [*c.keys(config.keys[parent].columns), *by]
        hints = _sibling_hints(config, key, from_model)
        renamed = (f"{name} as {_PARENT}{name}" for name in evidence_columns(config, parent))
        rows = rows.join(of_parent.selectExpr(*shared, *renamed), shared, "left").selectExpr(
            *own, *names, *(f"coalesce({hint}, 0e0) as {name}" for name, hint in hints.items())
        )
    if config.grain(key) == config.keys[key].columns:
        return rows
    # A key seen under several parents gets the mean of their hints, weighted by impressions.
    means = (f"sum({n} * {c.SHOWN}) / nullif(sum({c.SHOWN}), 0e0) as {n}" for n in hints)
    return aggregate(rows, own, [*(f"sum({name}) as {name}" for name in names), *means])


def siblings(column: str, half_life: str) -> str:
    return f"_siblings{decayed(column, half_life)}"


def _sibling_hints(config: Config, key: str, from_model: ModelNumber) -> dict[str, str]:
    """From the parent's sums less the key's own, which the score already counts."""

    def others(column: str, half_life: str) -> str:
        name = decayed(column, half_life)
        # A parent that has expired and come back may hold less than its child.
        return f"if({_PARENT}{c.SHOWN} >= {c.SHOWN}, {_PARENT}{name} - {name}, 0e0)"

    def inherited(column: str, half_life: str) -> str:
        return _PARENT + siblings(column, half_life) if config.ancestors(key)[1:] else "0e0"

    def log_ratio(action: str, half_life: str) -> str:
        k = from_model(lambda model: _SIBLING_SMOOTHING * model.occurrence(action))
        column, worth = how_often(config, action, from_model)
        actual = f"{others(column, half_life)} * {worth} + {k}"
        prior = f"{k} / exp({inherited(c.actual(action), half_life)})"
        return f"ln(({actual}) / ({others(c.expected(action), half_life)} + {prior}))"

    hints = {}
    for h in config.half_lives:
        shown = f"{others(WEIGHT, h)} + {_SIBLING_SMOOTHING}"
        hints[siblings(c.PLACED, h)] = f"{others(c.PLACED, h)} / ({shown})"
        hints |= {siblings(c.actual(action), h): log_ratio(action, h) for action in config.actions}
    for action, h in product(config.order_amounts, config.half_lives):
        sums = (others(c.orders(action), h), others(c.bounded(action), h))
        mean_order = how_often(config, action, from_model)[1]
        hints |= size_hints(action, h, *sums, mean_order, inherited(c.bounded(action), h))
    return hints
