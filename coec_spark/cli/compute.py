"""What every command that computes has in common: its options, its session and its summary."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from coec_spark.cli import show
from coec_spark.config import Config
from coec_spark.errors import ConfigError
from coec_spark.uris import scheme

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from coec_spark.job import Job

_PANEL = "Where it runs"


class Engine(StrEnum):
    spark = "spark"
    sail = "sail"


@dataclass(frozen=True)
class Compute:
    master: Annotated[
        str | None, Option(metavar="URL", help="A Spark master.", rich_help_panel=_PANEL)
    ] = None
    remote: Annotated[
        str | None, Option(metavar="sc://HOST", help="A Connect server.", rich_help_panel=_PANEL)
    ] = None
    engine: Annotated[Engine, Option(help="Sail needs no JVM.", rich_help_panel=_PANEL)] = (
        Engine.spark
    )
    conf: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A Spark setting.", rich_help_panel=_PANEL),
    ] = None
    as_json: Annotated[
        bool, Option("--json", help="Print the summary as JSON, and nothing else.")
    ] = False

    @contextmanager
    def session(
        self, config: Config | str | None, reads: Sequence[str] = ()
    ) -> Iterator["SparkSession"]:
        """`reads` are the paths that the command reads besides the config's."""
        from coec_spark.cli.progress import progress
        from coec_spark.engine.session import is_submitted, session

        if malformed := [setting for setting in self.conf or [] if "=" not in setting]:
            raise ConfigError(f"--conf: expected KEY=VALUE, found {malformed[0]!r}")
        sail = self.engine == Engine.sail
        if sum([bool(self.master), bool(self.remote), sail]) > 1:
            raise ConfigError("choose one of --master, --remote and --engine sail")
        conf = dict(setting.split("=", 1) for setting in self.conf or [])
        with (
            progress(silent=self.as_json and is_submitted()),  # spark-submit merges the streams
            session(self.master, self.remote, sail, conf, config, reads) as spark,
        ):
            yield spark

    def run(
        self,
        config: Config | str,
        command: Callable[["Job"], dict[str, Any]],
        reads: Sequence[str] = (),
    ) -> None:
        """Runs a command of `Job`, and shows its summary."""
        if isinstance(config, str) and not scheme(config):  # a URI may need Spark's file client
            config = Config.load(config)
        with self.session(config, reads) as spark:
            from coec_spark.job import Job

            summary = command(Job(config, spark))
        self.show(summary)

    def show(self, summary: dict[str, Any]) -> None:
        if self.as_json:
            print(json.dumps(summary, indent=2))
        else:
            show.summary(summary)


def computes(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the fields of Compute as options, and passes them as its first argument."""
    shared = signature(Compute).parameters

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(Compute(**{name: arguments.pop(name) for name in shared}), **arguments)

    parameters = [*list(signature(command).parameters.values())[1:], *shared.values()]
    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(with_options)["__signature__"] = signature(command).replace(parameters=keywords)
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return with_options
