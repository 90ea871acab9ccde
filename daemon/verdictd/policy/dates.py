"""This module reads a schedule's `dates` and `except`, and says whether a day is among them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import product
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.policy.times import parse_day

#: Every day of the year is a date in this one.
_LEAP_YEAR = 2000

#: A comma parts two items, except in `May 12, 2027`.
_BETWEEN_ITEMS = re.compile(r"[,;](?!\s*\d{4}(?![-/.]?\d))")
_BETWEEN_ENDS = re.compile(r"\.{2,3}|\s(?:-|to)\s|[\u2013\u2014\u2026]|(?<=\d{4}[-.]\d\d[-.]\d\d)[-/]", re.I)
_WITH_STARS = re.compile(r"(\*|\d{4})[-/.](\*|\d\d?)[-/.](\*|\d\d?)")


class DateRange(NamedTuple):
    """A range includes both of its ends."""

    first: date
    last: date

    def days(self) -> Iterator[date]:
        return map(date.fromordinal, range(self.first.toordinal(), self.last.toordinal() + 1))

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"


class YearlyDate(NamedTuple):
    month: int
    day: int


class Dates:
    """This is a set of days. A range is kept as its two ends, however long it is."""

    def __init__(self, items: Iterable[DateRange | YearlyDate] = ()) -> None:
        distinct = set(items)
        self.yearly = frozenset(item for item in distinct if isinstance(item, YearlyDate))
        #: These are in order, and no two touch.
        self.ranges: list[DateRange] = []
        for each in sorted(item for item in distinct if isinstance(item, DateRange)):
            if self.ranges and (each.first - self.ranges[-1].last).days <= 1:
                self.ranges[-1] = DateRange(self.ranges[-1].first, max(self.ranges[-1].last, each.last))
            else:
                self.ranges.append(each)

    def __contains__(self, day: date) -> bool:
        return self.in_a_range(day) or (day.month, day.day) in self.yearly

    def in_a_range(self, day: date) -> bool:
        begun = bisect_right(self.ranges, (day, date.max))
        return begun > 0 and day <= self.ranges[begun - 1].last


def parse_dates(text: str) -> list[DateRange | YearlyDate]:
    """Reads `2027-05-12`, `2027-06-01..2027-06-04` or `*-12-25`, perhaps several with commas."""
    return [each for item in _BETWEEN_ITEMS.split(text) for each in _item(item.strip())]


def _item(text: str) -> Iterable[DateRange | YearlyDate]:
    if "*" in text:
        return _starred(text)
    ends = [end.strip() for end in _BETWEEN_ENDS.split(text, maxsplit=1)]
    if len(ends) == 2 and not all(ends):
        raise UserError(f"the range {text!r} needs both ends; write it as 2027-07-01..2027-08-15")
    first, last = parse_day(ends[0]), parse_day(ends[-1])
    if last < first:
        raise UserError(f"the range {text!r} ends before it starts")
    return [DateRange(first, last)]


def _starred(text: str) -> Iterable[DateRange | YearlyDate]:
    if not (found := _WITH_STARS.fullmatch(text)):
        raise UserError(f"a star stands for a whole year, month or day of one date, as in *-12-25: {text!r}")
    year, month, day = (None if part == "*" else int(part) for part in found.groups())
    days = []
    for numbers in product(
        range(1, 13) if month is None else [month], range(1, 32) if day is None else [day]
    ):
        try:
            days.append(date(_LEAP_YEAR if year is None else year, *numbers))
        except ValueError:
            continue
    if not days:
        raise UserError(f"the calendar has no day {text!r}")
    return [YearlyDate(each.month, each.day) if year is None else DateRange(each, each) for each in days]
