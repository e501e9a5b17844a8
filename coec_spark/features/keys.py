"""From VALUED facts to each key's SUMS: one sum by all key columns, then a roll-up for each key."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config import Config
from coec_spark.facts.column_types import Part, union_in_common_types
from coec_spark.facts.keys import list_columns
from coec_spark.features.expiry import unexpired
from coec_spark.features.sums import Ripeness, Sum, contributions
from coec_spark.frames import aggregate

SPAN = "_span"  # the index of a row's span
_STRETCH = "_stretch"


@dataclass(frozen=True)
class Span:
    """The days from `since` up to but not including `before`, to be summed as of `as_of`."""

    since: int
    before: int
    as_of: int

    @property
    def holds_row(self) -> str:
        return f"({c.DAY} >= {self.since} and {c.DAY} < {self.before})"


def sum_by_all_keys(
    valued: DataFrame,
    sums: Sequence[Sum],
    spans: Sequence[Span],
    ripeness: Ripeness,
    known_before: int,
    config: Config,
) -> DataFrame:
    """The one pass that serves every key, action and half-life. Spans must not overlap.

    It gives every key column, SPAN, LAST_SHOWN and the sums; and FIRST_SHOWN if a key can expire.
    """

    def by_span(number: Callable[[Span], int]) -> str:
        cases = [(span.holds_row, str(number(span))) for span in spans]
        return sql.case(cases[:-1], cases[-1][1])

    by = [*c.keys(config.key_columns), SPAN]
    rows = valued.where(" or ".join(span.holds_row for span in spans))
    keep = [*by[:-1], f"{by_span(spans.index)} as {SPAN}", c.DAY]
    as_of = by_span(lambda span: span.as_of)
    added = contributions(rows, keep, sums, as_of, ripeness, known_before)
    shown_on = f"if({c.SHOWN} > 0, {c.DAY}, null)"
    totals = [f"max({shown_on}) as {c.LAST_SHOWN}", *_totals(each.name for each in sums)]
    if not (expiries := list(filter(None, map(config.expiry, config.keys)))):
        return aggregate(added, by, totals)
    # Days are summed in stretches so short that no key can expire and return within one.
    added = added.selectExpr("*", f"{c.DAY} div {min(expiries) + 1} as {_STRETCH}")
    first = f"min({shown_on}) as {c.FIRST_SHOWN}"
    return aggregate(added, [*by, _STRETCH], [first, *totals]).drop(_STRETCH)


def roll_up(parts: Sequence[Part], config: Config, key: str, before: int) -> DataFrame:
    """A key's SUMS of the days up to `before`, from earlier SUMS and sums by all keys.

    All the parts' sums stand as of the same date, and the first part has every one of them.
    """
    grain = c.keys(config.grain(key))
    not_sums = {*c.keys(config.key_columns), SPAN, c.FIRST_SHOWN, c.LAST_SHOWN}
    sums = [name for name in parts[0][1].columns if name not in not_sums]
    wanted = [c.FIRST_SHOWN, c.LAST_SHOWN, *sums]
    rows = union_by_keys(
        [
            (label, rows_of_key(part, config, key, [n for n in wanted if n in part.columns]))
            for label, part in parts
        ],
        config,
    )
    if days := config.expiry(key):
        rows = unexpired(rows, c.keys(config.keys[key].columns), days, before)
    elif key in config.widest_keys:  # its rows hardly repeat: summing before the shuffle only costs
        rows = rows.repartition(*grain)
    last = f"max({c.LAST_SHOWN}) as {c.LAST_SHOWN}"
    return aggregate(rows, grain, [last, *_totals(sums)])


def union_by_keys(parts: Sequence[Part], config: Config) -> DataFrame:
    """A key column may have changed type since some of the parts were stored."""
    return union_in_common_types(parts, {c.key(label): label for label in config.key_columns}.get)


def rows_of_key(frame: DataFrame, config: Config, key: str, columns: Iterable[str]) -> DataFrame:
    """The key's grain and `columns`, of rows that have the key: once for each value of a list."""
    own = config.keys[key].columns
    rows = frame.select(*c.keys(config.grain(key)), *columns)
    for column in list_columns(frame, own):
        rows = rows.withColumn(column, F.explode(F.array_distinct(column)))
    return rows.where(sql.all_present(c.keys(own)))


def _totals(names: Iterable[str]) -> list[str]:
    return [f"sum({name}) as {name}" for name in names]
