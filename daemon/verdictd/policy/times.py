"""This module reads days, times of day, moments and durations as operators type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from verdictd.base.errors import UserError

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MINUTES_A_DAY = 24 * 60

_EARLIEST_DAY, _LATEST_DAY = date(1900, 1, 1), date(9999, 1, 1)
_DAY_SETS = {"weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun", "daily": "mon-sun"}
_TIME = re.compile(r"(\d{1,2})(?:[:.h](\d\d)(?::00)?)?\s*(?:([ap])\.?m\.?)?", re.I)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*", re.I)
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600}
_UNITS |= {"days": 86400, "weeks": 7 * 86400}
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[Tt\s]\s*(\d.*))?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?:,?\s+(\d.*))?")
_MONTH_NAMED = re.compile(r"(?:(\d\d?)[-. ]+)?([a-zA-Z]{3,})[-. ]+(?:(\d\d?),? )?(\d{4})(?:,?\s+(\d.*))?")
_DIGITS_ALONE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[Tt\s]\s*(\d.*))?")
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b", re.I)
_MONTHS = "january february march april may june july august september october november december"


def parse_days(text: str) -> set[int]:
    """Reads `fri`, `Friday`, `mon-fri` or `weekends`, perhaps several with commas. Monday is 0."""
    days: set[int] = set()
    for word in re.split(r"[,;]", text.lower()):
        first, _, last = _DAY_SETS.get(word.strip(), word).partition("-")
        start, end = _day(first), _day(last or first)
        days.update(day % 7 for day in range(start, start + (end - start) % 7 + 1))
    return days


def _day(word: str) -> int:
    for number, name in enumerate(DAYS):
        if len(word.strip(" .")) >= 2 and name.startswith(word.strip(" .")):
            return number
    raise UserError(f"{word.strip()!r} is no day; write mon, tue, wed, thu, fri, sat or sun")


def parse_time_of_day(text: str) -> int:
    """Returns minutes since midnight."""
    if found := _TIME.fullmatch(text.strip()):
        hour, minute, half = int(found[1]), int(found[2] or 0), (found[3] or "").lower()
        if half and 1 <= hour <= 12:
            hour, half = hour % 12 + 12 * (half == "p"), ""
        if not half and minute < 60 and hour * 60 + minute <= MINUTES_A_DAY:
            return hour * 60 + minute
    raise UserError(f"{text!r} is no time of day; write it as 22:00")


def parse_duration(text: str) -> float:
    """Returns seconds."""
    sizes = [
        float(number) * next((size for name, size in _UNITS.items() if name.startswith(unit.lower())), 0)
        for number, unit in _DURATION.findall(text)
    ]
    if _DURATION.sub("", text) or not all(sizes) or sum(sizes) < 1:
        raise UserError(f"{text!r} is no duration of a second or more; write it as 30m, 12h or 1d")
    return sum(sizes)


def parse_moment(text: str, zone: tzinfo | None, *, end_of_day: bool = False) -> float:
    """Returns Unix time. With no offset the text is wall-clock time in `zone`, or on this machine."""
    try:
        day, clock = _split_moment(text.strip())
        day = min(max(day, _EARLIEST_DAY), _LATEST_DAY)  # 9999-12-31 is how people write "never"
        if clock is None:
            moment = datetime.combine(day, time()) + timedelta(end_of_day)
        else:
            clock = re.sub(r"^\d\b", r"0\g<0>", clock.upper().replace("UTC", "Z").replace(" ", ""))
            moment = datetime.combine(day, time.fromisoformat(clock))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is no date; write it as 2027-06-30 or 2027-06-30T16:00:00Z") from None


def parse_day(text: str) -> date:
    try:
        day, clock = _split_moment(text)
    except ValueError:
        raise UserError(f"{text!r} is no date; write it as 2027-06-30 or 2027-07-01..2027-08-15") from None
    if clock is not None:
        raise UserError(f"{text!r} holds more than a date; the time of day goes in `from` and `to`")
    return day


def _split_moment(text: str) -> tuple[date, str | None]:
    if found := _YEAR_FIRST.fullmatch(text) or _DIGITS_ALONE.fullmatch(text):
        return date(int(found[1]), int(found[2]), int(found[3])), found[4]
    if found := _MONTH_NAMED.fullmatch(_ORDINAL_ENDING.sub("", text)):
        month = [name.startswith(found[2].lower()) for name in _MONTHS.split()].index(True) + 1
        return date(int(found[4]), month, int(found[1] or found[3] or 0)), found[5]
    if not (found := _YEAR_LAST.fullmatch(text)):
        raise ValueError(text)
    day, month = int(found[1]), int(found[3])
    if day != month and max(day, month) <= 12:
        raise UserError(f"in {text!r} either number could be the month; write it as 2027-06-30")
    return date(int(found[4]), min(day, month), max(day, month)), found[5]


def format_moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_zone(text: str) -> ZoneInfo:
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        for name in available_timezones():
            if name.lower() == text.lower().replace(" ", "_"):
                return ZoneInfo(name)
    raise UserError(f"{text!r} is no time zone; write it as Europe/Berlin")
