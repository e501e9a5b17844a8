"""From each key's sums to the tables that are published for a date."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import pandas as pd
from pyspark.sql import DataFrame

from coec_spark.config import Config
from coec_spark.curve.model import Model, Prior, prior_name
from coec_spark.days import to_date
from coec_spark.engine.materialize import materialize
from coec_spark.facts.facts import Facts
from coec_spark.features.evidence import evidence, single_model
from coec_spark.features.priors import keys_without_priors, learn_priors, prior_sample
from coec_spark.features.score import defaults, fallback_table, feature_table
from coec_spark.features.value import in_force
from coec_spark.frames import broadcast_if_small, in_parallel, parallel_map
from coec_spark.pipeline.combine import combine, newest_until
from coec_spark.pipeline.state import Checkpoint
from coec_spark.pipeline.storage import SessionStorage


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    as_of: date
    features: dict[str, DataFrame]  # each key's FEATURES
    fallback: dict[str, DataFrame]  # by the names of `Config.fallbacks`
    defaults: pd.DataFrame  # key, feature, value
    model: Model  # the one that scored them


@dataclass(frozen=True)
class KeySums:
    """Each key's SUMS. Those that scoring reads more than once are materialized, and counted."""

    config: Config
    sums: dict[str, DataFrame]
    sizes: dict[str, int]

    @classmethod
    def of(cls, sums: Mapping[str, DataFrame], config: Config, model: Model) -> Self:
        parents = {key.parent for key in config.keys.values() if config.has_scores}
        reused = [key for key in sums if key in {*parents, *keys_without_priors(config, model)}]
        kept = parallel_map(lambda key: materialize(sums[key]), reused)
        sizes = parallel_map(lambda rows: rows.count(), kept)
        return cls(
            config,
            {**sums, **dict(zip(reused, kept, strict=True))},
            dict(zip(reused, sizes, strict=True)),
        )

    def with_priors(self, model: Model) -> Model:
        """The model with any priors that it lacked, learnt from these sums."""
        config = self.config

        def learn(key: str) -> tuple[str, dict[str, Prior]]:
            sample = prior_sample(self.sums[key], self.sizes[key], config, key)
            found = self.evidence(key, model, sample)
            return prior_name(config, key), learn_priors(found, config, key, model)

        return model.with_priors(dict(parallel_map(learn, keys_without_priors(config, model))))

    def features(self, key: str, model: Model) -> DataFrame:
        return feature_table(self.evidence(key, model), self.config, key, model)

    def fallback(self, model: Model) -> dict[str, DataFrame]:
        return {
            name: fallback_table(self.evidence(ancestor, model), self.config, key, ancestor, model)
            for key in self.config.keys
            for name, ancestor in self.config.fallbacks(key).items()
        }

    def evidence(self, key: str, model: Model, sums: DataFrame | None = None) -> DataFrame:
        of_parent = None
        for parent in self.config.ancestors(key)[:1]:
            of_parent = broadcast_if_small(self.evidence(parent, model), self.sizes[parent])
        own = self.sums[key] if sums is None else sums
        return evidence(own, of_parent, self.config, key, single_model(model))


def snapshot_of(
    sums: Mapping[str, DataFrame], config: Config, model: Model, as_of: int
) -> Snapshot:
    key_sums, spark = KeySums.of(sums, config, model), next(iter(sums.values())).sparkSession
    model = key_sums.with_priors(model)
    features, fallback, unseen = in_parallel(
        lambda: {key: key_sums.features(key, model) for key in config.keys},
        lambda: key_sums.fallback(model),
        lambda: defaults(spark, config, model),
    )
    return Snapshot(
        as_of=to_date(as_of), features=features, fallback=fallback, defaults=unseen, model=model
    )


def replay(
    facts: Facts, models: Sequence[Model], checkpoints: Iterable[Checkpoint], dates: Iterable[int]
) -> Iterator[Snapshot]:
    """The snapshots of rising dates. Each builds on a checkpoint that the last one left."""
    for as_of in dates:
        complete_before = as_of - facts.config.longest_wait
        by_day = {checkpoint.before: checkpoint for checkpoint in checkpoints}
        start = by_day[newest_until(list(by_day), complete_before)]
        new = [complete_before] if complete_before > start.before else []
        combined = combine(facts, models, as_of, [start], new, SessionStorage())
        checkpoints = combined.checkpoints[-1:]
        yield snapshot_of(combined.sums, facts.config, in_force(models, as_of, as_of)[0], as_of)
