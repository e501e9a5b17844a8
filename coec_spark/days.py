"""Time is counted in periods, which the code calls days: whole numbers inside, dates outside.

Days count from 1970-01-01. Under `period = "1h"` they are UTC's hours, and count from FIRST_HOUR,
so that a number says which of the two it is.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from coec_spark.errors import ConfigError

EPOCH = date(1970, 1, 1)
FIRST_HOUR = 24 * 4_000_000  # 1970-01-01T00; far from any day's number
MICROS_PER_DAY = 86_400_000_000
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


class Hour(datetime):
    """The start of an hour in UTC, written as its snapshot is: 2026-01-15T14."""

    @classmethod
    def of(cls, when: date) -> Self:
        """The hour that holds a time, or that starts a date. A time with no zone is in UTC."""
        if isinstance(when, datetime) and when.tzinfo:
            when = when.astimezone(UTC)
        return cls(when.year, when.month, when.day, getattr(when, "hour", 0))

    def __str__(self) -> str:
        return self.isoformat(timespec="hours")


def parse_date(when: date | str) -> date:
    """Text is a date, or a whole hour."""
    if not isinstance(when, str):
        return when
    try:
        if not re.search("[T ]", when):
            return date.fromisoformat(when)
        time = datetime.fromisoformat(when)
        if not (time.minute or time.second or time.microsecond):
            return Hour.of(time)
    except ValueError:
        pass
    raise ConfigError(f"{when!r} is not a date, as 2026-01-31, or an hour, as 2026-01-31T14:00")


def to_day(when: date) -> int:
    days = when.toordinal() - EPOCH.toordinal()
    return FIRST_HOUR + 24 * days + when.hour if isinstance(when, Hour) else days


def to_date(day: int) -> date:
    if is_hour(day):
        return Hour.of(EPOCH) + timedelta(hours=int(day) - FIRST_HOUR)
    return EPOCH + timedelta(int(day))


def is_hour(day: int) -> bool:
    return day > FIRST_HOUR // 2


def date_before(day: int) -> date:
    """The calendar date before that of a day or an hour: a margin for time zones."""
    return date.fromordinal(to_date(day).toordinal() - 1)


def today(timezone: str) -> int:
    return to_day(datetime.now(ZoneInfo(timezone)))


def is_future(when: date) -> bool:
    """For a snapshot: after tomorrow, in the first time zone to get there; or the next hour."""
    if isinstance(when, Hour):
        return to_day(when) > to_day(Hour.of(datetime.now(UTC))) + 1
    return to_day(when) > today("Pacific/Kiritimati") + 1


def in_seconds(duration: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,6})([smhd])", duration)):
        raise ConfigError(f"{duration!r} is not a duration; write it as 30m, 6h or 7d")
    return int(match[1]) * _SECONDS[match[2]]


def parse_range(when: date | str) -> tuple[date, date]:
    """The ends of `DATE..DATE`, or one date twice."""
    ends = list(map(parse_date, when.split("..", 1) if isinstance(when, str) else [when]))
    if str(ends[0])[: len(str(ends[-1]))] > str(ends[-1]):
        raise ConfigError(f"{when!r} ends before it starts; write the earlier date first")
    return ends[0], ends[-1]


def describe_days(days: Iterable[int]) -> str:
    """For a message: consecutive days are written as their first and last."""
    days = sorted(present := set(days))
    firsts = [day for day in days if day - 1 not in present]
    lasts = [day for day in days if day + 1 not in present]
    ranges = [
        f"{to_date(first)}" + (f" to {to_date(last)}" if last > first else "")
        for first, last in zip(firsts, lasts, strict=True)
    ]
    return ", ".join(ranges[:10]) + (", ..." if len(ranges) > 10 else "")
