"""`rank`, `report` and `export`, for the command line and `Job`. None of them computes on Spark."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coec_spark.config import Config
from coec_spark.report.export import Export
from coec_spark.report.published import Published
from coec_spark.report.ranking import ranked_rows

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Ranking:
    title: str
    rows: list[dict[str, Any]]


def rank(
    config: Config,
    key: str,
    *,
    where: str | None = None,
    by: str | None = None,
    candidates: Sequence[object] = (),
    cautious: bool = False,
    action: str | None = None,
    half_life: str | None = None,
    top: int = 20,
    spark: "SparkSession | None" = None,
) -> Ranking:
    table = Published(config, spark).table(key, action, half_life, by)
    rows = ranked_rows(table, where, list(map(str, candidates)), top, cautious)
    return Ranking(f"{key} {'cautiously ' * cautious}by {table.by}, as of {table.as_of}", rows)


def report(
    config: Config,
    to: Path,
    *,
    key: str | None = None,
    query: str | None = None,
    action: str | None = None,
    half_life: str | None = None,
    spark: "SparkSession | None" = None,
) -> None:
    from coec_spark.report.page import render  # the charts take a second to import

    page = render(Published(config, spark), key, query, action, half_life)
    to.parent.mkdir(parents=True, exist_ok=True)
    to.write_text(page, encoding="utf-8")


def export(
    config: Config,
    form: str,
    to: Path,
    *,
    key: str | None = None,
    by: Sequence[str] | str = (),
    where: str | None = None,
    action: str | None = None,
    half_life: str | None = None,
    index: str | None = None,
    spark: "SparkSession | None" = None,
) -> dict[Path, int]:
    return Export(
        published=Published(config, spark),
        key=key,
        action=action,
        half_life=half_life,
        by=by.split(",") if isinstance(by, str) else by or (),
        where=where,
        index=index,
    ).write(form, to)
