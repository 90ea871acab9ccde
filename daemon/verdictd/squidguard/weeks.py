"""This module turns a `time` block into the minutes of the week, and such minutes into schedules."""

import re
from itertools import groupby
from typing import NamedTuple

from verdictd.base.errors import UserError
from verdictd.policy.times import DAYS, MINUTES_A_DAY, parse_days, parse_time_of_day
from verdictd.squidguard.syntax import Notes, Statement

#: A week is a set of minutes since Monday 00:00.
Week = frozenset[int]
ALWAYS: Week = frozenset(range(7 * MINUTES_A_DAY))

_DAY_LETTERS = "mtwhfas"
_HOURS = re.compile(r"(\d\d?:\d\d)\s*-\s*(\d\d?:\d\d)")


class Window(NamedTuple):
    days: list[str]
    start: str
    end: str


def read_time(block: list[Statement], notes: Notes) -> Week:
    minutes: set[int] = set()
    for statement in block:
        if statement.keyword == "weekly":
            try:
                minutes |= _weekly(statement, notes)
            except UserError as error:
                raise notes.error(statement.line, str(error)) from None
        elif statement.keyword == "date":
            dates = " ".join(statement.arguments)
            notes.left_out(statement.line, f"`date {dates}`: schedules know days of the week, not dates")
        else:
            notes.left_out(statement.line, f"`{statement.keyword}` is unknown in a time block")
    return frozenset(minutes)


def _weekly(statement: Statement, notes: Notes) -> set[int]:
    text = " ".join(statement.arguments)
    days = {day for word in _HOURS.sub(" ", text).lower().split() for day in _days(word)}
    minutes: set[int] = set()
    for first, last in _HOURS.findall(text) or [("00:00", "24:00")]:
        start, end = parse_time_of_day(first), parse_time_of_day(last)
        if end <= start:
            cause = f"{first}-{last} never holds in squidGuard, which can't pass midnight; a schedule can"
            notes.left_out(statement.line, cause)
        for day in days or range(7):
            minutes.update(range(day * MINUTES_A_DAY + start, day * MINUTES_A_DAY + end))
    return minutes


def _days(word: str) -> set[int]:
    if word == "*":
        return set(range(7))
    if word != "sat" and set(word) <= set(_DAY_LETTERS):
        return set(map(_DAY_LETTERS.index, word))
    return parse_days(word.removesuffix("s"))


def windows_of(week: Week) -> list[Window]:
    """Days that share their hours share a window. None passes midnight."""
    days: dict[tuple[int, int], list[str]] = {}
    for number, day in enumerate(DAYS):
        start = 0
        for held, run in groupby(number * MINUTES_A_DAY + minute in week for minute in range(MINUTES_A_DAY)):
            end = start + len(list(run))
            if held:
                days.setdefault((start, end), []).append(day[:3])
            start = end
    return [Window(names, _clock(start), _clock(end)) for (start, end), names in days.items()]


def _clock(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"
