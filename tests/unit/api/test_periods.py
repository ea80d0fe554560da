from itertools import pairwise

import pytest

from muster.api.reports.periods import cut, local, read_period, read_zone
from muster.api.web import ProblemError

NOW = 1_800_000_000_000


@pytest.mark.parametrize(
    ("zone", "start", "end", "by", "hours"),
    [
        ("Europe/Paris", "2026-03-28", "2026-03-30", "day", {"2026-03-28": 24, "2026-03-29": 23}),
        ("Australia/Lord_Howe", "2026-04-05", "2026-04-06", "day", {"2026-04-05": 24.5}),
        ("America/Santiago", "2026-09-05", "2026-09-07", "day", {"2026-09-05": 24, "2026-09-06": 23}),  # No midnight.
        ("Asia/Kolkata", "2026-01-31T12:00:00Z", "2026-03", "month", {"2026-01": 6.5, "2026-02": 672}),
        ("UTC", "2026-01-01T05:30:00 05:30", "2026-01-02", "day", {"2026-01-01": 24}),
    ],
)
def test_days_and_months_are_local(zone, start, end, by, hours):
    start_ms, end_ms = read_period(start, end, read_zone(zone), NOW)
    parts = cut(start_ms, end_ms, read_zone(zone), by)
    assert {parts[since]: (until - since) / 3_600_000 for since, until in pairwise([*parts, end_ms])} == hours


def test_a_period_starts_with_the_month_that_it_ends_in():
    zone = read_zone("Asia/Kolkata")
    assert local(read_period("", "2026-04", zone, NOW)[0], zone).isoformat() == "2026-03-01T00:00:00+05:30"


@pytest.mark.parametrize(
    ("zone", "start", "saying"),
    [
        ("Mars/Olympus", "", "timezone"),
        ("Europe", "", "timezone"),
        ("UTC", "yesterday", "start: 'yesterday'"),
        ("UTC", "0001-01-01", "years"),
        ("UTC", "2999-01-01", "before the end"),
        ("UTC", "1990-01-01", "at most"),
    ],
)
def test_what_is_no_period_is_refused(zone, start, saying):
    with pytest.raises(ProblemError, match=saying):
        read_period(start, "", read_zone(zone), NOW)
