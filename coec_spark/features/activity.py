"""The context `user_activity`: how readily the user took the first action on earlier days."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.features.history import as_they_stood
from coec_spark.features.sums import Sum
from coec_spark.spark import materialize, total, union

_ACTED = "_acted"
_HISTORY = [c.USER, c.DAY, c.KNOWN]
# Half-octaves of the smoothed rate. Being absolute, they need no model, and mean the same forever.
_LEVEL = f"cast(floor(2 * log2(({_ACTED} + 1) / ({c.SHOWN} + 10)) + 0.01) as int)"
_LABEL = f"if({c.SHOWN} > 0, concat('level ', cast(greatest({_LEVEL} + 30, 0) as string)), 'new')"


def user_history(
    facts: DataFrame, config: Config, stored: DataFrame | None, first: int | None
) -> DataFrame:
    """Each user's totals by day: those stored for settled days, and the log's from `first` on."""
    name, action = next(iter(config.actions.items()))
    acted = f"if({c.actual(name)} > 0, 1e0, 0e0)" if action.kind == "amount" else c.actual(name)
    rows = facts.where(f"{c.REASON} is null and {c.USER} is not null and {c.DAY} >= {first or 0}")
    fresh = total(
        rows.selectExpr(*_HISTORY, c.SHOWN, f"{acted} {_ACTED}"), _HISTORY, [c.SHOWN, _ACTED]
    )
    return materialize(union([fresh] if stored is None else [fresh, stored]))


def with_activity(facts: DataFrame, history: DataFrame, config: Config) -> DataFrame:
    wanted = facts.where(f"{c.USER} is not null and {c.DAY} is not null")
    wanted = wanted.selectExpr(c.USER, f"{c.DAY} as {c.AS_OF}").distinct()
    sums = [Sum(name, name, 0) for name in (c.SHOWN, _ACTED)]
    levels = as_they_stood(history, wanted, [c.USER], sums, 0).selectExpr(
        c.USER, f"{c.AS_OF} as {c.DAY}", f"{_LABEL} as {c.contexts(config)[-1]}"
    )
    return facts.join(materialize(levels), [c.USER, c.DAY], "left")


def settled_history(history: DataFrame, settled_before: int, horizon: int) -> DataFrame:
    """No later run judges a day before `horizon`, so what was known by then becomes one row."""
    folded = {name: F.expr(f"greatest({name}, {horizon - 1})") for name in (c.DAY, c.KNOWN)}
    rows = history.where(f"{c.DAY} < {settled_before}").withColumns(folded)
    return total(rows, _HISTORY, [c.SHOWN, _ACTED])
