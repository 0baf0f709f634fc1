"""Availability as a share of time. A share of probes would be unfair: a failing URL is probed more often."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise

from disthealth.rule import Value
from disthealth_core.messages.events import Event, Probed, Registered, Resumed, WentOffline, Withdrawn

DAYS = 30
_DAY_S = 86_400

# From and until, in seconds since the start of the first day.
_Span = tuple[float, float]


class Day(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A day in UTC. `share` is null when the distribution was not watched on it."""

    date: date
    share: float | None
    probes: int
    failures: int


class Availability(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A probe's result counts until the next probe. Grace plays no part. Shares run from 0 to 1.

    Time does not count while it was withdrawn, off limits or excused, or while the monitor was offline or stopped.
    """

    share: float | None
    days: tuple[Day, ...]


def window_start(now: datetime) -> datetime:
    return datetime.combine(now.astimezone(UTC).date() - timedelta(days=DAYS - 1), time(), UTC)


def availability(events: list[Event], now: datetime) -> Availability:
    """`events` are those of one distribution and of the monitor itself, in the order of the log."""
    start = window_start(now)

    def offset_s(at: datetime) -> float:
        # Another machine's clock may be a little ahead of ours.
        return (min(at, now) - start).total_seconds()

    marks = sorted(((offset_s(at), is_up) for at, is_up in _marks(events)), key=lambda mark: mark[0])
    gaps = sorted((offset_s(since), offset_s(until)) for since, until in _unwatched(events, now) if since < until)
    watched_s, up_s, probes, failures = [0.0] * DAYS, [0.0] * DAYS, [0] * DAYS, [0] * DAYS
    for (from_s, is_up), (until_s, _) in pairwise([*marks, (offset_s(now), None)]):
        if is_up is None:
            continue
        if from_s >= 0:
            probes[int(from_s // _DAY_S)] += 1
            failures[int(from_s // _DAY_S)] += not is_up
        for day, span_s in _by_day(_without(gaps, (max(from_s, 0), until_s))):
            watched_s[day] += span_s
            up_s[day] += span_s * is_up
    days = (
        Day(
            date=start.date() + timedelta(n),
            share=_share(up_s[n], watched_s[n]),
            probes=probes[n],
            failures=failures[n],
        )
        for n in range(DAYS)
    )
    return Availability(share=_share(sum(up_s), sum(watched_s)), days=tuple(days))


def _marks(events: Iterable[Event]) -> Iterator[tuple[datetime, bool | None]]:
    """When it was found up or down. From a None on, nothing is known."""
    sources: set[str] = set()
    for event in events:
        if isinstance(event, Registered):
            sources.add(event.data.source)
        elif isinstance(event, Withdrawn):
            sources.discard(event.data.source)
            if not sources:
                yield event.time, None
        elif isinstance(event, Probed) and sources:
            seen = event.data.observation
            if seen.is_off_limits or (seen.excused and seen.is_failure):
                yield event.time, None
            elif seen.is_failure or seen.outcome == "ok":
                yield event.time, not seen.is_failure


def _unwatched(events: Iterable[Event], now: datetime) -> Iterator[tuple[datetime, datetime]]:
    offline_since = None
    for event in events:
        if isinstance(event, WentOffline):
            offline_since = offline_since or event.data.since
        elif isinstance(event, Resumed):
            yield event.data.since, event.time
            if event.data.cause != "clock":
                yield offline_since or event.time, event.time
                offline_since = None
    yield offline_since or now, now


def _without(gaps: list[_Span], span: _Span) -> Iterator[_Span]:
    """The gaps are sorted, and may overlap."""
    from_s, until_s = span
    for gap_from_s, gap_until_s in gaps:
        if gap_from_s < until_s and gap_until_s > from_s:
            yield from_s, gap_from_s
            from_s = gap_until_s
    yield from_s, until_s


def _by_day(spans: Iterable[_Span]) -> Iterator[tuple[int, float]]:
    for from_s, until_s in spans:
        if from_s < until_s:
            for day in range(int(from_s // _DAY_S), int(until_s // _DAY_S) + 1):
                yield day, min(until_s, (day + 1) * _DAY_S) - max(from_s, day * _DAY_S)


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
