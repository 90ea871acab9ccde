"""This module reads the days of a `date` line, and sorts the calendar's days by the hours that they get."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.policy.dates import DateRange, Dates, YearlyDate, parse_dates
from verdictd.squidguard.syntax import Notes

_DAY = r"\d{4}[.-]\d\d?[.-]\d\d?"
_RANGE = re.compile(rf"({_DAY})(?:\s*-\s*({_DAY}))?")
_EVERY_DAY = "*-*-*"
#: Of these ways to write yearly dates, the widest that fits is used.
_STARRED = [
    _EVERY_DAY,
    *(f"*-{month:02}-*" for month in range(1, 13)),
    *(f"*-*-{day:02}" for day in range(1, 32)),
]


def read_dates(text: str, line: int, notes: Notes) -> Dates:
    if "*" in text:
        return Dates(parse_dates(text))
    if not (found := _RANGE.fullmatch(text)):
        raise UserError("squidGuard reads one date or one range, such as 2027.07.01-2027.08.15")
    first, last = (_day(each, line, notes) for each in (found[1], found[2] or found[1]))
    if last < first:
        raise UserError("it ends before it starts, so it never holds")
    return Dates([DateRange(first, last)])


def _day(text: str, line: int, notes: Notes) -> date:
    year, month, day = map(int, re.split(r"[.-]", text))
    if not (year and 1 <= month <= 12 and 1 <= day <= 31):
        raise UserError(f"{text} is no date")
    meant = date(year, month, 1) + timedelta(day - 1)
    if meant.day != day:
        notes.changed(line, f"{text} is written as {meant}, which is how squidGuard reads it")
    return meant


class DatedHours(NamedTuple):
    """On these dates, these minutes of the day belong to a `time` block."""

    block: str
    minutes: range
    dates: Dates


class Days(NamedTuple):
    """These are the values of a schedule's `dates` and `except`."""

    dates: list[str]
    except_dates: list[str]


class Calendar:
    """Days are of one kind if `date` lines give them the same hours. Kind 0 is the days that none names."""

    def __init__(self, lines: Sequence[DatedHours]) -> None:
        #: Each kind has its number, and is known by its hours in each block.
        self.kinds: dict[frozenset[tuple[str, range]], int] = {frozenset(): 0}
        yearly: dict[YearlyDate, list[DatedHours]] = defaultdict(list)
        for line in lines:
            for day in sorted(line.dates.yearly):
                yearly[day].append(line)
        self._yearly = {day: self._kind(found) for day, found in yearly.items()}
        #: Each range has its kind, and the kind that yearly dates alone would give it.
        self._ranges: list[tuple[DateRange, int, int]] = []
        for piece in _pieces([each for line in lines for each in line.dates.ranges]):
            covering = [line for line in lines if line.dates.in_a_range(piece.first)]
            for usual, part in self._by_yearly_kind(piece) if covering else ():
                also = yearly.get(YearlyDate(part.first.month, part.first.day), [])
                self._ranges.append((part, self._kind(covering + also), usual))

    def days_of(self, kinds: Collection[int], weekdays: Collection[int]) -> list[Days]:
        """Returns what up to two schedules need to start on just those weekdays that are of these kinds."""
        ranges = [r for r in self._ranges if any(day.weekday() in weekdays for day in islice(r[0].days(), 7))]
        added = [days for days, kind, usual in ranges if kind in kinds and usual not in kinds]
        taken = [days for days, kind, usual in ranges if usual in kinds and kind not in kinds]
        yearly = {day for day, kind in self._yearly.items() if (kind in kinds) != (0 in kinds)}
        if 0 in kinds:
            left_out = _written(taken, yearly)
            ordinary = [] if _EVERY_DAY in left_out else [Days([], left_out)]
            return [*ordinary, Days(_written(added), [])] if added else ordinary
        return [Days(_written(added, yearly), _written(taken))] if added or yearly else []

    def _kind(self, lines: list[DatedHours]) -> int:
        return self.kinds.setdefault(frozenset((each.block, each.minutes) for each in lines), len(self.kinds))

    def _by_yearly_kind(self, piece: DateRange) -> Iterator[tuple[int, DateRange]]:
        if not self._yearly:
            yield 0, piece
            return
        for kind, alike in groupby(
            piece.days(), lambda day: self._yearly.get(YearlyDate(day.month, day.day), 0)
        ):
            run = list(alike)
            yield kind, DateRange(run[0], run[-1])


def _pieces(ranges: list[DateRange]) -> Iterator[DateRange]:
    """Cuts the calendar wherever a range starts or ends."""
    cuts = {cut for each in ranges for cut in (each.first.toordinal(), each.last.toordinal() + 1)}
    for first, after in pairwise(sorted(cuts)):
        yield DateRange(date.fromordinal(first), date.fromordinal(after - 1))


def _written(ranges: list[DateRange], yearly: Collection[YearlyDate] = ()) -> list[str]:
    texts, left = list(map(str, Dates(ranges).ranges)), set(yearly)
    for starred in _STARRED if yearly else ():
        days = Dates(parse_dates(starred)).yearly
        if days & left and days.issubset(yearly):
            texts.append(starred)
            left -= days
    return texts + [f"*-{month:02}-{day:02}" for month, day in sorted(left)]
