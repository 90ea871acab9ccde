"""Exams and holidays: a schedule's dates, `inherit`, and what may not open an allow-only place."""

import pickle
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.errors import PolicyError
from verdictd.engine.answers import explain
from verdictd.engine.deciding import Pass, Snapshot
from verdictd.engine.policy_diff import Replay
from verdictd.engine.policy_tests import run_tests
from verdictd.policy.dates import DateRange, Dates

PUPIL = "192.0.2.9"


def school(*schedules, top="", group=""):
    """The first schedule stands on line 7."""
    lines = [top, "timezone: Europe/Berlin", "groups:", "- clients: [192.0.2.0/24]", f"  {group}"]
    return "\n".join([*lines, "  schedules:", *(f"  - {{{each}}}" for each in schedules)])


def blocked(asked, *times, url="news.example"):
    return [asked.verdict(url, client=PUPIL, at=at) == "BLOCK" for at in times]


@pytest.mark.parametrize(
    "dates",
    [
        '["2031-05-13..2031-05-14"]',
        "[2031-05-13, 2031-05-14]",
        "2031-05-13 .. 2031-05-14",
        '"2031-05-14, 2031/5/13"',
        "13.05.2031 - 14.05.2031",
        "2031.05.13-2031.05.14",
        '"May 13, 2031 to May 14, 2031"',
        "[13th May 2031, 20310514]",
        "2031-05-13\u20132031-05-14",
        "[*-05-13, '*.05.14']",
    ],
)
def test_spellings_of_the_same_two_days(policy_of, dates):
    edges = [f"2031-05-{time}+02:00" for time in ("12T23:59", "13T00:00", "14T23:59", "15T00:00")]
    assert blocked(policy_of(school(f"dates: {dates}, default: block")), *edges) == [0, 1, 1, 0]
    assert blocked(policy_of(school(f"except: {dates}, default: block")), *edges) == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ("05/06/2031", "either number could be the month"),
        ("2031-02-29", "is no date"),
        ("13/05/31", "is no date"),
        ("2031-05-14..2031-05-13", "ends before it starts"),
        ("2031-05-14..", "needs both ends"),
        ("2031-05-14 09:00", "the time of day goes in `from` and `to`"),
        ("'*-12-24..*-12-26'", "of one date"),
        ("'*-02-30'", "the calendar has no day"),
        ("[]", "needs at least one value"),
        ("", "needs at least one value"),
    ],
)
def test_a_faulty_date_is_named_with_its_line(policy_of, dates, cause):
    with pytest.raises(PolicyError, match=rf"policy.yaml:7: `dates`.*{cause}"):
        policy_of(school(f"dates: {dates}"))


def test_dates_name_the_day_on_which_a_night_starts(policy_of):
    night = "from: 22:00, to: 06:00, default: block"
    times = [f"2031-{time}+01:00" for time in ("01-31T05:00", "01-31T22:00", "02-01T05:59", "02-01T22:00")]
    assert blocked(policy_of(school(f"dates: 2031-01-31, {night}")), *times) == [0, 1, 1, 0]
    assert blocked(policy_of(school(f"except: 2031-01-31, {night}")), *times) == [1, 0, 0, 1]


def test_a_date_is_a_whole_day_when_the_clocks_change(policy_of):
    asked = policy_of(school("dates: [2031-03-30, 2031-10-26], default: block"))
    short = ["2031-03-29T22:59Z", "2031-03-29T23:00Z", "2031-03-30T21:59Z", "2031-03-30T22:00Z"]
    long = ["2031-10-25T21:59Z", "2031-10-25T22:00Z", "2031-10-26T22:59Z", "2031-10-26T23:00Z"]
    assert blocked(asked, *short) == blocked(asked, *long) == [0, 1, 1, 0]


def test_days_dates_and_except_must_all_agree(policy_of):
    asked = policy_of(
        school("days: weekdays, dates: 0001-01-01..9999-12-31, except: *-05-13, default: block")
    )
    assert blocked(asked, *(f"2031-05-{day}T12:00Z" for day in (11, 12, 13))) == [0, 1, 0]
    assert len(pickle.dumps(asked.policy.groups)) < 5000


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 9))))
def test_overlapping_ranges_hold_just_their_days(spans):
    dates = Dates(DateRange(date(2031, 1, day), date(2031, 1, day) + timedelta(n)) for day, n in spans)
    held = {number for number in range(50) if date(2030, 12, 31) + timedelta(number) in dates}
    assert held == {day + each for day, n in spans for each in range(n + 1)}


def test_schedules_that_cannot_be_meant_get_a_warning(policy_of):
    yesterday = datetime.now(UTC).date() - timedelta(1)
    text = school(
        "name: Mocks, dates: [2001-05-12, 2002-01-01..2002-02-01]",
        "dates: 2999-01-05, days: mon",
        "name: Finals, dates: 2999-01-07, from: 23:00, to: 02:00, inherit: false",
        "from: 01:00, to: 03:00, whitelist: games.example",
        "from: 02:00, to: 03:00, whitelist: games.example",
        "dates: [2001-05-12, *-02-29], days: sun",
        f"dates: {yesterday}, from: 23:59, to: 23:59",
    )
    past, never, opened = policy_of(text.replace("Europe/Berlin", "UTC")).policy.warnings
    assert past.endswith(":7: the `dates` of `Mocks` are all past")
    assert ":8: this schedule is never active" in never
    assert ":10: on 2999-01-08 this schedule opens sites during `Finals`" in opened


EXAM = "name: Finals, dates: 2031-05-13, from: 09:00, to: 11:00, default: block, whitelist: exam.example"
DURING, AFTER = "2031-05-13T10:59+02:00", "2031-05-13T11:00+02:00"
OVERRIDES = {"state/overrides.yaml": "whitelist: [all.example, {entry: ours.example, group: group-1}]"}


@pytest.mark.parametrize(
    ("in_group", "in_exam", "during", "after"),
    [
        ("true", "true", "top file regex ours group lesson exam", "top file regex all ours group lesson"),
        ("true", "false", "exam", "top file regex all ours group lesson"),
        ("false", "true", "ours group lesson exam", "ours group lesson"),
    ],
)
def test_which_whitelists_reach_an_exam(policy_of, in_group, in_exam, during, after):
    top = "whitelist: [top.example, {file: good.txt}, {regex: ^regex}]"
    group = f"inherit: {in_group}\n  whitelist: group.example"
    text = school("whitelist: lesson.example", f"{EXAM}, inherit: {in_exam}", top=top, group=group)
    asked = policy_of(text, {"good.txt": "file.example\n", **OVERRIDES})
    names = ["top", "file", "regex", "all", "ours", "group", "lesson", "exam"]
    for at, expected in ((DURING, during), (AFTER, after), (DURING, during)):
        reasons = {name: asked.decision(f"{name}.example", PUPIL, at=at).ruling.reason for name in names}
        assert [name for name in names if reasons[name] == "whitelist"] == expected.split()


def test_an_override_for_everyone_does_not_open_an_allow_only_top_level(policy_of):
    asked = policy_of(
        school("", top="default: block", group="default: allow\n  blacklist: .example"), OVERRIDES
    )
    assert [asked.verdict("all.example", client=client) for client in (None, PUPIL)] == ["BLOCK", "ALLOW"]


def test_an_override_for_everyone_ties_with_the_top_level(policy_of):
    asked = policy_of(school("", top="blacklist: all.example"), OVERRIDES)
    assert asked.verdict("all.example") == "BLOCK"
    assert "overrides.yaml:1: whitelists the same entry" in asked.policy.warnings[0]


def test_nothing_else_opens_an_exam(policy_of):
    top = "feeds: [{source: feed.txt}]\nblacklist: [exam.example/answers, {file: feed.txt}]"
    files = {"feed.txt": "||bad.example^\n@@||spared.example^\n"}
    asked = policy_of(school(f"{EXAM}, inherit: false", top=top), files, {"iffy.example": {"adult": 0.7}})
    asked.snapshot = replace(asked.snapshot, passes={Pass(PUPIL, "", "iffy.example"): 1e12})
    urls = ["iffy.example", "spared.example", "printer.local", "https://exam-example.translate.goog/"]
    for url in urls:
        assert blocked(asked, DURING, AFTER, url=url) == [1, 0], url
    assert blocked(asked, DURING, url="exam.example/answers") == [1]
    why = explain(asked.decision("iffy.example", PUPIL, at=DURING), asked.snapshot.model)
    assert why[-1] == "schedule: Finals"
    assert why[1].startswith("inherit: false")


def test_a_policy_test_and_a_replay_follow_the_date(policy_of):
    test = f"tests: [{{url: news.example, client: {PUPIL}, at: 2031-05-DAY 10:00, verdict: BLOCK}}]"
    with pytest.raises(PolicyError, match="test failed"):
        run_tests(policy_of(school(EXAM, top=test.replace("DAY", "20"))).snapshot, 0)
    new = policy_of(school(EXAM, top=test.replace("DAY", "13"))).snapshot
    assert run_tests(new, 0) == []
    replay = Replay(Snapshot(policy_of("{}").policy, new.model), new, None, 0)
    at = datetime.fromisoformat(DURING).timestamp()
    replay.add([(f"{at + later:.0f}", PUPIL, "news.example", "-") for later in (0, 59, 60, 7 * 86400)])
    assert [change.requests for change in replay.changes] == [2]
