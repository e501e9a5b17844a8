"""One narrow pass over the facts, by day, cell and reason, answers every question about totals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.logs import reasons
from coec_spark.logs.cells import cell_id, collect_cells
from coec_spark.logs.tally import USED
from coec_spark.spark import FIRST_LEVEL_MAP, aggregate, materialize, overridden, union

_SQUARED = "_squared_"

Known = tuple[DataFrame, list[str]]  # an earlier audit's groups, and the partitions unchanged since


@dataclass(frozen=True)
class Audit:
    config: Config
    groups: DataFrame  # by the ledger's columns, cell and whether randomized
    ledger: pd.DataFrame  # by day, day known, reason and partition

    @classmethod
    def of(
        cls, facts: DataFrame, config: Config, fingerprinted_from: int | None, known: Known | None
    ) -> "Audit":
        values, cell = _values(config), [c.RANDOMIZED, c.POSITION, *c.contexts(config)]
        by = [c.DAY, c.KNOWN, c.REASON, *[c.PARTITION] * (c.PARTITION in facts.columns)]
        rows = f"count({c.ROWS if c.ROWS in facts.columns else 1}) as {c.ROWS}"
        sums = [rows, *(f"sum({value}) as {value}" for value in values)]
        totals = [f"sum({value}) as {value}" for value in (c.ROWS, *values)]
        if fingerprinted_from is not None:
            content = _hash([*c.keys(config.key_columns), *values], c.keys(config.key_columns))
            sums.append(f"sum(if({c.DAY} < {fingerprinted_from}, 0, {content})) {c.FINGERPRINT}")
            totals.append(f"sum({_hash([c.FINGERPRINT, cell_id(config)], [])}) {c.FINGERPRINT}")
            for name in (name for name, a in config.actions.items() if a.kind != "binary"):
                sums.append(f"sum({c.actual(name)} * {c.actual(name)}) as {_SQUARED}{name}")
                totals.append(f"sum({_SQUARED}{name}) as {_SQUARED}{name}")
        earlier = []
        if known:
            unchanged = F.col(c.PARTITION).isin(known[1])
            facts, earlier = facts.where(~unchanged), [known[0].where(unchanged)]
        with overridden(facts.sparkSession, {FIRST_LEVEL_MAP: "true"}):  # the groups are few
            groups = materialize(union([aggregate(facts, [*by, *cell], sums), *earlier]))
        ledger = aggregate(groups, by, totals).toPandas()
        ledger = ledger.fillna({c.REASON: USED, c.DAY: 0, c.KNOWN: 0})
        ledger = ledger.astype({c.DAY: np.int64, c.KNOWN: np.int64}).sort_values(by[:3])
        return cls(config, groups, ledger)

    @cached_property
    def counts(self) -> DataFrame:
        """The groups of usable facts."""
        usable = self.groups.where(f"{c.REASON} is null")
        return usable.selectExpr("*", f"{cell_id(self.config)} as {c.CELL}")

    @cached_property
    def cells(self) -> pd.DataFrame:
        return collect_cells(self.counts, self.config)

    def usable(self, since: int | None, as_of: int) -> pd.DataFrame:
        ledger = self.ledger
        within = (ledger[c.KNOWN] < as_of) & (since is None or ledger[c.DAY] >= since)
        return ledger[(ledger[c.REASON] == USED) & within]

    def totals(self, since: int | None, as_of: int) -> pd.DataFrame:
        """By day, of everything that is summed."""
        return self.usable(since, as_of).groupby(c.DAY)[_values(self.config)].sum()

    def days(self, since: int | None, as_of: int) -> dict[int, dict[str, float]]:
        """The impressions and actions of each day that has any."""
        names = {c.SHOWN: "impressions"} | {c.actual(name): name for name in self.config.actions}
        sums = self.totals(since, as_of)[list(names)]
        rows = zip(sums.index.tolist(), sums.to_numpy().tolist(), strict=True)
        return {day: dict(zip(names.values(), row, strict=True)) for day, row in rows if row[0]}

    def fingerprints(self, since: int | None, as_of: int) -> dict[int, int]:
        """A number for each day that moves with any change to its facts, but not their order."""
        if c.FINGERPRINT not in self.ledger:
            return {}
        sums = self.usable(since, as_of).groupby(c.DAY)[c.FINGERPRINT].sum()
        return dict(zip(sums.index.tolist(), sums.tolist(), strict=True))

    def row_size(self, action: str, as_of: int) -> float | None:
        """A count's or an amount's variance over its mean, as if all rows were alike."""
        rows = self.usable(None, as_of)
        if _SQUARED + action not in rows or not (total := rows[c.actual(action)].sum()):
            return None
        return float(rows[_SQUARED + action].sum() / total)

    def partitions(self, days: Sequence[int] | None = None) -> list[Any]:
        """Those that hold rows, of these days: they need not be the ones named after them."""
        ledger = self.ledger if days is None else self.ledger[self.ledger[c.DAY].isin(days)]
        return list(set(ledger[c.PARTITION].dropna().tolist())) if c.PARTITION in ledger else []

    def rows_by_day(self) -> dict[int, int]:
        sums = self.ledger.groupby(c.DAY)[c.ROWS].sum()
        return dict(zip(sums.index.tolist(), sums.tolist(), strict=True))

    def rows_by_reason(self, first: int | None, as_of: int) -> Counter[str]:
        counts = Counter[str]()
        for day, reason, rows in self.ledger[[c.DAY, c.REASON, c.ROWS]].itertuples(index=False):
            if reason == USED and day >= as_of:
                reason = reasons.TOO_NEW
            elif reason == USED and first is not None and day < first:
                reason = reasons.SETTLED
            counts[reason] += int(rows)
        return +counts


def _values(config: Config) -> list[str]:
    return [*c.exposure(config), *map(c.actual, config.actions)]


def _hash(columns: list[str], nullable: list[str]) -> str:
    """Of 32 bits, so that its sums cannot overflow. The hash itself skips a null."""
    nulls = (f"{column} is null" for column in nullable)
    return f"shiftright(xxhash64({', '.join([*columns, *nulls])}), 32)"
