"""Availability as a share of time. A share of probes would be unfair: a failing URL is probed more often."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise

from disthealth.rule import Value

DAYS = 30
_DAY_S = 86_400


class Day(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A day in UTC. `share` is null before the first probe."""

    date: date
    share: float | None
    probes: int
    failures: int


class Availability(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A probe's result counts until the next probe. Grace plays no part. Shares run from 0 to 1."""

    share: float | None
    days: tuple[Day, ...]


def window_start(now: datetime) -> datetime:
    return datetime.combine(now.astimezone(UTC).date() - timedelta(days=DAYS - 1), time(), UTC)


def availability(probes: Sequence[tuple[datetime, bool]], now: datetime) -> Availability:
    """`probes` are each a time and whether it succeeded."""
    start = window_start(now)
    end_s = (now - start).total_seconds()
    # A prober's clock may be a little ahead of ours.
    marks = sorted((min((at - start).total_seconds(), end_s), ok) for at, ok in probes)
    watched_s, up_s, counts, failures = [0.0] * DAYS, [0.0] * DAYS, [0] * DAYS, [0] * DAYS
    for (from_s, ok), (until_s, _) in pairwise([*marks, (end_s, True)]):
        first_day = int(from_s // _DAY_S)
        if first_day >= 0:
            counts[first_day] += 1
            failures[first_day] += not ok
        for day in range(max(first_day, 0), int(until_s // _DAY_S) + 1):
            span_s = min(until_s, (day + 1) * _DAY_S) - max(from_s, day * _DAY_S)
            watched_s[day] += span_s
            up_s[day] += span_s * ok
    days = (
        Day(
            date=start.date() + timedelta(n),
            share=_share(up_s[n], watched_s[n]),
            probes=counts[n],
            failures=failures[n],
        )
        for n in range(DAYS)
    )
    return Availability(share=_share(sum(up_s), sum(watched_s)), days=tuple(days))


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
