"""The `coec` command. Each command imports what it needs, so that the light ones start quickly."""

import io
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.main import get_command

from coec_spark.cli import published, show
from coec_spark.cli.arguments import AsOf, ConfigPath, checked_date, listed
from coec_spark.cli.compute import Compute, computes
from coec_spark.cli.platforms import own_arguments
from coec_spark.days import in_seconds, parse_range
from coec_spark.errors import CoecError
from coec_spark.uris import absolute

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
    logs: Annotated[
        list[str], Argument(metavar="LOG...", help="Files, folders, globs or URIs, in any order.")
    ],
    to: Annotated[Path, Option(help="The config to write.")] = Path("coec.toml"),
    form: Annotated[
        str | None, Option("--format", help="As csv, json or parquet, if the names do not say.")
    ] = None,
    encoding: Annotated[str | None, Option(help="Of text that is not UTF-8.")] = None,
) -> None:
    """Write a starter config for some logs, and say what it guessed."""
    reading = {name: value for name, value in (("format", form), ("encoding", encoding)) if value}
    with compute.session(None) as spark:
        from coec_spark.job import Job

        proposed = Job.init(logs, to, spark, **reading)
    compute.show(proposed)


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
        parse_range(days)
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
    in_seconds(lag)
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
    """A job script names its command, and passes on its own arguments.

    A success returns, as Databricks takes any exit for a failure.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a log's text may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch([*command, *sys.argv[1:]])
    except SystemExit as stop:
        if stop.code:
            raise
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


def _dispatch(given: list[str]) -> None:
    group: Any = get_command(app)
    options, flags = set[str](), {"--help"}
    for command in (group, *group.commands.values()):
        for parameter in command.params:
            (flags if getattr(parameter, "is_flag", False) else options).update(parameter.opts)
    arguments, ignored = own_arguments(given, options, flags)
    if ignored:
        show.line(f"Left to the platform: {' '.join(ignored)}", "dim", error=True)
    group(arguments, prog_name="coec")
