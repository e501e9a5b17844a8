"""Where the tables of a state are kept: in the session, or in the output's files (`store/`)."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Protocol, Self

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.engine.materialize import materialize
from coec_spark.frames import union


@dataclass(frozen=True)
class Table(ABC):
    types: dict[str, str]  # by column

    @abstractmethod
    def read(self, *others: Self) -> DataFrame:
        """Its rows, and those of other tables with the same columns."""

    def damage(self) -> str | None:
        """What is wrong with the stored rows, if anything."""
        return None

    def only(self, columns: Collection[str]) -> Self:
        return replace(self, types={n: kind for n, kind in self.types.items() if n in columns})


class Storage(Protocol):
    def save(self, name: str, rows: DataFrame, compact: bool = False) -> Table:
        """`compact` is for rows that repeat their values, as facts do."""

    def save_tiles(self, facts: DataFrame, days: Collection[int]) -> dict[int, Table]:
        """One table for each of the `days`, which are those that the facts hold."""


@dataclass(frozen=True)
class SessionTable(Table):
    rows: DataFrame

    @classmethod
    def of(cls, rows: DataFrame) -> Self:
        return cls(dict(rows.dtypes), rows)

    def read(self, *others: Self) -> DataFrame:
        return union(table.rows.select(*self.types) for table in (self, *others))


class SessionStorage:
    def save(self, name: str, rows: DataFrame, compact: bool = False) -> Table:
        return SessionTable.of(materialize(rows))

    def save_tiles(self, facts: DataFrame, days: Collection[int]) -> dict[int, Table]:
        kept = materialize(facts)
        return {day: SessionTable.of(kept.where(f"{c.DAY} = {day}")) for day in days}


class LazyStorage(SessionStorage):
    """Computes a table only when it is read."""

    def save(self, name: str, rows: DataFrame, compact: bool = False) -> Table:
        return SessionTable.of(rows)


def read_all(tables: Iterable[Table]) -> list[DataFrame]:
    """One frame for each distinct set of columns."""
    alike = defaultdict(list)
    for table in tables:
        alike[frozenset(table.types.items())].append(table)
    return [first.read(*others) for first, *others in alike.values()]
