"""The jobs as functions of DataFrames. They publish nothing, and keep state in the session."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import pandas as pd
from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.engine.materialize import materialize
from coec_spark.engine.settings import pinned_settings
from coec_spark.evaluation.reorder import reorder_cautiously
from coec_spark.facts.clean import Logs
from coec_spark.job import Job
from coec_spark.pipeline.evaluate import evaluate as _evaluate
from coec_spark.pipeline.fit import fit_model
from coec_spark.pipeline.propensities import propensities as _propensities
from coec_spark.pipeline.result import Result
from coec_spark.pipeline.run import run as _run
from coec_spark.pipeline.state import State
from coec_spark.pipeline.storage import LazyStorage, SessionStorage
from coec_spark.pipeline.training import training_set as _training_set
from coec_spark.pipeline.update import update as _update
from coec_spark.pipeline.whole_log import check_whole_log
from coec_spark.store.scratch import lasting_scratch

__all__ = [
    "Job",
    "Logs",
    "Model",
    "Result",
    "State",
    "evaluate",
    "fit",
    "propensities",
    "reorder_cautiously",
    "run",
    "training_set",
    "update",
]


def fit(logs: Logs | DataFrame, config: Config, as_of: date | str | None = None) -> Model:
    """The curve, K and the priors, from the days before `as_of`."""
    logs = Logs.of(logs)
    with _working(logs, config):
        log, facts = check_whole_log(logs, config, config.clock.optional_day(as_of))
        _log(log.warnings)
        return fit_model(facts, None, log.as_of)


def run(
    logs: Logs | DataFrame,
    config: Config,
    as_of: date | str | None = None,
    model: Model | None = None,
) -> Result:
    """Feature tables from the whole log, valued by `model` or by one fitted now."""
    logs, model_for = Logs.of(logs), (lambda _: model) if model else None
    with _working(logs, config):
        return _with_rejected_rows(
            _run(logs, config, config.clock.optional_day(as_of), LazyStorage(), model_for)
        )


def update(
    logs: Logs | DataFrame, config: Config, state: State | None, as_of: date | str | None = None
) -> Result:
    """Adds the new and changed days to `state`, an earlier result's. Without one it starts anew."""
    given = Logs.of(logs)
    with _working(given, config):
        result = _update(
            lambda _: given, config, state, config.clock.optional_day(as_of), SessionStorage()
        )
        return _with_rejected_rows(result)


def training_set(
    logs: Logs | DataFrame, config: Config, rows: DataFrame, timestamp: str = "ts", lag: str = "0h"
) -> DataFrame:
    """`rows`, each with every key's features as of its own day: its time, less the lag."""
    logs = Logs.of(logs)
    with _working(logs, config):
        built = _training_set(logs, config, rows, timestamp, lag)
    _log(built.summary["warnings"])
    return built.rows


def evaluate(logs: Logs | DataFrame, config: Config) -> DataFrame:
    """Held-out loss and calibration by key, action, half-life and method."""
    logs = Logs.of(logs)
    with _working(logs, config):
        found = _evaluate(logs, config)
        _log(found["warnings"])
        return logs.spark.createDataFrame(
            pd.DataFrame(found["scores"]).astype({"calibration": float})
        )


def propensities(logs: Logs | DataFrame, config: Config, model: Model) -> DataFrame:
    """Each impression, with `<action>_expected` and `<action>_propensity` under the model."""
    logs = Logs.of(logs)
    with _working(logs, config):
        return materialize(_propensities(logs, config, model))


@contextmanager
def _working(logs: Logs, config: Config) -> Iterator[None]:
    with pinned_settings(logs.spark, config.timezone), lasting_scratch(logs.spark, config.output):
        yield


def _log(warnings: list[str]) -> None:
    """For the functions that return no summary."""
    for warning in warnings:
        logging.getLogger("coec_spark").warning(warning)


def _with_rejected_rows(result: Result) -> Result:
    """They are found by reading the log again, which must happen under the pinned settings."""
    return replace(result, rejected=materialize(result.rejected))
