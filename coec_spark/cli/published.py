"""The commands on published features. They start no Spark."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from coec_spark.cli import show
from coec_spark.cli.arguments import Action, By, ConfigPath, HalfLife, Key, listed
from coec_spark.config import Config


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    redis = "redis"
    judgments = "opensearch-judgments"
    bulk = "opensearch-bulk"


def rank(
    config: ConfigPath,
    key: Annotated[str, Option(help="A key of the config.")],
    where: Annotated[str | None, Option(metavar="SQL", help="As in \"query = 'jeans'\".")] = None,
    by: By = None,
    candidates: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="Values of the key's last column to reorder."),
    ] = None,
    cautious: Annotated[
        bool,
        Option("--cautious", help="Keep their order, except where the evidence contradicts it."),
    ] = False,
    action: Action = None,
    half_life: HalfLife = None,
    top: Annotated[int, Option(min=1, help="Rows to list, without --candidates.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List by score, with the reasons."""
    from coec_spark.report.commands import rank

    ranking = rank(
        Config.load(config),
        key,
        where=where,
        by=by,
        candidates=listed(candidates or []),
        cautious=cautious,
        action=action,
        half_life=half_life,
        top=top,
    )
    if as_json:
        print(json.dumps(ranking.rows, indent=2, default=str))
    elif ranking.rows:
        show.table(ranking.rows, ranking.title)
    else:
        show.line("No rows match.")


def report(
    config: ConfigPath,
    to: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    key: Key = None,
    query: Annotated[str | None, Option(help="The query to show. Default: the most shown.")] = None,
    action: Action = None,
    half_life: HalfLife = None,
) -> None:
    """Write one offline page of charts."""
    from coec_spark.report.commands import report

    report(Config.load(config), to, key=key, query=query, action=action, half_life=half_life)
    show.line(f"Wrote {to}")


def export(
    config: ConfigPath,
    form: Annotated[Format, Option("--format")],
    to: Annotated[
        Path, Option(metavar="PATH", help="A file; a folder for every key as csv or jsonl.")
    ],
    key: Key = None,
    by: Annotated[
        list[str] | None, Option(metavar="STAT,...", help="For OpenSearch. Default: score.")
    ] = None,
    where: Annotated[str | None, Option(metavar="SQL", help="The rows to keep.")] = None,
    action: Action = None,
    half_life: HalfLife = None,
    index: Annotated[str | None, Option(help="OpenSearch's index, or a prefix for Redis.")] = None,
) -> None:
    """Write the newest features for another system."""
    from coec_spark.report.commands import export

    written = export(
        Config.load(config),
        form,
        to,
        key=key,
        by=listed(by or []),
        where=where,
        action=action,
        half_life=half_life,
        index=index,
    )
    for path, rows in written.items():
        show.line(f"Wrote {rows:,} rows to {path}")
