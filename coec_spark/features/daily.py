"""A key's evidence on the days that are asked for, as a daily update would have had it."""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.features.hints import Pick, borrows, evidence
from coec_spark.features.history import as_they_stood
from coec_spark.features.sums import for_key, sums_of
from coec_spark.features.value import epoch, ripe
from coec_spark.spark import total

MODEL = "_model"


def by_day(models: Sequence[Model]) -> Pick:
    """Each row takes its numbers from the model whose index is in MODEL."""

    def pick(number: Callable[[Model], float]) -> str:
        return f"element_at(array({', '.join(sql.real(number(m)) for m in models)}), {MODEL} + 1)"

    return pick


def with_model(frame: DataFrame, models: Sequence[Model]) -> DataFrame:
    return frame.selectExpr("*", f"{epoch(models, c.AS_OF)} as {MODEL}")


def daily_evidence(
    valued: DataFrame, asked: DataFrame, config: Config, key: str, models: Sequence[Model]
) -> DataFrame:
    """`asked` holds the key's columns and AS_OF."""
    sums, first = sums_of(config), models[0].day
    measures = list(dict.fromkeys(each.of for each in sums))

    def on_days(key: str, by: list[str], wanted: DataFrame) -> DataFrame:
        rows = for_key(valued, config, key, [c.DAY, c.KNOWN, *measures])
        daily = _ripening(
            total(rows, [*by, c.DAY, c.KNOWN], measures), by, measures, config, models
        )
        return with_model(as_they_stood(daily, wanted, by, sums, first), models)

    own, grain = c.keys(config.keys[key].columns), c.keys(config.grain(key))
    wanted = asked.where(f"{c.AS_OF} >= {first} and {sql.all_present(own)}")
    if grain != own:
        wanted = wanted.join(for_key(valued, config, key, []).distinct(), own)
    stood = {key: on_days(key, grain, wanted)}
    if (parent := config.keys[key].parent) and borrows(config, key):
        shared = c.keys(config.keys[parent].columns)
        stood[parent] = on_days(parent, shared, wanted.select(*shared, c.AS_OF).distinct())
    return evidence(stood, config, key, by_day(models), [c.AS_OF, MODEL])


def _ripening(
    daily: DataFrame, by: list[str], measures: list[str], config: Config, models: Sequence[Model]
) -> DataFrame:
    """A delayed action's expectation becomes known in daily instalments, as its events do."""
    if not (longest := max(action.delay for action in config.actions.values())):
        return daily
    young = f"({c.SHOWN} > 0 and {c.DAY} + {longest} >= {models[0].day})"
    aged = daily.selectExpr("*", f"explode(sequence(0, if({young}, {longest}, 0))) as _age")
    values = {measure: f"if(_age = 0, {measure}, 0e0)" for measure in measures}

    def arrived(action: str, age: str) -> str:
        as_of = f"{c.DAY} + {age} + 1"
        shares = [(f"{as_of} >= {m.day}", ripe(m.ripe[action], age)) for m in reversed(models)]
        return sql.case([(f"{age} < 0", "0e0"), (f"not {young}", "1e0"), *shares], "0e0")

    for name, action in config.actions.items():
        if action.delay:
            instalment = f"{arrived(name, '_age')} - {arrived(name, '(_age - 1)')}"
            values[c.expected(name)] = f"{c.expected(name)} * ({instalment})"
    known = f"{c.KNOWN} + _age as {c.KNOWN}"
    return aged.selectExpr(*by, c.DAY, known, *(f"{v} as {name}" for name, v in values.items()))
