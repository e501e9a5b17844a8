"""A key's EVIDENCE on the dates that are asked for, as a daily update would have had it."""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.engine.materialize import materialize
from coec_spark.features.evidence import ModelNumber, evidence
from coec_spark.features.expiry import LIFE, with_life
from coec_spark.features.keys import rows_of_key
from coec_spark.features.sums import ripeness_of, sums_of
from coec_spark.features.timeline import daily_totals, sums_by_date
from coec_spark.features.value import model_index
from coec_spark.frames import union

MODEL = "_model"  # the index of the model in force on a row's AS_OF


def model_of_row(models: Sequence[Model]) -> ModelNumber:
    def from_model(number: Callable[[Model], float]) -> str:
        return f"element_at(array({', '.join(sql.real(number(m)) for m in models)}), {MODEL} + 1)"

    return from_model


def with_model(frame: DataFrame, models: Sequence[Model]) -> DataFrame:
    return frame.selectExpr("*", f"{model_index(models, c.AS_OF)} as {MODEL}")


def daily_evidence(
    valued: DataFrame,
    last_known: int,
    asked: DataFrame,
    config: Config,
    key: str,
    models: Sequence[Model],
) -> dict[str, DataFrame]:
    """Of the key and each of its ancestors, with AS_OF and MODEL.

    `asked` holds AS_OF, and the columns of all of those keys.
    """
    own, grain = c.keys(config.keys[key].columns), c.keys(config.grain(key))
    wanted = asked.where(f"{c.AS_OF} >= {models[0].day} and {sql.all_present(own)}")
    wanted = wanted.select(*own, c.AS_OF).distinct()
    if grain != own:
        wanted = wanted.join(rows_of_key(valued, config, key, []).distinct(), own)
    found, of_parent = {}, None
    for parent in config.ancestors(key)[:1]:
        line = asked.select(*c.keys(config.columns_of_line(parent)), c.AS_OF)
        seen_under = wanted.select(*c.keys(config.keys[parent].columns), c.AS_OF)
        parents = materialize(union([line, seen_under]).distinct())
        found = daily_evidence(valued, last_known, parents, config, parent, models)
        found[parent] = of_parent = materialize(found[parent])
    sums = _sums(valued, last_known, wanted, grain, config, key, models)
    by = [c.AS_OF, MODEL]
    return {key: evidence(sums, of_parent, config, key, model_of_row(models), by)} | found


def _sums(
    valued: DataFrame,
    last_known: int,
    wanted: DataFrame,
    by: list[str],
    config: Config,
    key: str,
    models: Sequence[Model],
) -> DataFrame:
    sums = sums_of(config)
    rows = rows_of_key(valued, config, key, [c.DAY, c.KNOWN, *dict.fromkeys(s.of for s in sums)])
    if days := config.expiry(key):  # each life is summed as a key of its own
        own, shown_on = c.keys(config.keys[key].columns), f"if({c.SHOWN} > 0, {c.DAY}, null)"
        both = union([daily_totals(rows, by, sums), wanted])
        both = materialize(with_life(both, own, f"coalesce({c.DAY}, {c.AS_OF})", shown_on, days))
        rows = both.where(f"{c.AS_OF} is null").drop(c.AS_OF)
        wanted, by = both.where(f"{c.AS_OF} is not null"), [*by, LIFE]
    found = sums_by_date(rows, wanted, by, sums, ripeness_of(models), models[0].day, last_known)
    return with_model(found.drop(LIFE), models)
