"""Spark reduces the facts to bounded counts, and the driver fits the model to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.estimate import (
    UNIT,
    Evidence,
    estimate,
    index_sample,
    needs_sample,
    ripe_shown,
)
from coec_spark.curve.model import Model, Prior, prior_name
from coec_spark.curve.ripeness import fit_ripeness
from coec_spark.days import in_days
from coec_spark.features import sums
from coec_spark.features.hints import evidence, from_model
from coec_spark.features.score import learn_priors, prior_sample
from coec_spark.features.value import ripe, value
from coec_spark.logs.fixed_curve import read_fixed_curve
from coec_spark.pipeline.prepare import Prepared, between
from coec_spark.spark import aggregate, materialize, together

SAMPLE_IMPRESSIONS = 2_500_000
_SMALL_PARENT = 300_000  # rows of sums


def fit_model(log: Prepared, since: int | None, as_of: int) -> Model:
    """The curve and the priors, from the days between `since` and `as_of` alone."""
    model, config = fit_curve(log, since, as_of), log.config
    if not config.learns_priors:
        return model
    fine = count(log, [model], since, as_of)
    return weigh(sums.by_key(fine, config), config, model)[1]


def refit(log: Prepared, days: Sequence[int]) -> list[Model]:
    """A date whose window holds no impression keeps the model before it."""
    window = int(in_days(log.config.curve.window))
    return [fit_model(log, day - window, day) for day in days if log.audit.days(day - window, day)]


def count(
    log: Prepared, models: Sequence[Model], since: int | None, as_of: int, lot: str = "0"
) -> DataFrame:
    """Sums by all key columns together, as at `as_of`."""
    valued = value(between(log.facts, since, as_of), log.audit.cells, models, log.config)
    ripened = sums.ripened(valued, models[-1], log.config, as_of)
    return materialize(sums.finest(ripened, log.config, as_of, lot))


def weigh(
    by_key: Mapping[str, DataFrame], config: Config, model: Model
) -> tuple[dict[str, DataFrame], Model]:
    """Each key's evidence from its sums, and the model with any priors that it lacked."""
    totals = dict(by_key)
    lacking = [
        key
        for key in totals
        if config.learns_priors and prior_name(config, key) not in model.priors
    ]
    parents = {key.parent for key in config.keys.values() if config.scores}
    reused = [key for key in totals if key in parents or key in lacking]
    totals |= zip(reused, together(lambda key: materialize(totals[key]), reused), strict=True)
    sizes = dict(zip(reused, together(lambda key: totals[key].count(), reused), strict=True))
    small = [key for key in reused if key in parents and sizes[key] <= _SMALL_PARENT]
    pick = from_model(model)

    def learn(key: str) -> dict[str, Prior]:
        sampled = totals | {key: prior_sample(totals[key], sizes[key], config, key)}
        return learn_priors(evidence(sampled, config, key, pick), config, key, model)

    learnt = together(learn, lacking)
    sent = totals | {key: totals[key].hint("broadcast") for key in small}
    weighed = {key: evidence(sent | {key: totals[key]}, config, key, pick) for key in totals}
    priors = {prior_name(config, key): each for key, each in zip(lacking, learnt, strict=True)}
    return weighed, replace(model, priors=model.priors | priors)


def fit_curve(log: Prepared, since: int | None, as_of: int) -> Model:
    config, ledger = log.config, log.audit.usable(since, as_of)
    age, delay = (
        (as_of - 1 - ledger[c.DAY]).to_numpy(),
        (ledger[c.KNOWN] - ledger[c.DAY]).to_numpy(),
    )
    ripeness = {
        name: fit_ripeness(age, delay, ledger[c.actual(name)].to_numpy(), action.delay)
        for name, action in config.actions.items()
    }
    measures = {c.SHOWN: c.SHOWN}
    for name, shares in ripeness.items():
        measures[c.actual(name)] = c.actual(name)
        if shares:
            measures[ripe_shown(name)] = f"{c.SHOWN} * {ripe(shares, f'{as_of - 1} - {c.DAY}')}"

    def collect(rows: DataFrame, *by: str) -> pd.DataFrame:
        totals = (f"sum({measure}) as {name}" for name, measure in measures.items())
        table = aggregate(
            between(rows, since, as_of), [*by, c.CELL, c.RANDOMIZED], totals
        ).toPandas()
        prompt = {ripe_shown(name): table[c.SHOWN] for name in ripeness if not ripeness[name]}
        return table.assign(**prompt)[table[c.SHOWN] > 0]

    totals = collect(log.audit.counts)
    spelt = log.audit.cells.loc[totals[c.CELL].unique()]
    groups = spelt.groupby(list(spelt.columns))
    row_of = groups.ngroup()
    if needs_sample(config):
        sample = collect(_sample(log, ledger[c.SHOWN].sum()), UNIT, c.DAY)
    else:
        sample = totals.head(0).assign(**{UNIT: 0, c.DAY: 0})
    totals, sample = (
        table.assign(**{c.CELL: row_of.reindex(table[c.CELL]).to_numpy(np.int64)})
        for table in (totals, sample)
    )
    found = Evidence(groups.size().index.to_frame(index=False), totals, index_sample(sample))
    spark = log.facts.sparkSession
    fixed = read_fixed_curve(spark, config) if config.curve.method == "fixed" else None
    return estimate(config, found, ripeness, log.context, as_of, fixed)


def _sample(log: Prepared, impressions: float) -> DataFrame:
    """Whole units, chosen by their values, so that no partitioning changes the sample."""
    unit = c.keys(log.config.unit)
    chosen = sql.sampled(unit, SAMPLE_IMPRESSIONS / impressions)
    rows = log.facts.where(f"{chosen} and {sql.all_present(unit)}")
    return rows.selectExpr("*", f"{sql.fingerprint(unit)} as {UNIT}")
