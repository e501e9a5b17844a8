"""Finds the few rows that share their values with another, so that only those need a sort."""

from dataclasses import dataclass
from typing import Self

from pyspark.sql import DataFrame

from coec_spark.engine.materialize import materialize
from coec_spark.frames import broadcast_if_small, union

_HASH = "_hash"


@dataclass(frozen=True)
class Repeats:
    """Only hashes are shuffled. Rows whose hashes collide are sorted too, which does no harm."""

    hashed: str  # SQL for a row's hash; null for one that cannot repeat
    hashes: DataFrame
    count: int

    @classmethod
    def of(cls, hashed: str, *frames: DataFrame) -> Self:
        """The hashes that repeat within any one of the frames."""
        repeated = materialize(union(_repeated(frame, hashed) for frame in frames))
        count = repeated.count()
        return cls(hashed, broadcast_if_small(repeated, count), count)

    def among(self, rows: DataFrame) -> DataFrame:
        return join_by_hash(rows, self.hashed, self.hashes, "left_semi")

    def all_but(self, rows: DataFrame) -> DataFrame:
        return join_by_hash(rows, self.hashed, self.hashes, "left_anti") if self.count else rows


def join_by_hash(rows: DataFrame, hashed: str, hashes: DataFrame, how: str) -> DataFrame:
    """A semi or anti join of the rows with one column of hashes."""
    with_hash = rows.selectExpr("*", f"{hashed} as {_HASH}")
    return with_hash.join(hashes.toDF(_HASH), _HASH, how).drop(_HASH)


def _repeated(rows: DataFrame, hashed: str) -> DataFrame:
    """Hashes hardly repeat, so counting before the shuffle would only cost."""
    hashes = rows.selectExpr(f"{hashed} as {_HASH}").where(f"{_HASH} is not null")
    return hashes.repartition(_HASH).groupBy(_HASH).count().where("count > 1").select(_HASH)
