"""The figures of a report on a period."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, get_args

from msgspec.structs import asdict

from disthealth.documents import Tally
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import (
    MAX_PERIOD_DAYS,
    BadQueryError,
    MeasurePeriod,
    PeriodFigures,
    Search,
    Section,
    Share,
)
from disthealth_rollup.store.answers import counts, trend
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.encoding import DAY_MS, milliseconds
from disthealth_rollup.store.reading import ReadConnection

_NEVER = 2**62


class Interval(NamedTuple):
    start: int
    until: int
    is_watched: bool
    # The time that was watched between the period's start and this interval's.
    watched_before: int


def figures(reader: ReadConnection, query: MeasurePeriod, now: datetime) -> PeriodFigures:
    start, end = milliseconds(query.start), milliseconds(now)
    if not 0 <= end - start <= (MAX_PERIOD_DAYS + 1) * DAY_MS:
        raise BadQueryError(f"A period starts in the past, and at most {MAX_PERIOD_DAYS} days ago.")
    selection, summary = SqlFilter.of(reader, query), counts.summary(reader, query)
    up, watched = _time_watched(reader, selection, start, end)
    repairs, median_ms = _repairs(reader, selection, start)

    def availability(key: tuple[str, str]) -> float | None:
        return round(up[key] / watched[key], 6) if watched[key] > 0 else None

    def shares(by: str, tallies: Iterable[Tally]) -> tuple[Share, ...]:
        return tuple(Share(**asdict(tally), availability=availability((by, tally.name))) for tally in tallies)

    name = "SELECT max(name) FROM cohort_publishers JOIN cohorts ON number = cohort WHERE key = :publisher AND size > 0"
    return PeriodFigures(
        start=query.start,
        end=now,
        filters=query.asking(Filters),
        publisher=reader.value(name, selection.values) or query.publisher,
        total=summary.total,
        labels=summary.labels,
        counts={section: _length(reader, query, section) for section in get_args(Section)},
        availability=availability(("all", "")),
        repairs=repairs,
        median_time_to_repair_s=None if median_ms is None else median_ms / 1000,
        formats=shares("format", summary.formats),
        hosts=shares("host", summary.hosts),
        trend=trend.points(reader, selection, start, end, DAY_MS),
    )


def intervals(interruptions: Iterable[tuple[int, int]], start: int, end: int) -> Iterator[Interval]:
    """All time from `start` on, cut where watching stopped or resumed. Nothing after `end` is watched."""
    watched = 0
    for stop, resume in sorted([*interruptions, (end, _NEVER)]):
        if stop > start:
            yield Interval(start, stop, True, watched)
            start, watched = stop, watched + stop - start
        if resume > start:
            yield Interval(start, resume, False, watched)
            start = resume


def _time_watched(
    reader: ReadConnection, selection: SqlFilter, start: int, end: int
) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """The milliseconds that distributions were up, and were watched: in all, by host and by format.

    Each of today's distributions is first counted for the whole period. A move into a cohort then takes away
    the time before it, and a move out of one adds that.
    """
    table, values = selection.counted(reader)
    select = f"SELECT start, ifnull(until, {_NEVER}) FROM interruptions WHERE until IS NULL OR until > :from"
    cut = list(intervals(reader.rows(tuple[int, int], select, {"from": start}), start, end))
    listed = ", ".join(f"({one.start}, {one.until}, {one.is_watched:d}, {one.watched_before})" for one in cut)
    whose = selection.of_past("m.distribution")
    # With few distributions to look at, SQLite finds their moves first.
    moves = "moves m CROSS JOIN intervals i" if selection.names_distributions else "intervals i CROSS JOIN moves m"
    select = f"""
        WITH intervals (start, until, is_watched, watched_before) AS (VALUES {listed})
        SELECT host, format, sum(ms * (outcome = 'ok')), sum(ms) FROM (
            SELECT host, format, outcome, fitting * {cut[-1].watched_before} AS ms
            FROM {table} WHERE label != 'unchecked'
            UNION ALL
            SELECT c.host, c.format, c.outcome, -sum(m.step * (i.watched_before + i.is_watched * (m.time - i.start)))
            FROM {moves} CROSS JOIN cohorts c ON c.number = m.cohort
            WHERE m.time >= i.start AND m.time < i.until AND {whose} GROUP BY m.cohort
        ) GROUP BY host, format"""
    up: Counter[tuple[str, str]] = Counter()
    watched: Counter[tuple[str, str]] = Counter()
    for host, media_type, up_ms, watched_ms in reader.rows(tuple[str, str, int, int], select, values):
        for key in (("all", ""), ("host", host), ("format", media_type)):
            up[key] += up_ms
            watched[key] += watched_ms
    return up, watched


def _repairs(reader: ReadConnection, selection: SqlFilter, start: int) -> tuple[int, float | None]:
    repairs = f"""
        FROM news n CROSS JOIN cohorts c ON c.number = n.cohort
        WHERE repair_ms IS NOT NULL AND n.time >= :from AND {selection.of_past("n.distribution")}"""
    values = selection.values | {"from": start}
    count = reader.value(f"SELECT count(*) {repairs}", values)
    middle = f"SELECT repair_ms {repairs} ORDER BY repair_ms LIMIT {2 - count % 2} OFFSET {max(count - 1, 0) // 2}"
    return count, reader.value(f"SELECT avg(repair_ms) FROM ({middle})", values)


def _length(reader: ReadConnection, query: MeasurePeriod, section: Section) -> int:
    table, values = SqlFilter.of(reader, query.asking(Search, section=section, start=query.start)).counted(reader)
    return int(reader.value(f"SELECT total(fitting) FROM {table}", values))
