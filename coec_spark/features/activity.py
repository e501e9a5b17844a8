"""The context `user_activity`: how readily the user took the first action on earlier days.

A user history has USER, DAY and KNOWN, with the impressions SHOWN and the number acted on.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.features.sums import Sum
from coec_spark.features.timeline import running_sums
from coec_spark.frames import total

_ACTED = "_acted"
_BY, _TOTALS = [c.USER, c.DAY, c.KNOWN], [c.SHOWN, _ACTED]
# The smoothed rate in steps of a factor of sqrt(2). Fixed steps need no model, and never change.
_LEVEL = f"cast(floor(2 * log2(({_ACTED} + 1) / ({c.SHOWN} + 10)) + 0.01) as int)"
_LABEL = f"if({c.SHOWN} > 0, concat('level ', cast(greatest({_LEVEL} + 30, 0) as string)), 'new')"
# In a tile, an erased user is this mark and the level, so that no other key's sums change.
_MARK = "\x01"
IS_ANONYMOUS = f"startswith({c.USER}, '{_MARK}')"


def user_history(facts: DataFrame, config: Config) -> DataFrame:
    """From usable FACTS."""
    name, action = next(iter(config.actions.items()))
    acted = f"if({c.actual(name)} > 0, 1e0, 0e0)" if action.kind == "amount" else c.actual(name)
    rows = facts.where(f"{c.USER} is not null").selectExpr(*_BY, c.SHOWN, f"{acted} as {_ACTED}")
    return total(rows, _BY, _TOTALS)


def compacted(history: DataFrame, before: int) -> DataFrame:
    """With what was known `before` a day as one row for each user. Later levels stay the same."""
    moved = {name: F.expr(f"greatest({name}, {before - 1})") for name in (c.DAY, c.KNOWN)}
    return total(history.withColumns(moved), _BY, _TOTALS)


def activity_levels(facts: DataFrame, history: DataFrame, config: Config) -> DataFrame:
    """USER, DAY and the last context column, for each user and day of the facts."""
    wanted = facts.where(f"{c.USER} is not null and {c.DAY} is not null")
    wanted = wanted.selectExpr(c.USER, f"{c.DAY} as {c.AS_OF}").distinct()
    sums = [Sum(name, name) for name in _TOTALS]
    label = f"if({IS_ANONYMOUS}, substr({c.USER}, 2), {_LABEL})"
    dated = history.selectExpr("*", f"{c.KNOWN} + 1 as {c.AS_OF}")
    added = total(dated, [c.USER, c.AS_OF], _TOTALS)
    return running_sums(added, wanted, [c.USER], sums, first=0).selectExpr(
        c.USER, f"{c.AS_OF} as {c.DAY}", f"{label} as {c.contexts(config)[-1]}"
    )


def anonymous(facts: DataFrame, is_erased: str, history: DataFrame, config: Config) -> DataFrame:
    """The facts, with each erased user replaced by their level on that day."""
    levels, level = activity_levels(facts.where(is_erased), history, config), c.contexts(config)[-1]
    user = F.expr(f"coalesce(concat('{_MARK}', {level}), {c.USER})")
    return with_activity(facts, levels).withColumn(c.USER, user).select(facts.columns)


def with_activity(facts: DataFrame, levels: DataFrame) -> DataFrame:
    return facts.join(levels, [c.USER, c.DAY], "left")
