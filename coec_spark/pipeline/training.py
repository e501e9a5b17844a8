"""Gives each labelled row the features that a daily update would have served on its day."""

from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.config.sections import ALL
from coec_spark.curve.model import Model
from coec_spark.days import to_date
from coec_spark.engine.materialize import materialize
from coec_spark.errors import ConfigError, DataError
from coec_spark.facts.clean import Logs
from coec_spark.facts.labelled import read_labelled
from coec_spark.features.daily import MODEL, daily_evidence, model_of_row, with_model
from coec_spark.features.score import default_value, score
from coec_spark.features.serving import SEEN, served_columns, with_evidence, with_features
from coec_spark.features.timeline import MAX_HALF_LIVES
from coec_spark.features.value import value
from coec_spark.pipeline.fit import daily_models
from coec_spark.pipeline.stages import Stages
from coec_spark.pipeline.unmatched_rows import refuse_unmatched
from coec_spark.pipeline.whole_log import check_whole_log


@dataclass(frozen=True)
class TrainingSet:
    rows: DataFrame
    summary: dict[str, Any]


def training_set(
    logs: Logs, config: Config, rows: DataFrame, timestamp: str, lag: str
) -> TrainingSet:
    if not config.timed:
        raise ConfigError("impressions.timestamp: a training set needs the time of each impression")
    stage, tomorrow = Stages(), config.clock.now() + 1
    with stage("Checking the rows"):
        labelled = read_labelled(lambda: logs, config, rows, timestamp, lag)
        if not labelled.days:
            raise DataError("rows: there are none with a time")
    with stage("Checking the log"):
        start, end = min(labelled.days[0], tomorrow), min(labelled.days[-1], tomorrow)
        log, facts = check_whole_log(logs, config, end, may_be_empty=True, first_update=start)
        usable = log.ledger.usable(None, tomorrow)
        if (known := usable.loc[usable[c.SHOWN] > 0, c.KNOWN]).empty:
            raise DataError("impressions: the log is empty")
        first = max(start, int(known.min()) + 1)
        _refuse_long_span(config, min(end, int(known.max()) + 1) - first)
    with stage("Fitting the models"):
        models = daily_models(facts, first, end)
    valued = value(facts.rows.where(f"{c.DAY} < {end}"), facts.cells, models, config)
    last_known = int(log.ledger.entries[c.KNOWN].max())

    def features_of(key: str, asked: DataFrame) -> DataFrame:
        with stage(f"Counting {key}"):
            by_key = daily_evidence(valued, last_known, asked, config, key, models)
            return materialize(_features(asked, by_key, config, key, models))

    keyed = labelled.typed_like(dict(facts.rows.dtypes))
    joined, matched = with_features(keyed, config, features_of, [c.AS_OF])
    counts = labelled.tally.summary()
    refuse_unmatched(labelled, facts.rows, config, matched)
    summary = log.summary() | {
        "training_rows": counts["read"],
        "rows_without_a_time": counts["rejected"],
        "match_rate": {key: rows / counts["read"] for key, rows in matched.items()},
        "models": [str(model.as_of) for model in models],
        "timings": stage.seconds,
    }
    return TrainingSet(joined.selectExpr(*labelled.given, *served_columns(config)), summary)


def _features(
    asked: DataFrame, by_key: dict[str, DataFrame], config: Config, key: str, models: list[Model]
) -> DataFrame:
    """`asked` with SEEN, and the features on each row's AS_OF."""
    dated, kept = with_model(asked, models), [*asked.columns, SEEN]
    found = with_evidence(dated, by_key, config, key, model_of_row(models), [c.AS_OF, MODEL])
    models = [_before_any_data(models[0]), *models]
    scored = score(with_model(found.drop(MODEL), models), config, key, model_of_row(models), kept)
    features = (f"if({SEEN}, {n}, {default_value(n, config)}) as {n}" for n in c.features(config))
    return scored.selectExpr(*kept, *features)


def _before_any_data(model: Model) -> Model:
    """A model that has learnt nothing, for rows older than the log."""
    ones, zeros = dict.fromkeys(model.ripe, 1.0), dict.fromkeys(model.ripe, 0.0)
    return replace(model, as_of=to_date(0), dispersion=ones, mean_rate=zeros, priors={})


def _refuse_long_span(config: Config, days: int) -> None:
    for half_life in config.half_lives:
        if half_life != ALL and days > MAX_HALF_LIVES * config.clock.length(half_life):
            raise ConfigError(
                f"the rows span {days // config.clock.per_day:,} days, more than "
                f"{MAX_HALF_LIVES} times the half-life {half_life}; build the training set in parts"
            )
