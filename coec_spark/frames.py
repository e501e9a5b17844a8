"""Small helpers for DataFrames, and for running their jobs side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from coec_spark import sql
from coec_spark.errors import ConfigError

_MAX_BROADCAST_VALUES = 10_000_000

T = TypeVar("T")
U = TypeVar("U")


def require_spark_frame(name: str, given: object) -> None:
    """Classic and Connect frames share no class before Spark 4."""
    if not (kind := type(given)).__module__.startswith("pyspark.sql"):
        raise ConfigError(
            f"{name}: expected a Spark DataFrame, found {kind.__module__.partition('.')[0]}'s "
            f"{kind.__name__}; convert a pandas frame with spark.createDataFrame(frame)"
        )


def aggregate(frame: DataFrame, by: Iterable[str], expressions: Iterable[str]) -> DataFrame:
    return frame.groupBy(*by).agg(*map(F.expr, expressions))


def total(frame: DataFrame, by: Iterable[str], columns: Iterable[str]) -> DataFrame:
    return aggregate(frame, by, (f"sum({column}) as {column}" for column in columns))


def no_rows(spark: SparkSession, types: Mapping[str, str]) -> DataFrame:
    return spark.range(0).selectExpr(*(f"cast(null as {k}) as {n}" for n, k in types.items()))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """By name. A column that a frame lacks becomes a null of that column's type."""
    first, *others = listed = list(frames)
    if not others:
        return first
    types = {field.name.casefold(): field for frame in listed for field in frame.schema}

    def completed(frame: DataFrame) -> DataFrame:
        present = {name.casefold() for name in frame.columns}
        nulls = {
            field.name: F.lit(None).cast(field.dataType)
            for name, field in types.items()
            if name not in present
        }
        # A cast may make nested fields nullable, and both sides must agree on that.
        nested = {
            field.name: F.col(sql.name(field.name)).cast(field.dataType)
            for field in frame.schema
            if sql.is_nested(field.dataType.simpleString())
        }
        return frame.withColumns(nested | nulls) if nested or nulls else frame

    return _union_in_halves(list(map(completed, listed)))


def _union_in_halves(frames: list[DataFrame]) -> DataFrame:
    """A balanced tree, as a plan may be only about 50 steps deep."""
    if not (half := len(frames) // 2):
        return frames[0]
    first, second = _union_in_halves(frames[:half]), _union_in_halves(frames[half:])
    return first.unionByName(second, allowMissingColumns=True)


def null_safe_join(left: DataFrame, right: DataFrame, on: Sequence[str], how: str) -> DataFrame:
    """A null matches a null. The columns `on` are the left side's."""
    renamed = {name: f"_right{name}" for name in on}
    same = " and ".join(f"{name} <=> {other}" for name, other in renamed.items())
    return left.join(right.withColumnsRenamed(renamed), F.expr(same), how).drop(*renamed.values())


def broadcast_if_small(frame: DataFrame, rows: int) -> DataFrame:
    """By its rows times its columns, with one more column for the hash table's overhead."""
    is_small = rows * (len(frame.columns) + 1) <= _MAX_BROADCAST_VALUES
    return frame.hint("broadcast") if is_small else frame


def in_parallel(*jobs: Callable[[], Any]) -> list[Any]:
    return parallel_map(lambda job: job(), jobs)


def parallel_map(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Runs Spark jobs side by side, so that one is planned while another computes.

    No two may read the log. Spark evaluates a local DataFrame's SQL while it plans, and some of
    its functions, such as `to_json`, are not safe in two threads.
    """
    context = copy_context()
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
