"""For `evaluate`: our model and the textbook's, fitted from the same passes over the log."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.engine.materialize import materialize
from coec_spark.evaluation.held_out import PLACEMENT, plain_expected
from coec_spark.facts.facts import Facts
from coec_spark.features.evidence import placement, single_model
from coec_spark.features.keys import Span, roll_up, sum_by_all_keys
from coec_spark.features.score import default_value, score
from coec_spark.features.serving import SEEN, with_evidence
from coec_spark.features.sums import Sum, decay_rate, decayed, names_of, ripeness_of, sums_of
from coec_spark.features.value import value
from coec_spark.frames import parallel_map
from coec_spark.pipeline.fit import fit_curves
from coec_spark.pipeline.snapshot import KeySums


@dataclass(frozen=True)
class Rival:
    sums: KeySums
    model: Model

    @classmethod
    def of(cls, sums: KeySums, curve: Model) -> Self:
        return cls(sums, sums.with_priors(curve))

    @property
    def feature_names(self) -> list[str]:
        config = self.sums.config
        cases = product(config.actions, config.features.stats, config.half_lives)
        return [*(c.feature(*case) for case in cases), *self._placements]

    def serve(self, key: str, asked: DataFrame) -> DataFrame:
        """`asked` with SEEN and the features, those of unseen values filled in."""
        config, from_model = self.sums.config, single_model(self.model)
        line, kept = (key, *config.ancestors(key)), [*asked.columns, SEEN]
        by_key = {each: self.sums.evidence(each, self.model) for each in line}
        found = with_evidence(asked, by_key, config, key, from_model)
        placed = (f"{value} as {name}" for name, value in self._placements.items())
        scored = score(found, config, key, from_model, [*kept, *placed])
        filled = (f"{default_value(name, config)} as {name}" for name in self.feature_names)
        return scored.selectExpr(*kept, *filled)

    @property
    def _placements(self) -> dict[str, str]:
        config = self.sums.config
        cases = product(config.actions, config.half_lives) if config.has_scores else ()
        return {c.feature(action, PLACEMENT, h): placement(h) for action, h in cases}


@dataclass(frozen=True)
class Rivals:
    facts: Facts
    own: Rival  # under the config of the facts
    textbook: Rival  # with an empirical curve, `coec` and `rate`

    @classmethod
    def fit(cls, facts: Facts, before: int) -> Self:
        """The two differ only in what they expect, so they share all their other sums."""
        config = facts.config
        textbook = _textbook(config)
        own_curve, plain_curve = fit_curves(facts, None, before, [config, textbook])
        plain = {
            decayed(c.expected(action), h): Sum(
                decayed(plain_expected(action), h),
                plain_expected(action),
                decay_rate(h, config),
                ripens_with=action,
            )
            for action, h in product(config.actions, config.half_lives)
        }
        valued = _value(facts.rows, facts, own_curve, plain_curve)
        of_both = [*sums_of(config), *plain.values()]
        spans, ripeness = [Span(0, before, before)], ripeness_of([own_curve])
        summed = materialize(sum_by_all_keys(valued, of_both, spans, ripeness, before, config))
        tables = parallel_map(
            lambda key: materialize(roll_up([("the log", summed)], config, key, before)),
            config.keys,
        )
        sums = dict(zip(config.keys, tables, strict=True))
        own = KeySums(config, sums, {key: rows.count() for key, rows in sums.items()})
        renamed = [f"{plain[n].name if n in plain else n} as {n}" for n in names_of(textbook)]
        as_plain = {
            k: rows.selectExpr(*c.keys(config.grain(k)), *renamed) for k, rows in sums.items()
        }
        theirs = replace(own, config=textbook, sums=as_plain)
        return cls(facts, Rival.of(own, own_curve), Rival.of(theirs, plain_curve))

    @property
    def feature_names(self) -> list[str]:
        return self.textbook.feature_names + self.own.feature_names

    def value(self, rows: DataFrame) -> DataFrame:
        """VALUED facts, with `plain_expected` too."""
        return _value(rows, self.facts, self.own.model, self.textbook.model)

    def serve(self, key: str, asked: DataFrame) -> DataFrame:
        """The features of both, materialized."""
        return materialize(self.own.serve(key, self.textbook.serve(key, asked).drop(SEEN)))


def _textbook(config: Config) -> Config:
    return config.replace(
        curve={"method": "empirical", "path": None}, features={"stats": ["coec", "rate"]}
    )


def _value(rows: DataFrame, facts: Facts, own: Model, plain: Model) -> DataFrame:
    config = facts.config
    renamed = (f"{c.expected(action)} as {plain_expected(action)}" for action in config.actions)
    first = value(rows, facts.cells, [plain], config).selectExpr(*rows.columns, *renamed)
    return value(first, facts.cells, [own], config)
