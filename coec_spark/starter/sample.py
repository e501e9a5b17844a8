"""The first rows of a log, shaped as its section of the draft says, and questions about them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config.sections import Source
from coec_spark.engine.materialize import materialize
from coec_spark.facts import numbers
from coec_spark.facts.field import Field
from coec_spark.facts.rows import with_elements
from coec_spark.read.sources import read_source
from coec_spark.starter import names
from coec_spark.starter.draft import Draft

MAX_ROWS = 500_000
NEARLY_ALL = 0.99  # as `quality.max_rejected` allows
_HEADER_WORDS = {"position", "click", "query", "item_id", "timestamp"}


@dataclass(eq=False)
class Sample:
    paths: list[str]
    reading: dict[str, Any]  # the settings that open it
    whole: DataFrame  # computed only to look for values that the first rows lack
    frame: DataFrame
    draft: Draft
    section: str = "impressions"
    conditions: dict[str, str] = field(default_factory=dict)  # of `where`, with their reasons
    page_columns: tuple[Field, ...] = ()  # with `list`: those that are the same for all its items
    brought: tuple[str, ...] = ()  # the columns that lookups add

    @classmethod
    def open(cls, spark: SparkSession, path: str, reading: dict[str, Any], draft: Draft) -> Self:
        def read(header: bool) -> DataFrame:
            source = Source(path=[path], options={"header": header}, **reading)
            rows = read_source(spark, "LOG", source, _HEADER_WORDS)
            if c.MALFORMED in rows.columns:
                rows = rows.where(f"{c.MALFORMED} is null")
            return rows.drop(c.MALFORMED, c.FILE, c.DECIMAL_COMMA)

        whole = read(header=True)
        if _is_data(whole.columns):
            whole, reading = read(header=False), reading | {"options": {"header": False}}
        return cls([path], reading, whole, materialize(whole.limit(MAX_ROWS)), draft)

    @property
    def fields(self) -> list[Field]:
        """Those of structs too, by their dotted paths."""
        return list(_fields(self.frame.schema, []))

    def find(self, label: str) -> Field | None:
        return next((f for f in self.fields if f.label.casefold() == label.casefold()), None)

    def named(
        self, patterns: Sequence[str], lists: bool = False, of_item: bool = False
    ) -> list[Field]:
        """In the patterns' order. A struct's field goes by its path, or by its own name.

        `of_item` leaves out a page's columns, such as a `clicked` that is true for all its items.
        """
        found = (
            each
            for pattern in patterns
            for each in self.fields
            if (lists or not sql.is_nested(each.type))
            and not (of_item and each in self.page_columns)
            and any(
                re.fullmatch(pattern, names.snake_case(name))
                for name in (each.label, each.label.rpartition(".")[2])
            )
        )
        return list(dict.fromkeys(found))

    def first_named(self, patterns: Sequence[str], of_item: bool = False) -> Field | None:
        return next(iter(self.named(patterns, of_item=of_item)), None)

    def first_fitting(
        self, setting: str, patterns: Sequence[str], objection: Callable[[Field], str | None]
    ) -> Field | None:
        """The first column of such a name against which the values say nothing."""
        return next(self.fitting(setting, patterns, objection), None)

    def fitting(
        self,
        setting: str,
        patterns: Sequence[str],
        objection: Callable[[Field], str | None],
        of_item: bool = False,
    ) -> Iterator[Field]:
        for each in self.named(patterns, of_item=of_item):
            if why := objection(each):
                self.draft.explain(setting, None, f"not {each.label}: {why}")
            else:
                yield each

    def measure(self, *aggregates: str, where: str = "true") -> list[Any]:
        named = (f"{each} as _{index}" for index, each in enumerate(aggregates))
        return list(self.frame.where(where).selectExpr(*named).collect()[0])

    def share(self, condition: str, among: str = "true") -> float:
        """1 if there are no such rows, as nothing then speaks against it."""
        (found,) = self.measure(f"avg(if({condition}, 1e0, 0e0))", where=among)
        return 1 if found is None else float(found)

    def commonest(self, value: str, limit: int, where: str = "true") -> dict[Any, int]:
        present = self.frame.where(f"{where} and {value} is not null")
        counts = present.selectExpr(f"{value} as value").groupBy("value").count()
        return dict(map(tuple, counts.orderBy(F.desc("count"), "value").limit(limit).collect()))

    def set(self, setting: str, value: object, why: str) -> None:
        self.draft.set(self.section, setting, value, why)

    def derive(self, name: str, expression: str, why: str) -> Field:
        self.draft.set(f"{self.section}.columns", name, expression, why)
        self.change(lambda rows: rows.withColumn(name, F.expr(expression)))
        self.frame = materialize(self.frame)  # Sail takes no lambda under an aggregate
        return next(each for each in self.fields if each.label == name)

    def flattened(self, column: Field, name: str) -> Field:
        """A struct's field gets a name of its own, which the tables then carry."""
        if column.label in self.frame.columns:
            return column
        return self.derive(name, column.sql, "a plain name for a nested field")

    def keep(self, condition: str, why: str) -> None:
        self.conditions[condition] = why
        self.change(lambda rows: rows.where(condition))

    def unnest(self, elements: str, why: str) -> None:
        self.set("list", elements, why)
        self.page_columns = tuple(self.fields)
        self.change(lambda rows: with_elements(rows, f"posexplode({elements})"))
        self.frame = materialize(self.frame.limit(MAX_ROWS))

    def change(self, step: Callable[[DataFrame], DataFrame]) -> None:
        self.whole, self.frame = step(self.whole), step(self.frame)

    def finish(self, relative_to: str) -> None:
        """Adds how it is opened and filtered to the draft."""
        paths = [path.removeprefix(f"{relative_to}/") for path in self.paths]
        guessed = self.draft.sections.pop(self.section, [])
        for setting, value in {"path": paths if paths[1:] else paths[0], **self.reading}.items():
            self.draft.set(self.section, setting, value)
        self.draft.sections[self.section] += guessed
        if self.conditions:
            self.set("where", " and ".join(self.conditions), "; ".join(self.conditions.values()))


def number(column: Field) -> str:
    """SQL for it as a double; NaN where it is no number in either way of writing decimals."""
    if not column.may_be_number:
        return "cast('NaN' as double)"
    return numbers.as_double(column, "true")


def not_numbers(sample: Sample, column: Field, whole: bool = False) -> str | None:
    """An objection to a column that should hold numbers of 0 or more."""
    value = number(column)
    fits = f"{value} between 0e0 and 1e100" + f" and {value} = floor({value})" * whole
    if (share := sample.share(fits, among=f"{value} is not null")) < NEARLY_ALL:
        return f"{1 - share:.0%} of its values are not {'whole ' * whole}numbers of 0 or more"
    return None


def _is_data(header: list[str]) -> bool:
    """Whether a first row holds a number, and none of the names that a log is known by."""
    known = "|".join((*names.POSITION, *names.ITEM, *names.TIME, *names.SHOWN_LIST, *names.FLAG))
    has_name = any(re.fullmatch(known, names.snake_case(cell)) for cell in header)
    return not has_name and any(re.match(r"-?\d", cell) for cell in header)


def _fields(struct: StructType, above: list[str]) -> Iterator[Field]:
    for each in struct:
        path = [*above, each.name]
        if isinstance(each.dataType, StructType):
            yield from _fields(each.dataType, path)
        else:
            steps = (s if re.fullmatch(r"[A-Za-z_]\w*", s, re.ASCII) else sql.name(s) for s in path)
            yield Field(".".join(path), ".".join(steps), each.dataType.simpleString())
