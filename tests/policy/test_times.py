from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from verdictd.base.errors import UserError
from verdictd.policy.times import parse_days, parse_duration, parse_moment, parse_time_of_day

FORMS = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%Y/%m/%d %H:%M UTC", "%d %b %Y %H:%M", "%B %d, %Y, %H:%M"]


@given(st.integers(0, 2**26), st.sampled_from(FORMS))
def test_a_moment_in_each_spelling(minutes, form):
    assert parse_moment(datetime.fromtimestamp(minutes * 60, UTC).strftime(form), UTC) == minutes * 60


@pytest.mark.parametrize("text", ["30.06.2027", "6/30/2027", "30-Jun-2027", "2027-6-30"])
def test_a_date_alone(text):
    assert parse_moment(text, UTC, end_of_day=True) == datetime(2027, 7, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_days, "Fri-Mon", {4, 5, 6, 0}),
        (parse_days, "weekends, Tues.", {1, 5, 6}),
        (parse_time_of_day, "12am", 0),
        (parse_time_of_day, "9.30 P.M.", 1290),
        (parse_time_of_day, "24:00:00", 1440),
        (parse_duration, "1h 30 min", 5400),
        (parse_duration, "2 Weeks", 14 * 86400),
    ],
)
def test_other_values(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_days, "t"),
        (parse_time_of_day, "13pm"),
        (parse_time_of_day, "1320"),
        (parse_duration, "1 month"),
    ],
)
def test_what_is_not_guessed_at(parse, text):
    with pytest.raises(UserError, match="is no"):
        parse(text)
