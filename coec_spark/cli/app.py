"""The `coec` command. Each command imports what it needs, so that the light ones start quickly."""

import io
import json
import os
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from coec_spark.cli import show
from coec_spark.cli.compute import Compute, computes
from coec_spark.config import Config
from coec_spark.days import in_days, to_day
from coec_spark.errors import CoecError

app = Typer(
    help="Clicks over expected clicks: ranking features without position bias.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ConfigPath = Annotated[str, Argument(metavar="CONFIG", help="A TOML file.")]
AsOf = Annotated[str | None, Option(metavar="DATE", help="Count the days before this one.")]
Key = Annotated[str | None, Option(help="A key of the config.")]
Action = Annotated[str | None, Option(help="Default: the first action.")]
HalfLife = Annotated[str | None, Option(help="Default: the last half-life.")]
By = Annotated[str | None, Option(metavar="STAT", help="A stat or a feature. Default: score.")]


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"
    judgments = "opensearch-judgments"
    bulk = "opensearch-bulk"


def _version(wanted: bool) -> None:
    if wanted:
        print(f"coec-spark {version('coec-spark')}")
        raise Exit


@app.callback()
def options(
    _: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
@computes
def demo(
    compute: Compute, folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("coec-demo")
) -> None:
    """Simulate a small shop, run it, and show one query before and after."""
    from coec_spark.cli.demo import before_and_after, set_up

    config = set_up(folder)
    compute.run("run", config, None)
    if not compute.as_json:
        before_and_after(folder, config)


@app.command()
@computes
def init(
    compute: Compute,
    log: Annotated[str, Argument(help="A file, folder, glob or URI.")],
    to: Annotated[Path, Option(help="The config to write.")] = Path("coec.toml"),
) -> None:
    """Write a starter config from a log's columns."""
    from coec_spark.cli.starter import write_starter

    unknown = compute.result(None, lambda spark: write_starter(spark, _located(log), to))
    if compute.as_json:
        print(json.dumps({"config": str(to), "to_fill_in": unknown}))
    else:
        advice = f"Fill in {' and '.join(unknown)}" if unknown else "Check its guesses"
        show.line(f"Wrote {to}. {advice}, then: coec run {to}")


@app.command()
@computes
def check(compute: Compute, config: ConfigPath) -> None:
    """Check the config and the data, and publish nothing."""
    compute.run("check", Config.load(config))


@app.command()
@computes
def run(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Fit the model and build the feature tables."""
    compute.run("run", Config.load(config), _day(as_of))


@app.command()
@computes
def curve(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Fit and publish the model."""
    compute.run("curve", Config.load(config), _day(as_of))


@app.command()
@computes
def features(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Build the feature tables with the newest model not later than their date."""
    compute.run("run", Config.load(config), _day(as_of), fit=False)


@app.command()
@computes
def update(
    compute: Compute,
    config: ConfigPath,
    as_of: AsOf = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Count the whole log afresh.")] = False,
    forget: Annotated[
        bool, Option("--forget", help="Let a rebuild drop days the log has lost.")
    ] = False,
) -> None:
    """The scheduled job: add the new days to what is published."""
    compute.run("update", Config.load(config), _day(as_of), rebuild, forget)


@app.command()
@computes
def training_set(
    compute: Compute,
    config: ConfigPath,
    rows: Annotated[str, Option(metavar="PATH", help="The labelled rows.")],
    timestamp: Annotated[str, Option(metavar="COL", help="Their time column.")],
    to: Annotated[str, Option(metavar="PATH", help="A new folder for the Parquet files.")],
    lag: Annotated[str, Option(help="How long after midnight features are served.")] = "0h",
) -> None:
    """Give each row the features as of its own day."""
    in_days(lag)
    rows, to = _located(rows), _located(to)
    compute.run("training_set", Config.load(config), rows, timestamp, to, lag, reads=[rows])


@app.command()
@computes
def evaluate(compute: Compute, config: ConfigPath) -> None:
    """Score the features on later, held-out days beside the baselines."""
    compute.run("evaluate", Config.load(config))


@app.command()
def rank(
    config: ConfigPath,
    key: Annotated[str, Option(help="A key of the config.")],
    where: Annotated[str | None, Option(metavar="SQL", help="As in \"query = 'jeans'\".")] = None,
    by: By = None,
    candidates: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="Values of the key's last column to reorder."),
    ] = None,
    action: Action = None,
    half_life: HalfLife = None,
    top: Annotated[int, Option(min=1, help="Rows to list, without --candidates.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List by score, with the reasons."""
    from coec_spark.report.published import Published
    from coec_spark.report.ranking import rank

    table = Published(Config.load(config)).table(key, action, half_life, by)
    rows = rank(table, where, candidates or [], top)
    if as_json:
        print(json.dumps(rows, indent=2, default=str))
    elif rows:
        show.table(rows, f"{key} by {table.by}, as of {table.as_of}")
    else:
        show.line("No rows match.")


@app.command()
def report(
    config: ConfigPath,
    to: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    query: Annotated[str | None, Option(help="The query to show. Default: the most shown.")] = None,
    action: Action = None,
    half_life: HalfLife = None,
) -> None:
    """Write one offline page of charts."""
    from coec_spark.report.page import render
    from coec_spark.report.published import Published

    page = render(Published(Config.load(config)), query, action, half_life)
    to.parent.mkdir(parents=True, exist_ok=True)
    to.write_text(page, encoding="utf-8")
    show.line(f"Wrote {to}")


@app.command()
def export(
    config: ConfigPath,
    form: Annotated[Format, Option("--format")],
    to: Annotated[
        Path, Option(metavar="PATH", help="A file; a folder for every key as csv or jsonl.")
    ],
    key: Key = None,
    by: By = None,
    action: Action = None,
    half_life: HalfLife = None,
    index: Annotated[str | None, Option(help="The index of the bulk updates.")] = None,
) -> None:
    """Write the newest features for another system."""
    from coec_spark.report.export import export
    from coec_spark.report.published import Published

    published = Published(Config.load(config))
    for path, rows in export(published, form, to, key, index, action, half_life, by).items():
        show.line(f"Wrote {rows:,} rows to {path}")


def main(*command: str) -> None:
    """A job script names its command, and passes on its own arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log's text may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app([*command, *sys.argv[1:]], prog_name="coec")
    except Exception as error:
        if os.environ.get("COEC_TRACEBACK"):
            raise
        if isinstance(error, CoecError):
            show.line(f"error: {error}", "red", error=True)
            sys.exit(error.exit_status)
        lines = [text for text in str(error).splitlines() if not text.lstrip().startswith("at ")]
        show.line(f"error: {type(error).__name__}: " + "\n".join(lines[:8]), "red", error=True)
        show.line("Set COEC_TRACEBACK=1 for the whole trace.", "dim", error=True)
        sys.exit(1)


def _day(as_of: str | None) -> int | None:
    return None if as_of is None else to_day(as_of)


def _located(path: str) -> str:
    return path if ":/" in path else str(Path(path).absolute())
