"""The jobs on DataFrames, in the caller's session, whose settings are left as they were."""

from dataclasses import replace
from datetime import date

from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.days import to_day
from coec_spark.logs.clean import Logs
from coec_spark.pipeline import evaluate as evaluation
from coec_spark.pipeline import training
from coec_spark.pipeline import update as updating
from coec_spark.pipeline.carry import Storage
from coec_spark.pipeline.fit import fit_model
from coec_spark.pipeline.prepare import prepare
from coec_spark.pipeline.state import State
from coec_spark.pipeline.update import Result
from coec_spark.spark import from_pandas, materialize, settled

__all__ = ["Logs", "Model", "Result", "State", "evaluate", "fit", "run", "training_set", "update"]


def fit(logs: Logs | DataFrame, config: Config, as_of: date | str | None = None) -> Model:
    """The curve, K and the priors, from the days before `as_of`."""
    logs = _logs(logs)
    with settled(logs.spark, config.timezone):
        log = prepare(logs, config, _day(as_of))
        return fit_model(log, None, log.as_of)


def run(
    logs: Logs | DataFrame,
    config: Config,
    as_of: date | str | None = None,
    model: Model | None = None,
) -> Result:
    """Feature tables from the whole log, valued by `model` or by one fitted now."""
    logs = _logs(logs)
    with settled(logs.spark, config.timezone):
        return _detached(
            updating.run(logs, config, _day(as_of), (lambda _: model) if model else None)
        )


def update(
    logs: Logs | DataFrame, config: Config, state: State | None, as_of: date | str | None = None
) -> Result:
    """Adds the open days to `state`, an earlier result's. With no state it is `run`."""
    logs = _logs(logs)
    with settled(logs.spark, config.timezone):
        return _detached(updating.update(logs, config, state, _day(as_of), Storage()))


def training_set(
    logs: Logs | DataFrame, config: Config, rows: DataFrame, timestamp: str = "ts", lag: str = "0h"
) -> DataFrame:
    """`rows`, each with every key's features as of its own day: its time, less the lag."""
    logs = _logs(logs)
    with settled(logs.spark, config.timezone):
        return training.training_set(logs, config, rows, timestamp, lag).rows


def evaluate(logs: Logs | DataFrame, config: Config) -> DataFrame:
    """Held-out loss and calibration by key, action, half-life and method."""
    logs = _logs(logs)
    with settled(logs.spark, config.timezone):
        return from_pandas(logs.spark, evaluation.evaluate(logs, config))


def _logs(logs: Logs | DataFrame) -> Logs:
    return logs if isinstance(logs, Logs) else Logs(logs)


def _day(as_of: date | str | None) -> int | None:
    return None if as_of is None else to_day(as_of)


def _detached(result: Result) -> Result:
    """Bad rows are found again in the log, which must happen under our settings."""
    return replace(result, rejected=materialize(result.rejected))
