"""Calendar months, and the instants at which they start and end in a time zone."""

import calendar
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, cached_property, lru_cache
from itertools import groupby
from typing import Self
from zoneinfo import ZoneInfo

from settlement.errors import SettlementError

DAY = timedelta(days=1)


def days_between(first_day: date, last_day: date) -> list[date]:
    """Every day from the first to the last, both included."""
    return list(map(date.fromordinal, range(first_day.toordinal(), last_day.toordinal() + 1)))


def runs_of(days: Iterable[date]) -> list[list[date]]:
    """Each unbroken run of these days, in order."""
    # Days in a row have the same distance from their place in the list.
    runs = groupby(enumerate(sorted(set(days))), lambda each: each[1].toordinal() - each[0])
    return [[day for _, day in run] for _, run in runs]


@lru_cache(4096)
def months_after(day: date, months: int) -> date:
    """The same day some months later, or that month's last day if it is shorter."""
    month = Period.of(day).plus(months)
    return date(month.year, month.month, min(day.day, month.days))


def day_in(period: str) -> date | None:
    """The day of a period like 2026-10-15, or None for a month like 2026-10."""
    return date.fromisoformat(period[: len("2026-10-15")]) if len(period) > len("2026-10") else None


def is_opening(period: str) -> bool:
    """Whether the period names an invoice from the system before ours, like 2026-06-15.1."""
    return len(period) > len("2026-10-15")


def covers(period: str, other: str) -> bool:
    """Whether `other` is this period, or one of its days."""
    return other == period or (other.startswith(period) and not is_opening(other))


def parse_period(text: str) -> str:
    """A month or a day, as a person gave it."""
    try:
        Period.holding(text)
        if re.fullmatch(rf"{day_in(text)}(\.[1-9][0-9]*)?|.{{7}}", text):
            return text
    except (ValueError, SettlementError):
        pass
    raise SettlementError(f"{text!r} is not a month or a day. Write it like 2026-10 or 2026-10-15.")


def period_name(period: str) -> str:
    """`October 2026`, or `15 October 2026`."""
    day = day_in(period)
    return f"{day.day} {day:%B %Y}" if day else Period.parse(period).name


@dataclass(frozen=True, order=True)
class Period:
    year: int
    month: int

    @classmethod
    @cache
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(2[0-9]{3})-(0[1-9]|1[0-2])", text)
        if not match:
            raise SettlementError(f"{text!r} is not a month. Write it like 2026-10.")
        return cls(int(match[1]), int(match[2]))

    @classmethod
    def holding(cls, period: str) -> Self:
        """The month of a bill, which may be for one of its days."""
        return cls.parse(period[: len("2026-10")])

    @classmethod
    def of(cls, day: date) -> Self:
        return cls._shared(day.year, day.month)

    @classmethod
    @cache
    def _shared(cls, year: int, month: int) -> Self:
        """One for each month, so that its days are worked out once."""
        return cls(year, month)

    def __str__(self) -> str:
        return f"{self.year}-{self.month:02}"

    @property
    def name(self) -> str:
        return f"{self.first_day:%B %Y}"

    @cached_property
    def days(self) -> int:
        return calendar.monthrange(self.year, self.month)[1]

    @cached_property
    def first_day(self) -> date:
        return date(self.year, self.month, 1)

    @cached_property
    def last_day(self) -> date:
        return date(self.year, self.month, self.days)

    @property
    def previous(self) -> Self:
        return self.of(self.first_day - DAY)

    @property
    def next(self) -> Self:
        return self.of(self.last_day + DAY)

    def plus(self, months: int) -> Self:
        years, month = divmod(self.month - 1 + months, 12)
        return self._shared(self.year + years, month + 1)

    def starts_at(self, zone: str) -> datetime:
        return datetime.combine(self.first_day, time(), ZoneInfo(zone)).astimezone(UTC)

    def ends_at(self, zone: str) -> datetime:
        """The first instant that is no longer in the month."""
        return self.next.starts_at(zone)
