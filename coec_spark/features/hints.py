"""What is known of a key besides its own actions. The prior's mean is learnt from these."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.features.sums import WEIGHT, decayed, names_of
from coec_spark.features.value import PLACED
from coec_spark.spark import aggregate, total

# SQL for a number of the model that applies to a row.
Pick = Callable[[Callable[[Model], float]], str]

_SIBLING_SMOOTHING = 5  # pseudo-actions, or pseudo-impressions, in a parent's other children
_PARENT = "_parent"


def from_model(model: Model) -> Pick:
    return lambda number: sql.real(number(model))


def hints_of(config: Config, key: str, action: str, half_life: str) -> list[str]:
    """SQL on the evidence: the key's placement, its siblings' ratio, and their placement."""
    placement, has_parent = config.features.placement, borrows(config, key)
    own = f"coalesce({sql.ratio(decayed(PLACED, half_life), decayed(WEIGHT, half_life))}, 0e0)"
    return [
        own if placement else "0e0",
        _siblings(c.actual(action), half_life) if has_parent else "0e0",
        _siblings(PLACED, half_life) if has_parent and placement else "0e0",
    ]


def evidence_columns(config: Config, key: str) -> list[str]:
    hints = _sibling_hints(config, lambda _: "") if borrows(config, key) else {}
    return [*names_of(config), *hints]


def evidence(
    sums: Mapping[str, DataFrame], config: Config, key: str, pick: Pick, by: Sequence[str] = ()
) -> DataFrame:
    """One row for each value of the key (and of `by`): its sums and the hints from its parent."""
    own, names, rows = [*c.keys(config.keys[key].columns), *by], names_of(config), sums[key]
    hints: dict[str, str] = {}
    if (parent := config.keys[key].parent) and borrows(config, key):
        shared = [*c.keys(config.keys[parent].columns), *by]
        family = sums[parent]
        if config.grain(parent) != config.keys[parent].columns:
            family = total(family, shared, names)
        family = family.selectExpr(*shared, *(f"{name} as {_PARENT}{name}" for name in names))
        hints = _sibling_hints(config, pick)
        rows = rows.join(family, shared, "left").selectExpr(
            *own, *names, *(f"coalesce({hint}, 0e0) as {name}" for name, hint in hints.items())
        )
    if config.grain(key) == config.keys[key].columns:
        return rows
    # A key seen under several parents hears from each by its share of the impressions.
    means = (f"sum({n} * {c.SHOWN}) / nullif(sum({c.SHOWN}), 0e0) as {n}" for n in hints)
    return aggregate(rows, own, [*(f"sum({name}) as {name}" for name in names), *means])


def borrows(config: Config, key: str) -> bool:
    return config.scores and config.keys[key].parent is not None


def _siblings(column: str, half_life: str) -> str:
    return f"_siblings{decayed(column, half_life)}"


def _sibling_hints(config: Config, pick: Pick) -> dict[str, str]:
    """The parent less the key's own counts, which would otherwise vouch for themselves."""

    def others(column: str, half_life: str) -> str:
        return f"({_PARENT}{decayed(column, half_life)} - {decayed(column, half_life)})"

    def placement(half_life: str) -> str:
        return f"{others(PLACED, half_life)} / ({others(WEIGHT, half_life)} + {_SIBLING_SMOOTHING})"

    def log_ratio(action: str, half_life: str) -> str:
        k = pick(lambda model: _SIBLING_SMOOTHING * model.dispersion[action])
        actual, expected = (others(name(action), half_life) for name in (c.actual, c.expected))
        return f"ln(({actual} + {k}) / ({expected} + {k}))"

    return {_siblings(PLACED, h): placement(h) for h in config.half_lives} | {
        _siblings(c.actual(action), h): log_ratio(action, h)
        for action, h in product(config.actions, config.half_lives)
    }
