"""One narrow pass over the facts, by day, cell and reason, answers every question about totals."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.logs import reasons
from coec_spark.logs.cells import cell_id, collect_cells
from coec_spark.logs.tally import USED
from coec_spark.spark import FIRST_LEVEL_MAP, aggregate, materialize, overridden, total


@dataclass(frozen=True)
class Audit:
    config: Config
    counts: DataFrame  # of usable facts, by day, day known, cell and whether randomized
    ledger: pd.DataFrame  # of all facts, by day, day known and reason

    @classmethod
    def of(cls, facts: DataFrame, config: Config) -> "Audit":
        values = [*c.exposure(config), *map(c.actual, config.actions)]
        rows = f"count({c.ROWS if c.ROWS in facts.columns else 1}) as {c.ROWS}"
        by = [c.DAY, c.KNOWN, c.REASON, c.RANDOMIZED, c.POSITION, *c.contexts(config)]
        sums = [rows, *(f"sum({value}) as {value}" for value in values)]
        with overridden(facts.sparkSession, {FIRST_LEVEL_MAP: "true"}):  # the groups are few
            counts = materialize(aggregate(facts, by, sums))
        ledger = total(counts, by[:3], [c.ROWS, *values]).toPandas()
        ledger = ledger.fillna({c.REASON: USED, c.DAY: 0, c.KNOWN: 0})
        ledger = ledger.astype({c.DAY: np.int64, c.KNOWN: np.int64}).sort_values(by[:3])
        usable = counts.where(f"{c.REASON} is null").selectExpr("*", f"{cell_id(config)} {c.CELL}")
        return cls(config, usable, ledger)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return collect_cells(self.counts, self.config)

    def usable(self, since: int | None, as_of: int) -> pd.DataFrame:
        ledger = self.ledger
        within = (ledger[c.KNOWN] < as_of) & (since is None or ledger[c.DAY] >= since)
        return ledger[(ledger[c.REASON] == USED) & within]

    def days(self, since: int | None, as_of: int) -> dict[int, dict[str, float]]:
        """The impressions and actions of each day that has any."""
        names = {c.SHOWN: "impressions"} | {c.actual(name): name for name in self.config.actions}
        sums = self.usable(since, as_of).groupby(c.DAY)[list(names)].sum()
        rows = zip(sums.index.tolist(), sums.to_numpy().tolist(), strict=True)
        return {day: dict(zip(names.values(), row, strict=True)) for day, row in rows if row[0]}

    def rows_by_reason(self, first: int | None, as_of: int) -> Counter[str]:
        counts = Counter[str]()
        for day, reason, rows in self.ledger[[c.DAY, c.REASON, c.ROWS]].itertuples(index=False):
            if reason == USED and day >= as_of:
                reason = reasons.TOO_NEW
            elif reason == USED and first is not None and day < first:
                reason = reasons.SETTLED
            counts[reason] += int(rows)
        return +counts
