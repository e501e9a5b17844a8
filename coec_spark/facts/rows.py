"""One source on its way from raw rows to typed columns, each row with its reason if it is bad."""

import re
from collections.abc import Iterable, Mapping

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructType

from coec_spark import columns as c
from coec_spark import sql
from coec_spark.config.sections import Source
from coec_spark.days import MICROS_PER_DAY, date_before
from coec_spark.engine.user_sql import prepare
from coec_spark.errors import suggest
from coec_spark.facts import numbers, reasons, times
from coec_spark.facts.erased import NOTHING_ERASED, Erased
from coec_spark.facts.field import Field
from coec_spark.facts.optional import with_optional

MAX_LIST = 10_000
MAX_COLUMNS = 10_000
_LENGTH, _KEPT, _NAMED = "_length", "_kept", "_named"
_INTERNAL = (c.MALFORMED, c.FILE, c.DECIMAL_COMMA, c.ARRIVAL, _LENGTH)


class Rows:
    """Builds the plan without running it. Faults of the config gather in `faults`."""

    def __init__(self, where: str, source: Source, frame: DataFrame, faults: list[str]) -> None:
        self.where, self.source, self.faults = where, source, faults
        self.is_text = c.MALFORMED in frame.columns
        self.outputs: dict[str, str] = {}
        self.check_inputs: dict[str, str] = {}  # columns that only the checks need
        self.checks: list[tuple[str, str]] = []
        self.named: dict[str, Field] = {}  # the columns that settings name, by folded label
        self.prepared: dict[str, str] = {}  # the SQL that `type_of` has checked, for this engine
        self.frame = frame
        if len(self.columns) > MAX_COLUMNS:
            faults.append(f"{where}: {len(self.columns):,} columns; the limit is {MAX_COLUMNS:,}")

    @property
    def columns(self) -> list[str]:
        return [column for column in self.frame.columns if column not in _INTERNAL]

    def skip_partitions_before(self, day: int | None) -> None:
        """Leaves a day's margin, as partitions may follow another time zone."""
        column = self.source.partition
        if column and (field := self.field("partition", column)) and day is not None:
            first = date_before(day)
            if field.is_time:
                older = f"{field.sql} < date '{first}'"
            else:
                digits = f"replace({field.as_text}, '-', '')"
                older = f"{sql.matches(digits, '^[12][0-9]{7}')} and {digits} < '{first:%Y%m%d}'"
            self.frame = self.frame.where(f"{field.sql} is null or not ({older})")

    def add_optional(self) -> None:
        for label, kind in self.source.optional.items():
            if self.type_of(f"optional.{label}", f"cast(null as {kind})"):
                self.frame = with_optional(self.frame, label, kind)

    def unnest(self) -> None:
        if not self.source.list:
            return
        elements = f"({self.source.list})"
        kind = self.type_of("list", elements)
        if kind and not kind.startswith("array"):
            self.faults.append(f"{self.where}.list: expected an array, found {kind}")
        elif kind:
            elements = self.prepared[elements]
            capped = f"if(size({elements}) > {MAX_LIST}, slice({elements}, 1, 1), {elements})"
            sized = self.frame.selectExpr("*", f"size({elements}) {_LENGTH}")
            self.frame = with_elements(sized, f"posexplode_outer({capped})")

    def derive(self, required: bool = True) -> None:
        for step in _in_steps(self.source.columns):
            derived = {}
            for column, expression in step.items():
                if self.type_of(f"columns.{column}", expression, required):
                    derived[column] = F.expr(self.prepared[expression])
                elif required:  # so that the settings which use it are not reported too
                    derived[column] = F.lit(None).cast("string")
            if derived:
                self.frame = self.frame.withColumns(derived)

    def type_of(self, setting: str, expression: str, required: bool = True) -> str | None:
        prepared = prepare(self.frame, self._setting_path(setting), expression)
        self.prepared[expression] = prepared.sql
        if prepared.refusal:
            self.faults.append(prepared.refusal)
        try:
            return self.frame.select(F.expr(expression)).dtypes[0][1]
        except PySparkException as error:
            if required:
                problem = str(error).strip().splitlines()[0].split(" SQLSTATE")[0]
                self.faults.append(
                    f"{self._setting_path(setting)}: cannot use {expression!r}: {problem}"
                )
            return None

    def find(self, label: str) -> Field | None:
        """A column by its name in any letter case, or a struct's field by its dotted path."""
        for path in ([label], label.split(".")):
            kind: DataType | None = self.frame.schema
            steps = []
            for step in path:
                fields = kind.fields if isinstance(kind, StructType) else []
                same = [f for f in fields if f.name.strip().casefold() == step.strip().casefold()]
                kind = same[0].dataType if same else None
                steps += [sql.name(field.name) for field in same[:1]]
            if kind:
                return Field(label, ".".join(steps), kind.simpleString())
        return None

    def field(self, setting: str, label: str, lists: bool = False) -> Field | None:
        field = self.find(label)
        if field is None:
            hint = suggest(label, self.columns)
            self.faults.append(
                f"{self._setting_path(setting)}: {self.where} has no column {label!r}; {hint}"
            )
        elif sql.is_nested(field.type.removeprefix("array<") if lists else field.type):
            self.faults.append(
                f"{self._setting_path(setting)}: {label!r} is {field.type}, not a plain value"
            )
            return None
        else:
            self.named[label.casefold()] = field
        return field

    def take_text(self, setting: str, labels: Iterable[str], names: Iterable[str]) -> None:
        for label, name in zip(labels, names, strict=False):
            if field := self.field(setting, label):
                self.outputs[name] = field.as_text

    def condition(self, setting: str, condition: str | None, default: str) -> str:
        kind = condition and self.type_of(setting, condition)
        if kind and kind != "boolean":
            self.faults.append(
                f"{self._setting_path(setting)}: expected true or false, found {kind}"
            )
        return f"coalesce(({self.prepared[condition]}\n), false)" if condition else default

    def take_number(self, setting: str, label: str, name: str, when: str = "true") -> None:
        """A finite number of 0 or more, or null. Rows where `when` is false are not checked."""
        self.take_any_number(setting, label, name, when)
        if not self._is_whole(label):  # NaN counts as larger than infinity
            self.reject(f"{when} and abs({name}) > 1e100", f"{label} is not a finite number")
        self.reject(f"{when} and {name} < 0", f"{label} is negative")

    def is_fraction(self, label: str, name: str) -> str:
        """SQL for whether the number that was taken as `name` is not whole."""
        return "false" if self._is_whole(label) else f"{name} != floor({name})"

    def _is_whole(self, label: str) -> bool:
        """Whether the column's type says so, which spares a check of every row."""
        return bool((field := self.find(label)) and field.is_whole)

    def take_any_number(self, setting: str, label: str, name: str, when: str = "true") -> None:
        """NaN where it cannot be read."""
        if not (field := self.field(setting, label)):
            return
        if not field.may_be_number:
            self.faults.append(
                f"{self._setting_path(setting)}: {label!r} is {field.type}, not a number"
            )
        detected = c.DECIMAL_COMMA if c.DECIMAL_COMMA in self.frame.columns else "false"
        comma = {".": "false", ",": "true", None: detected}[self.source.decimal]
        self.outputs[name] = numbers.as_double(field, comma)
        if field.is_text and not self.source.decimal:
            self.check_inputs[f"{name}_unclear"] = f"not {comma} and {numbers.is_ambiguous(field)}"
            self.reject(
                f"{when} and {name}_unclear",
                f"{reasons.FATAL}a comma in {label} may mark decimals or thousands; "
                f'set {self.where}.decimal to "," or "."',
            )

    def time(self) -> str | None:
        """SQL for the row's time in microseconds, if the source has one."""
        label = self.source.timestamp
        field = self.field("timestamp", label) if label else None
        return times.microseconds(field, self.source.time_format) if field else None

    def take_time(self) -> None:
        self.outputs[c.TIME] = self.time() or "cast(null as bigint)"
        if not (label := self.source.timestamp) or not (field := self.find(label)):
            return
        if field.is_text and not self.source.time_format:
            self.check_inputs["_time_unclear"] = times.is_ambiguous(field)
            self.reject(
                f"{c.TIME} is null and _time_unclear",
                f"{reasons.FATAL}{label} may put the day or the month first; set "
                f'{self.where}.time_format, as in "d/M/yyyy H:mm:ss" or "M/d/yyyy"',
            )
        self.reject(
            f"coalesce({c.TIME}, 0) < {MICROS_PER_DAY}",  # 1970-01-01 is a time that was never set
            f"unreadable time in {label}: expected ISO 8601, an epoch time or {self.where}"
            ".time_format",
        )

    def take_arrival(self) -> None:
        """A row without one is known on its own day; a joined row, once all its parts are."""
        arrivals = [c.ARRIVAL] if c.ARRIVAL in self.frame.columns else []
        if (label := self.source.arrival) and (field := self.field("arrival", label)):
            readings = dict.fromkeys([self.source.time_format, None])
            arrivals.append(
                own := sql.first_present(times.microseconds(field, f) for f in readings)
            )
            is_given = f"coalesce(trim({field.as_text}), '') != ''"
            self.check_inputs["_arrival_unread"] = f"{own} is null and {is_given}"
            self.reject("_arrival_unread", f"unreadable time in {label}")
        if arrivals:
            self.outputs[c.ARRIVAL] = sql.greatest(arrivals)

    def take_partition(self) -> None:
        """A text log is read only once, so it has no partitions left to skip."""
        if self.is_text or not (field := self.find(self.source.partition_column)):
            return
        if field.is_time:
            self.outputs[c.PARTITION] = f"unix_date(cast({field.sql} as date))"
        elif field.is_text or self.source.partition:
            self.outputs[c.PARTITION] = f"substr({field.as_text}, 1, 10)"

    def take_id(self) -> None:
        names = [f"{c.ID}_{index}" for index in range(len(self.source.id))]
        self.take_text("id", self.source.id, names)

    def reject(self, condition: str, reason: str) -> None:
        """The first reason that holds is the row's. Conditions speak of the outputs."""
        self.checks.append((condition, sql.text(reason)))

    def take_where(self) -> None:
        self.check_inputs[_KEPT] = self.condition("where", self.source.where, "true")

    def finish(self, erased: Erased = NOTHING_ERASED) -> DataFrame:
        """The outputs, the reason, and the row as far as the config names its columns."""
        first_checks = []
        passed_on = [name for name in (c.MALFORMED, c.FILE, _LENGTH) if name in self.frame.columns]
        frame, named = self._named_columns(erased)
        passed_on.append(f"{named} as {_NAMED}")
        row = f"to_json({_NAMED})"
        if self.is_text:
            spans_lines = f"instr(trim('\\r\\n' from {c.MALFORMED}), '\\n') > 0"
            first_checks.append((spans_lines, sql.text(reasons.OPEN_QUOTE)))
            first_checks.append((f"{c.MALFORMED} is not null", sql.text(reasons.MALFORMED)))
            # A malformed line may hold anything in any column, so it is only described.
            file = c.FILE if c.FILE in passed_on else "''"
            line = f"to_json(named_struct('file', {file}, 'length', length({c.MALFORMED})))"
            row = f"if({c.MALFORMED} is null, {row}, {line})"
        if self.source.list:
            too_long = f"{reasons.FATAL}a list has more than {MAX_LIST:,} elements"
            first_checks.append((f"{_LENGTH} > {MAX_LIST}", sql.text(too_long)))
            first_checks.append((f"coalesce({_LENGTH}, 0) < 1", sql.text(reasons.EMPTY_LIST)))
        first_checks.append((f"not {_KEPT}", sql.text(reasons.WHERE)))
        typed = frame.selectExpr(
            *(f"{v} as {k}" for k, v in (self.outputs | self.check_inputs).items()), *passed_on
        )
        reason = sql.case(first_checks + self.checks)
        return typed.selectExpr(*self.outputs, f"{reason} as {c.REASON}", f"{row} as {c.ROW}")

    def _named_columns(self, erased: Erased) -> tuple[DataFrame, str]:
        """SQL for a struct of them without erased values, and the frame on which it works."""
        frame, parts = self.frame, []
        for index, field in enumerate(self.named.values()):
            value = field.sql
            if erased.holds(field.label):
                frame = erased.removed_from(frame, field, value := f"{_NAMED}_{index}")
            parts.append(f"{sql.text(field.label)}, {value}")
        return frame, f"named_struct({', '.join(parts)})"

    def _setting_path(self, setting: str) -> str:
        sections = ("actions.", "keys.", "curve.", "events.", "lookups.", "evaluate.")
        is_full_path = setting.startswith(sections)
        return setting if is_full_path else f"{self.where}.{setting}"


def with_elements(frame: DataFrame, posexplode: str) -> DataFrame:
    """A row for each `element` that the call gives, with its `position` from 1."""
    named = {"element": F.col("_element"), "position": F.expr("_at + 1")}
    exploded = frame.selectExpr("*", f"{posexplode} as (_at, _element)")
    return exploded.withColumns(named).drop("_at", "_element")


def _in_steps(columns: Mapping[str, str]) -> list[dict[str, str]]:
    """Derived columns in as few steps as keep their order, as a plan's depth is limited.

    A column starts a new step if it may use, or replace, a column of the current step.
    """
    steps: list[dict[str, str]] = [{}]
    for column, expression in columns.items():
        named, takes_all = f"{column} {expression}".casefold(), re.search(r"[(,]\s*\*", expression)
        words = set(re.findall(r"\w+", named))
        if takes_all or any(sql.words(earlier) <= words for earlier in steps[-1]):
            steps.append({})
        steps[-1][column] = expression
    return steps
