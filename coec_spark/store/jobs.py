"""The commands that read a config's sources and write to its output. Each returns a summary."""

import json
import math

from pyspark.sql import SparkSession

from coec_spark.config import Config
from coec_spark.config.sections import Source
from coec_spark.days import spans
from coec_spark.errors import ConfigError, DataError
from coec_spark.logs.fixed_curve import read_fixed_curve
from coec_spark.logs.read import read_logs, read_source
from coec_spark.logs.stamps import stamps_of
from coec_spark.pipeline import evaluate as evaluation
from coec_spark.pipeline import training
from coec_spark.pipeline import update as updating
from coec_spark.pipeline.carry import Storage
from coec_spark.pipeline.fit import fit_model
from coec_spark.pipeline.prepare import prepare
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.state import State
from coec_spark.pipeline.summary import Summary, of_model
from coec_spark.pipeline.update import Result
from coec_spark.store.publisher import Publisher
from coec_spark.store.snapshots import SUCCESS, Snapshots


def check(spark: SparkSession, config: Config) -> Summary:
    with Stages()("Checking the log"):
        if config.curve.method == "fixed":
            read_fixed_curve(spark, config)
        log = prepare(read_logs(spark, config), config, None)
        return log.summary() | {"cells": len(log.audit.cells.drop_duplicates())}


def curve(spark: SparkSession, config: Config, as_of: int | None) -> Summary:
    publisher, stage = Publisher(spark, config), Stages()
    with publisher.working():
        with stage("Checking the log"):
            log = prepare(read_logs(spark, config), config, as_of)
        with stage("Fitting the model"):
            model = fit_model(log, None, log.as_of)
        publisher.stage_model(model)
        publisher.commit(model.as_of, None, None)
    return (
        log.summary() | of_model(model) | {"output": config.output.path, "timings": stage.seconds}
    )


def run(spark: SparkSession, config: Config, as_of: int | None, fit: bool = True) -> Summary:
    """Replaces the state too, unless that would lose days which only the state still holds."""
    publisher = Publisher(spark, config)
    with publisher.working():
        logs = read_logs(spark, config)
        result = updating.run(logs, config, as_of, None if fit else publisher.model_for)
        if lost := _days_lost(publisher.state(), result.state, config):
            result.summary["warnings"].append(
                f"this run lacks {spans(lost)}, so the state that `coec update` carries was kept"
            )
        return _publish(publisher, result, new_models=int(fit), with_state=not lost)


def update(
    spark: SparkSession,
    config: Config,
    as_of: int | None,
    rebuild: bool = False,
    forget: bool = False,
) -> Summary:
    publisher = Publisher(spark, config)
    with publisher.working():
        stored = publisher.state()
        state = None if rebuild or not config.timed else stored
        as_of = updating.update_day(config, state, as_of)
        since = (
            state.first_day_read(config, as_of) if state and not state.new_keys(config) else None
        )
        # Stamped before it is read, so that a file which comes in between is noticed next time.
        storage = Storage(publisher.keep, stamps_of(spark, config, since))
        result = updating.update(read_logs(spark, config, since), config, state, as_of, storage)
        if state is None and (lost := _days_lost(stored, result.state, config)):
            if not forget:
                raise DataError(
                    f"the stored sums hold {spans(lost)}, which this rebuild lacks in whole or in "
                    "part. Restore those rows to the log, or add --forget to go on without them. "
                    "A new time zone or `list` also changes a day's rows, and needs --forget."
                )
            result.summary["warnings"].append(f"dropped what the log lacks of {spans(lost)}")
        if state and publisher.is_current(state.as_of) and _same(state, result.state):
            publisher.commits.abandon()
            return result.summary | {"output": config.output.path, "unchanged": True}
        new_models = len(result.state.models) - (len(state.models) if state else 0)
        return _publish(publisher, result, new_models, with_state=True)


def training_set(
    spark: SparkSession, config: Config, rows: str, timestamp: str, to: str, lag: str
) -> Summary:
    target = Snapshots(to, spark)
    if target.files.isfile(target.root) or target.names():
        raise ConfigError(f"--to: {to} is not empty; delete it, or choose another folder")
    given = read_source(spark, "--rows", Source(path=[rows]), config.words | {timestamp.casefold()})
    built = training.training_set(read_logs(spark, config), config, given, timestamp, lag)
    with Stages(built.summary["timings"])("Writing"):
        built.rows.write.mode("append").parquet(target.uri())
        target.write(b"", SUCCESS)
    return built.summary | {"output": to}


def evaluate(spark: SparkSession, config: Config) -> Summary:
    scores = evaluation.evaluate(read_logs(spark, config), config)
    return {"scores": json.loads(scores.to_json(orient="records", double_precision=15))}


def _publish(publisher: Publisher, result: Result, new_models: int, with_state: bool) -> Summary:
    summary, models = result.summary, result.state.models
    with Stages(summary["timings"])("Writing"):
        for model in models[len(models) - new_models :]:
            publisher.stage_model(model)
        publisher.stage_result(result, with_state)
    publisher.commit(result.state.as_of, summary, result.state if with_state else None)
    return summary | {"output": publisher.config.output.path}


def _days_lost(old: State | None, new: State, config: Config) -> list[int]:
    if old is None or not (config.timed and old.settled_before):
        return []
    return old.days_missing_from(new.days, new.rows, config)


def _same(old: State, new: State) -> bool:
    """The same day, with the same facts; sums of money may differ in their last digits."""
    carried = all(new.open_days.get(day) is stored for day, stored in old.open_days.items())
    return (
        carried
        and (old.day, old.days.keys()) == (new.day, new.days.keys())
        and all(
            math.isclose(count, new.days[day][name], rel_tol=1e-12)
            for day, counts in old.days.items()
            for name, count in counts.items()
        )
    )
