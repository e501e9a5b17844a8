"""The `coec` command. Each command imports what it needs, so that the light ones start quickly."""

import io
import json
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from coec_spark.cli import published, show
from coec_spark.cli.arguments import AsOf, ConfigPath, checked_date, listed
from coec_spark.cli.compute import Compute, computes
from coec_spark.days import day_range, in_days
from coec_spark.errors import CoecError
from coec_spark.locations import absolute

app = Typer(
    help="Clicks over expected clicks: ranking features without position bias.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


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
    compute.run(config, lambda job: job.run())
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
    with compute.session(None) as spark:
        from coec_spark.job import Job

        unknown = Job.init(log, to, spark)
    if compute.as_json:
        print(json.dumps({"config": str(to), "to_fill_in": unknown}))
    else:
        advice = f"Fill in {' and '.join(unknown)}" if unknown else "Check its guesses"
        show.line(f"Wrote {to}. {advice}, then: coec run {to}")


@app.command()
@computes
def check(compute: Compute, config: ConfigPath) -> None:
    """Check the config and the data, and publish nothing."""
    compute.run(config, lambda job: job.check())


@app.command()
@computes
def run(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Fit the model and build the feature tables."""
    compute.run(config, lambda job: job.run(as_of))


@app.command()
@computes
def curve(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Fit and publish the model."""
    compute.run(config, lambda job: job.curve(as_of))


@app.command()
@computes
def features(compute: Compute, config: ConfigPath, as_of: AsOf = None) -> None:
    """Build the feature tables with the newest model not later than their date."""
    compute.run(config, lambda job: job.run(as_of, fit=False))


@app.command()
@computes
def update(
    compute: Compute,
    config: ConfigPath,
    as_of: AsOf = None,
    redo: Annotated[
        list[str] | None,
        Option(metavar="DATE[..DATE]", help="Count these days afresh, and mend what they reached."),
    ] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Count the whole log afresh.")] = False,
    forget: Annotated[
        bool, Option("--forget", help="Let a rebuild drop days the log has lost.")
    ] = False,
) -> None:
    """The scheduled job: add the new days to what is published."""
    for days in redo or []:
        day_range(days)
    compute.run(config, lambda job: job.update(as_of, redo=redo, rebuild=rebuild, forget=forget))


@app.command()
@computes
def backfill(
    compute: Compute,
    config: ConfigPath,
    start: Annotated[
        str, Option("--from", metavar="DATE", callback=checked_date, help="The first date.")
    ],
    until: Annotated[str, Option(metavar="DATE", callback=checked_date, help="The last date.")],
) -> None:
    """Publish a snapshot for each date, as a daily update would have."""
    compute.run(config, lambda job: job.backfill(start, until))


@app.command()
@computes
def erase(
    compute: Compute,
    config: ConfigPath,
    column: Annotated[str, Option(metavar="COL", help="The column, as the config names it.")],
    values: Annotated[list[str], Option(metavar="A,B", help="The values to remove.")],
) -> None:
    """Remove users or items from all that is stored, for good."""
    compute.run(config, lambda job: job.erase(column, listed(values)))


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
    compute.run(config, lambda job: job.training_set(rows, timestamp, to, lag), [absolute(rows)])


@app.command()
@computes
def evaluate(
    compute: Compute,
    config: ConfigPath,
    diversity: Annotated[
        str | None, Option(metavar="COLUMN", help="Count its values at the top of the page.")
    ] = None,
) -> None:
    """Say which key to use, and what reordering by it would earn."""
    compute.run(config, lambda job: job.evaluate(diversity=diversity))


for command in (published.rank, published.report, published.export):
    app.command()(command)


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
