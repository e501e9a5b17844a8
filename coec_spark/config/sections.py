"""One class for each section of the config. docs/config.md explains every setting."""

import codecs
import math
import zlib
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from coec_spark.days import in_seconds, parse_date

ALL = "all"
NEVER = "never"
ACTIVITY = "user_activity"


def _duration(value: str) -> str:
    in_seconds(value)
    return value


def _half_life(value: str) -> str:
    if value != ALL and in_seconds(value) < in_seconds("1h"):
        raise ValueError('a half-life is at least 1h, with period = "1h"')
    return value


def _days(value: str) -> str:
    if not in_seconds(value) or in_seconds(value) % in_seconds("1d"):
        raise ValueError(f"{value!r} is not a whole number of days, such as 7d")
    return value


def _number_or_auto(value: Any) -> Any:
    if value != "auto" and not (type(value) in (int, float) and 0 <= value < math.inf):
        raise ValueError(f'expected "auto" or a number of 0 or more, found {value!r}')
    return value


def _date(value: Any) -> date:
    return parse_date(str(value))


def _timezone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except (KeyError, OSError, ValueError):
        raise ValueError(f"{value!r} is no time zone; write it as Europe/Berlin") from None


def _encoding(value: str) -> str:
    try:
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError(f"{value!r} is no encoding; write it as windows-1252") from None


def _distinct(values: list[str]) -> list[str]:
    if len({value.casefold() for value in values}) < len(values):
        raise ValueError(f"{values} names something twice")
    return values


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("it is empty; give it a value, or leave the setting out")
    return value


def _identifier(value: str) -> str:
    if not (value.isascii() and value.isidentifier() and value[0] != "_"):
        raise ValueError("a name holds only letters, digits and _, and starts with a letter")
    return value


_listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

Text = Annotated[str, AfterValidator(_not_blank)]
Duration = Annotated[str, AfterValidator(_duration)]
Days = Annotated[str, AfterValidator(_days)]
Strength = Annotated[float | Literal["auto"], BeforeValidator(_number_or_auto)]
Share = Annotated[float, Field(ge=0, le=1)]
Factor = Annotated[float, Field(ge=1)]
Name = Annotated[str, AfterValidator(_identifier)]
Names = Annotated[list[Text], _listed, AfterValidator(_distinct)]
Location = Annotated[
    str, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v), Field(min_length=1)
]
Locations = Annotated[list[Location], _listed]
# The lambda is for pydantic 2.7, which cannot read the signature of `str`.
DateOrHour = Annotated[date, PlainValidator(_date), PlainSerializer(lambda when: str(when))]
Dates = Annotated[list[DateOrHour], _listed]
Timezone = Annotated[str, AfterValidator(_timezone)]
Stat = Literal["actual", "expected", "coec", "score", "low", "high", "rate"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Source(Section):
    path: Locations = []
    table: Text | None = None
    format: str | None = None
    options: dict[str, str | bool | int | float] = {}
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    decimal: Literal[".", ","] | None = None
    timestamp: Text | None = None
    arrival: Text | None = None
    time_format: str | None = None
    partition: str | None = None
    optional: dict[Text, Text] = {}
    columns: dict[Text, Text] = {}
    where: str | None = None
    id: Names = []
    list: str | None = None  # it hides the built-in from this class's annotations

    @property
    def file_format(self) -> str | None:
        return self.format and self.format.lower()

    @property
    def partition_column(self) -> str:
        return self.partition or "date"

    @property
    def location_hashes(self) -> tuple[int, ...]:
        """Of each path, or the table. A URI may hold a password, and so is never stored."""
        return tuple(zlib.crc32(each.encode()) for each in filter(None, [self.table, *self.path]))

    @property
    def text_encoding(self) -> str:
        return str(self.options.get("encoding", self.encoding)).lower()


class Impressions(Source):
    position: Text = "position"
    count: Text | None = None
    page: Names = []
    user: Text | None = None
    ranker_score: Text | None = None


class Lookup(Source):
    match: Annotated[Names, Field(min_length=1)]


class Events(Lookup):
    type: Text | None = None
    count: Text | None = None


class Curve(Section):
    context: Annotated[Names, Field(max_length=16)] = []
    method: Literal["debiased", "empirical", "fixed"] = "debiased"
    path: Location | None = None
    shrinkage: Strength = "auto"
    max_position: int = Field(50, ge=1, le=1000)
    unit: Text | None = None
    randomized: str | None = None
    user: Text | None = None
    refit: Annotated[str, AfterValidator(lambda v: v if v == NEVER else _days(v))] = "7d"
    window: Days = "28d"


class Action(Section):
    column: Text | None = None
    kind: Literal["binary", "count", "amount"] = "binary"
    smoothing: Strength | None = None
    expected: Text | None = None
    source: Text | None = None
    event: Text | None = None
    window: Duration = "1d"
    after: Text | None = None


class Key(Section):
    columns: Annotated[Names, Field(min_length=1, max_length=16)]
    parent: Text | None = None
    min_impressions: float = Field(0, ge=0)
    expire: Days | None = None


class Features(Section):
    half_lives: (
        Annotated[
            list[Annotated[str, AfterValidator(_half_life)]],
            _listed,
            AfterValidator(_distinct),
            Field(min_length=1, max_length=12),
        ]
        | None
    ) = None
    smoothing: Strength = "auto"
    stats: Annotated[list[Stat], _listed, AfterValidator(_distinct), Field(min_length=1)] = [
        "actual",
        "expected",
        "coec",
        "score",
    ]
    placement: bool = True


class Output(Section):
    path: Location = "out"
    database: Text | None = None
    format: Literal["parquet", "iceberg", "delta"] = "parquet"
    keep: Days | None = None
    keep_rejected: Days = "14d"
    keep_hourly: Duration = "2d"


class Update(Section):
    late: Duration = "7d"
    history: Days = "35d"


class Evaluate(Section):
    diversity: Text | None = None


class Quality(Section):
    max_rejected: Share = 0.01
    min_actual_over_expected: Share = 0.4
    max_actual_over_expected: Factor = 2.5
    max_shift: Factor = 1.6
    max_lost: Share = 0.1
    max_per_user: Factor = 2
    skip_days: Dates = []
    accept_days: Dates = []
