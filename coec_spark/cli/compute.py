"""What every command that computes has in common: its options, its session and its summary."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from coec_spark.cli import show
from coec_spark.config import Config
from coec_spark.errors import ConfigError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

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

    def result(
        self,
        config: Config | None,
        job: Callable[["SparkSession"], Any],
        reads: Sequence[str] = (),
        recurring: bool = False,
    ) -> Any:
        from coec_spark.cli.progress import progress
        from coec_spark.cli.session import is_submitted, session
        from coec_spark.spark import settled

        if malformed := [setting for setting in self.conf or [] if "=" not in setting]:
            raise ConfigError(f"--conf: expected KEY=VALUE, found {malformed[0]!r}")
        sail = self.engine == Engine.sail
        if sum([bool(self.master), bool(self.remote), sail]) > 1:
            raise ConfigError("choose one of --master, --remote and --engine sail")
        conf = dict(setting.split("=", 1) for setting in self.conf or [])
        with (
            progress(silent=self.as_json and is_submitted()),  # spark-submit merges the streams
            session(self.master, self.remote, sail, conf, config, reads, recurring) as spark,
            settled(spark, config.timezone if config else "UTC"),
        ):
            return job(spark)

    def run(
        self, job: str, config: Config, *arguments: Any, reads: Sequence[str] = (), **options: Any
    ) -> None:
        """Runs one of `store.jobs`, which is imported only now, and shows its summary."""

        def work(spark: "SparkSession") -> Any:
            from coec_spark.store import jobs

            return getattr(jobs, job)(spark, config, *arguments, **options)

        summary = self.result(config, work, reads, recurring=job == "update")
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
