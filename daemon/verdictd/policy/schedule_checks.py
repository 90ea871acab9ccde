"""This module finds the schedules that probably don't do what their writer meant."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import chain, islice

from verdictd.policy.dates import DateRange
from verdictd.policy.groups import Schedule

#: Within this many days, every yearly date falls on every day of the week.
_DAYS_SEARCHED = 40 * 366
#: Two schedules are compared on so many of the first one's next periods.
_PERIODS_COMPARED = 30


def schedule_warnings(
    schedules: Sequence[Schedule], whitelisting: Collection[int], today: date
) -> Iterator[tuple[int, str]]:
    """Yields the position of a schedule in its group, and the cause. `whitelisting` holds places."""
    for position, schedule in enumerate(schedules):
        starts = _starts(schedule, schedule.earliest_start(today))
        if schedule.is_past(today):
            yield position, f"the `dates` of {_called(schedule)} are all past"
        elif (first := next(starts, None)) is None:
            yield position, f"{_called(schedule)} is never active: `days`, `dates` and `except` leave no day"
        elif not schedule.layer.inherits:
            days = [first, *islice(starts, _PERIODS_COMPARED)]
            for other, later in enumerate(schedules[position + 1 :], position + 1):
                if _opens(later, whitelisting) and (day := _shared_day(schedule, later, days)):
                    cause = f"on {day} this schedule opens sites during {_called(schedule, 'an earlier one')}"
                    yield other, f"{cause}; to prevent that, put the one with `inherit: false` last"


def _called(schedule: Schedule, otherwise: str = "this schedule") -> str:
    return f"`{schedule.name}`" if schedule.name else otherwise


def _starts(schedule: Schedule, earliest: date) -> Iterator[date]:
    dates = schedule.dates
    ranges = dates.ranges if dates and not dates.yearly else [DateRange(earliest, date.max)]
    days = chain.from_iterable(DateRange(max(first, earliest), last).days() for first, last in ranges)
    return filter(schedule.starts_on, islice(days, _DAYS_SEARCHED))


def _opens(schedule: Schedule, whitelisting: Collection[int]) -> bool:
    layer = schedule.layer
    return layer.inherits and (layer.place in whitelisting or layer.settings.get("default_block") is False)


def _shared_day(one: Schedule, other: Schedule, starts: list[date]) -> date | None:
    """Two periods overlap if both hold at the start of either."""
    for start in starts:
        for day in DateRange(start, start + timedelta(start < date.max)).days():
            if any(one.holds(day, at) and other.holds(day, at) for at in (one.start, other.start)):
                return day
    return None
