"""Usable facts, together with the totals that fitting and valuing need of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.config.sections import ACTIVITY
from coec_spark.engine.materialize import materialize
from coec_spark.engine.settings import FEW_GROUPS, overridden
from coec_spark.facts.cells import cell_id, collect_cells
from coec_spark.facts.keys import impressions_without_key
from coec_spark.facts.ledger import Ledger, summed_columns, with_quality_sums
from coec_spark.facts.tally import USED
from coec_spark.facts.user_cap import discounted
from coec_spark.frames import in_parallel, total


@dataclass(frozen=True)
class Facts:
    config: Config
    rows: DataFrame  # FACTS, with CELL
    by_cell: DataFrame  # their `summed_columns` by days, CELL, its columns, RANDOMIZED and octaves
    cells: pd.DataFrame  # the position and normalized context of each CELL
    ledger: Ledger  # as logged; it also accounts for the rows that are not usable
    context_types: dict[str, str]  # by the config's name for the column

    @classmethod
    def of(cls, rows: DataFrame, config: Config, context_types: list[str]) -> Self:
        """One narrow pass over FACTS with every context, and with REASON and ROWS."""
        by = [*c.days(config), c.REASON, c.RANDOMIZED, c.POSITION, *c.contexts(config)]
        octaves = c.octaves(config)
        by += [*octaves, *c.shares(config)]
        tallied = with_quality_sums(rows, config).selectExpr(
            "*", *(f"{octave} as {name}" for name, octave in octaves.items())
        )
        with overridden(rows.sparkSession, {FEW_GROUPS: "true"}):
            groups = materialize(total(tallied, by, summed_columns(rows, config)))
        by_cell = _in_use(groups.where(f"{c.REASON} = '{USED}'"), config)
        cells, ledger = in_parallel(
            lambda: collect_cells(by_cell, config), lambda: Ledger.of(groups, config)
        )
        types = dict(zip(config.curve.context, context_types, strict=True))
        if config.curve.user:
            types[ACTIVITY] = "string"
        return cls(
            config,
            _in_use(rows.where(f"{c.REASON} is null").drop(c.ROWS), config),
            by_cell,
            cells,
            ledger,
            types,
        )

    def null_keys(self, as_of: int) -> pd.DataFrame:
        """By day, the impressions that lack each key."""
        known = self._null_keys[self._null_keys[c.KNOWN] < as_of]
        return known.astype({c.DAY: int}).groupby(c.DAY)[list(self.config.keys)].sum()

    @cached_property
    def _null_keys(self) -> pd.DataFrame:
        return impressions_without_key(self.rows, self.config)

    def with_rows(self, rows: DataFrame) -> Self:
        """`rows` are some of the same facts."""
        return replace(self, rows=_in_use(rows, self.config))

    def without(self, days: Collection[int]) -> Self:
        if not days:
            return self
        others = f"not ({sql.is_in(c.DAY, days)})"
        return replace(
            self,
            rows=self.rows.where(others),
            by_cell=self.by_cell.where(others),
            ledger=self.ledger.without(days),
        )


def _in_use(rows: DataFrame, config: Config) -> DataFrame:
    return discounted(rows.drop(c.REASON), config).selectExpr("*", f"{cell_id(config)} as {c.CELL}")
