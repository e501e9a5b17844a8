"""A child with no row takes after its parent's score, as that does after its own parent's."""

from collections.abc import Sequence
from itertools import product

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.features.evidence import (
    ModelNumber,
    evidence_columns,
    how_often,
    siblings,
    size_hints,
    size_hints_of,
)
from coec_spark.features.posterior import Posterior
from coec_spark.features.sums import decayed


def evidence_of_unseen(
    of_ancestor: DataFrame,
    config: Config,
    key: str,
    ancestor: str,
    from_model: ModelNumber,
    by: Sequence[str] = (),
) -> DataFrame:
    """By the ancestor's columns and `by`: the EVIDENCE of a key with no row, nor a nearer one."""
    shared, rows = [*c.keys(config.keys[ancestor].columns), *by], of_ancestor
    line = [key, *config.ancestors(key)]
    for child in reversed(line[: line.index(ancestor)]):
        columns, steps = dict.fromkeys(evidence_columns(config, child), "0e0"), dict[str, str]()
        for action, half_life in product(config.actions, config.half_lives):
            parent = Posterior(config, config.ancestors(child)[0], action, half_life, from_model)
            steps |= parent.steps[0]
            columns[siblings(c.actual(action), half_life)] = parent.log_ratio_over_default
            if action in config.order_amounts:
                orders, bounded = (
                    decayed(name(action), half_life) for name in (c.orders, c.bounded)
                )
                inherited = size_hints_of(config, parent.key, action, half_life)[1]
                mean_order = how_often(config, action, from_model)[1]
                columns |= size_hints(action, half_life, orders, bounded, mean_order, inherited)
        rows = rows.selectExpr("*", *(f"{step} as {name}" for name, step in steps.items()))
        rows = rows.selectExpr(*shared, *(f"{value} as {name}" for name, value in columns.items()))
    return rows
