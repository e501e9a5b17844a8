"""Turns dates and durations into the numbers of `days.py`, under a config's period."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime

from coec_spark.days import Hour, in_seconds, parse_date, parse_range, to_date, to_day, today
from coec_spark.errors import ConfigError


@dataclass(frozen=True)
class Clock:
    period: str
    timezone: str

    @property
    def is_hourly(self) -> bool:
        return self.period == "1h"

    @property
    def per_day(self) -> int:
        """The periods in 24 hours."""
        return self.whole("1d")

    def length(self, duration: str) -> float:
        return in_seconds(duration) / in_seconds(self.period)

    def whole(self, duration: str) -> int:
        return math.ceil(self.length(duration))

    def now(self) -> int:
        return self.day(datetime.now(UTC)) if self.is_hourly else today(self.timezone)

    def day(self, when: date | str) -> int:
        """Among hours, a date is its first."""
        when = parse_date(when)
        if self.is_hourly:
            return to_day(Hour.of(when))
        if isinstance(when, Hour) and when.hour:
            raise ConfigError(f'{when} is an hour, which needs period = "1h"; give a date')
        return to_day(date.fromordinal(when.toordinal()))

    def optional_day(self, when: date | str | None) -> int | None:
        return None if when is None else self.day(when)

    def days(self, when: date | str) -> range:
        """Of a date, an hour or `A..B`, with both ends included. A date has all its hours."""
        first, last = parse_range(when)
        length = 1 if isinstance(last, datetime) else self.per_day
        return range(self.day(first), self.day(last) + length)

    def refuse_future(self, as_of: int | None, setting: str = "as_of") -> None:
        """The next period is allowed, as it counts what there is of this one."""
        if as_of is not None and as_of > (latest := self.now() + 1):
            raise ConfigError(
                f"{setting} {to_date(as_of)} is in the future; at most {to_date(latest)}"
            )
