"""The arguments that several commands share."""

import csv
from typing import Annotated

from typer import Argument, Option

from coec_spark.days import parse_date


def checked_date(text: str | None) -> str | None:
    """Refuses a mistyped date before Spark starts."""
    if text is not None:
        parse_date(text)
    return text


def listed(options: list[str]) -> list[str]:
    """Each option is a line of CSV, so that a value with a comma can be quoted."""
    return [value for row in csv.reader(options, skipinitialspace=True) for value in row]


ConfigPath = Annotated[str, Argument(metavar="CONFIG", help="A TOML file or URI; also --config.")]
AsOf = Annotated[
    str | None,
    Option(metavar="DATE", callback=checked_date, help="Count the days before this date or hour."),
]
Key = Annotated[str | None, Option(help="A key of the config.")]
Action = Annotated[str | None, Option(help="Default: the first action.")]
HalfLife = Annotated[str | None, Option(help="Default: the last half-life.")]
By = Annotated[str | None, Option(metavar="STAT", help="A stat or a feature. Default: score.")]
