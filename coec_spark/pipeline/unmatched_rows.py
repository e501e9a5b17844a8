"""Refuses a training set that would hold next to nothing but fallbacks and defaults."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.days import to_date
from coec_spark.errors import DataError
from coec_spark.facts.labelled import Labelled

_NEXT_TO_NONE = 0.01


def refuse_unmatched(
    labelled: Labelled, facts: DataFrame, config: Config, matched: Mapping[str, int]
) -> None:
    """`matched` counts the rows that found each key.

    Pairs may be too sparse to match, so a key is refused only if one of its columns is unknown.
    """
    least = _NEXT_TO_NONE * labelled.tally.summary()["read"]
    for key in (key for key, rows in matched.items() if rows < least):
        for label in config.keys[key].columns:
            _refuse_unknown(key, label, labelled, facts)
    if not any(matched.values()):
        (first,) = facts.selectExpr(f"min({c.DAY})").collect()[0]
        if first is not None and labelled.days[-1] <= first:
            raise DataError(
                f"rows: the last is of {to_date(labelled.days[-1])}, and the log has features "
                f"only from {to_date(first + 1)}; check --timestamp and --lag"
            )


def _refuse_unknown(key: str, label: str, labelled: Labelled, facts: DataFrame) -> None:
    logged = _values(facts, label).distinct()
    if not (example := logged.selectExpr("min(value)").collect()[0][0]):
        return  # the log has no such key either
    asked = _values(labelled.typed_like(dict(facts.dtypes)), label)
    known, given = asked.join(logged, "value", "leftsemi").count(), _values(labelled.frame, label)
    if known < _NEXT_TO_NONE * max(rows := given.count(), 1):
        (own,) = given.join(logged, "value", "leftanti").selectExpr("min(value)").collect()[0]
        raise DataError(
            f"keys.{key}: {known:,} of the rows' {rows:,} values of {label} occur in the log. The "
            f"rows have {own!r}, and the log {example!r}. Spell them alike, or leave the key out."
        )


def _values(rows: DataFrame, label: str) -> DataFrame:
    column = c.key(label)
    each = f"explode({column})" if dict(rows.dtypes)[column].startswith("array") else column
    texts = rows.selectExpr(f"{each} as element").selectExpr("cast(element as string) as value")
    return texts.where("value is not null")
