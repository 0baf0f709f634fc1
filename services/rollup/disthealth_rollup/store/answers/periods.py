"""The figures of a report on a period, and the availability of one distribution, which is measured the same way."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from msgspec.structs import asdict

from disthealth.documents import Tally
from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import (
    AVAILABILITY_DAYS,
    MAX_PERIOD_DAYS,
    Accessibility,
    Availability,
    BadQueryError,
    Day,
    LinkFigures,
    ListDatasets,
    MeasureAvailability,
    MeasurePeriod,
    PeriodFigures,
    Search,
    Section,
    Share,
)
from disthealth_rollup.store.answers import counts, datasets, lists, trend
from disthealth_rollup.store.answers.selection import PUBLISHER_NAME, SqlFilter
from disthealth_rollup.store.encoding import DAY_MS, milliseconds, time_at
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.state import Present
from disthealth_rollup.views.data_warnings import OVERDUE

_NEVER = 2**62
# A failure that the policy excuses counts neither way.
_COUNTS = "(outcome = 'ok' OR failing OR label = 'unreachable')"
_ALL = ("all", "")


class Interval(NamedTuple):
    start: int
    until: int
    is_watched: bool
    # The time that was watched between the period's start and this interval's.
    watched_before: int


def figures(reader: ReadConnection, query: MeasurePeriod, present: Present) -> PeriodFigures:
    start, end = milliseconds(query.start), milliseconds(present.now)
    if not 0 <= end - start <= (MAX_PERIOD_DAYS + 1) * DAY_MS:
        raise BadQueryError(f"A period starts in the past, and at most {MAX_PERIOD_DAYS} days ago.")
    selection, summary = SqlFilter.of(reader, query), counts.summary(reader, query)
    up, watched = _time_watched(reader, selection, start, end, present)
    repairs, median_ms = _repairs(reader, selection, start)

    def availability(key: tuple[str, str]) -> float | None:
        return _share(up[key], watched[key])

    def shares(by: str, tallies: Iterable[Tally]) -> tuple[Share, ...]:
        return tuple(Share(**asdict(tally), availability=availability((by, tally.name))) for tally in tallies)

    return PeriodFigures(
        start=query.start,
        end=present.now,
        filters=query.asking(Filters),
        publisher=reader.value(PUBLISHER_NAME, selection.values) or query.publisher,
        total=summary.total,
        labels=summary.labels,
        counts={
            section: counts.count_of(reader, query.asking(Search, section=section, start=query.start))
            for section in get_args(Section)
        },
        availability=availability(_ALL),
        repairs=repairs,
        median_time_to_repair_s=None if median_ms is None else median_ms / 1000,
        formats=shares("format", summary.formats),
        hosts=shares("host", summary.hosts),
        trend=trend.points(reader, selection, start, end, DAY_MS),
        overdue_datasets=datasets.datasets(reader, query.asking(ListDatasets, warning=OVERDUE, limit=1)).total or 0,
        mqa=_accessibility(reader, selection),
    )


def availability(reader: ReadConnection, query: MeasureAvailability, present: Present) -> Availability:
    selection = SqlFilter.of(reader, Search(ids=lists.lineage(reader, query.id, "predecessor")))
    now, days, up_ms, watched_ms = milliseconds(present.now), [], 0, 0
    for day in range(now // DAY_MS - AVAILABILITY_DAYS + 1, now // DAY_MS + 1):
        start, end = day * DAY_MS, min((day + 1) * DAY_MS, now)
        up, watched = (times[_ALL] for times in _time_watched(reader, selection, start, end, present))
        up_ms, watched_ms = up_ms + up, watched_ms + watched
        observed = min(_share(watched, end - start) or 0, 1)
        days.append(Day(day=time_at(start).date(), share=_share(up, watched), observed=observed, probes=0, failures=0))
    return Availability(share=_share(up_ms, watched_ms), days=tuple(days))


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
    reader: ReadConnection, selection: SqlFilter, start: int, end: int, present: Present
) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """The milliseconds that distributions were up, and were watched: in all, by host and by format.

    Each of today's distributions is first counted for the whole period. A move into a group then takes away
    the time before it, and a move out of one adds that.
    """
    table, values = selection.counted(reader)
    select = f"SELECT start, ifnull(until, {_NEVER}) FROM interruptions WHERE until IS NULL OR until > :from"
    stops = reader.rows(tuple[int, int], select, {"from": start})
    stops += [(milliseconds(present.stopped_since), _NEVER)] if present.stopped_since else []
    cut = list(intervals(stops, start, end))
    listed = ", ".join(f"({one.start}, {one.until}, {one.is_watched:d}, {one.watched_before})" for one in cut)
    whose = selection.of_past("m.distribution")
    # With few distributions to look at, SQLite finds their moves first.
    moves = "moves m CROSS JOIN intervals i" if selection.names_distributions else "intervals i CROSS JOIN moves m"
    select = f"""
        WITH intervals (start, until, is_watched, watched_before) AS (VALUES {listed})
        SELECT host, format, sum(ms * (outcome = 'ok')), sum(ms * counts) FROM (
            SELECT host, format, outcome, {_COUNTS} AS counts, fitting * {cut[-1].watched_before} AS ms
            FROM {table} WHERE label != 'unchecked'
            UNION ALL
            SELECT c.host, c.format, c.outcome, {_COUNTS},
            -sum(m.step * (i.watched_before + i.is_watched * (m.time - i.start)))
            FROM {moves} CROSS JOIN distribution_groups c ON c.number = m.group_id
            WHERE m.time >= i.start AND m.time < i.until AND {whose} GROUP BY m.group_id
        ) GROUP BY host, format"""
    up: Counter[tuple[str, str]] = Counter()
    watched: Counter[tuple[str, str]] = Counter()
    for host, media_type, up_ms, watched_ms in reader.rows(tuple[str, str, int, int], select, values):
        for key in (_ALL, ("host", host), ("format", media_type)):
            up[key] += up_ms
            watched[key] += watched_ms
    return up, watched


def _repairs(reader: ReadConnection, selection: SqlFilter, start: int) -> tuple[int, float | None]:
    repairs = f"""
        FROM news n CROSS JOIN distribution_groups c ON c.number = n.group_id
        WHERE repair_ms IS NOT NULL AND n.time >= :from AND {selection.of_past("n.distribution")}"""
    values = selection.values | {"from": start}
    count = reader.value(f"SELECT count(*) {repairs}", values)
    middle = f"SELECT repair_ms {repairs} ORDER BY repair_ms LIMIT {2 - count % 2} OFFSET {max(count - 1, 0) // 2}"
    return count, reader.value(f"SELECT avg(repair_ms) FROM ({middle})", values)


def _accessibility(reader: ReadConnection, selection: SqlFilter) -> Accessibility:
    table, values = selection.counted(reader)
    select = f"SELECT link, status_code, sum(fitting) FROM {table} GROUP BY 1, 2"
    rows = reader.rows(tuple[str, int | None, int], select, values)

    def figures_of(*links: str) -> LinkFigures:
        codes: Counter[int] = Counter()
        for link, code, count in rows:
            if link in links and code is not None:
                codes[code] += count
        accessible = sum(count for code, count in codes.items() if 200 <= code < 400)
        return LinkFigures(
            requested=codes.total(),
            accessible=accessible,
            share=_share(accessible, codes.total()),
            status_codes={str(code or "none"): count for code, count in codes.most_common()},
        )

    # An access URL beside a download URL is the same distribution to the catalogue.
    downloads, others = (sum(count for link, _, count in rows if link == kind) for kind in ("download", "access"))
    return Accessibility(
        access_url=figures_of("access", "landing"),
        download_url=figures_of("download"),
        with_download_url=_share(downloads, downloads + others),
    )


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole > 0 else None
