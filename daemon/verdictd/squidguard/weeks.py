"""This module turns `time` blocks into sets of minutes, and such sets into schedules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, product
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.policy.times import DAYS, MINUTES_A_DAY, parse_days, parse_time_of_day
from verdictd.squidguard.dates import Calendar, DatedHours, read_dates
from verdictd.squidguard.syntax import Notes, Statement

#: A week is a set of minutes since Monday 00:00. After an ordinary week's come those of each kind of date.
Week = frozenset[int]
MINUTES_A_WEEK = 7 * MINUTES_A_DAY

_DAY_LETTERS = "mtwhfas"
_HOURS = re.compile(r"(\d\d?:\d\d)\s*-\s*(\d\d?:\d\d)")


class Window(NamedTuple):
    days: list[str]
    start: str
    end: str
    dates: list[str]
    except_dates: list[str]


class Times:
    """This holds a configuration's `time` blocks. They are read together, since their dates overlap."""

    def __init__(self, blocks: Mapping[str, list[Statement]], notes: Notes) -> None:
        self._notes = notes
        weekly: dict[str, set[tuple[int, range]]] = {name: set() for name in blocks}
        dated: list[DatedHours] = []
        for name, block in blocks.items():
            for statement in block:
                if statement.keyword == "weekly":
                    weekly[name].update(self._weekly(statement))
                elif statement.keyword == "date":
                    dated += self._dated(name, statement)
                else:
                    notes.left_out(statement.line, f"`{statement.keyword}` is unknown in a time block")
        self._calendar = Calendar(dated)
        self.always: Week = frozenset(range(len(self._calendar.kinds) * MINUTES_A_WEEK))
        self.weeks = {name: frozenset(self._minutes(name, weekly[name])) for name in blocks}

    def windows_of(self, week: Week) -> list[Window]:
        """Days that share their hours and dates share a window. None passes midnight."""
        kinds: dict[tuple[int, int, int], list[int]] = defaultdict(list)
        for kind, day in product(self._calendar.kinds.values(), range(7)):
            start, midnight = 0, _midnight(kind, day)
            for held, run in groupby(midnight + minute in week for minute in range(MINUTES_A_DAY)):
                end = start + len(list(run))
                if held:
                    kinds[start, end, day].append(kind)
                start = end
        days: dict[tuple[int, int, frozenset[int]], list[int]] = defaultdict(list)
        for (start, end, day), found in kinds.items():
            days[start, end, frozenset(found)].append(day)
        return [
            Window([DAYS[day][:3] for day in weekdays], _clock(start), _clock(end), *dates)
            for (start, end, alike), weekdays in days.items()
            for dates in self._calendar.days_of(alike, weekdays)
        ]

    def _minutes(self, name: str, weekly: set[tuple[int, range]]) -> Iterator[int]:
        for hours, kind in self._calendar.kinds.items():
            dated = product(range(7), (minutes for block, minutes in hours if block == name))
            for day, minutes in (*weekly, *dated):
                yield from range(_midnight(kind, day) + minutes.start, _midnight(kind, day) + minutes.stop)

    def _weekly(self, statement: Statement) -> Iterator[tuple[int, range]]:
        text = " ".join(statement.arguments)
        try:
            days = {day for word in _HOURS.sub(" ", text).lower().split() for day in _days(word)}
            return product(days or range(7), self._hours(text, statement.line))
        except UserError as error:
            raise self._notes.error(statement.line, str(error)) from None

    def _dated(self, name: str, statement: Statement) -> list[DatedHours]:
        text, line = " ".join(statement.arguments), statement.line
        try:
            dates = read_dates(_HOURS.sub(" ", text).strip(), line, self._notes)
            hours = self._hours(re.sub(r"00:00\s*-\s*00:00", "00:00-24:00", text), line)
        except UserError as error:
            self._notes.left_out(line, f"`date {text}`: {error}")
            return []
        return [DatedHours(name, minutes, dates) for minutes in hours if minutes]

    def _hours(self, text: str, line: int) -> list[range]:
        hours = []
        for first, last in _HOURS.findall(text) or [("00:00", "24:00")]:
            hours.append(range(parse_time_of_day(first), parse_time_of_day(last)))
            if not hours[-1]:
                cause = f"{first}-{last} never holds in squidGuard, which can't pass midnight; a schedule can"
                self._notes.left_out(line, cause)
        return hours


def _midnight(kind: int, day: int) -> int:
    return kind * MINUTES_A_WEEK + day * MINUTES_A_DAY


def _days(word: str) -> set[int]:
    if word == "*":
        return set(range(7))
    if word != "sat" and set(word) <= set(_DAY_LETTERS):
        return set(map(_DAY_LETTERS.index, word))
    return parse_days(word.removesuffix("s"))


def _clock(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"
