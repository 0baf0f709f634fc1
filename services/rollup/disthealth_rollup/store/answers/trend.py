"""Counts over time. They are worked out backwards: today's counts, less the moves since."""

from collections import Counter, defaultdict

from disthealth_core.messages.filters import Filters
from disthealth_core.messages.queries import TREND_DAYS, Trend, TrendPoint
from disthealth_rollup.store.answers.selection import SqlFilter
from disthealth_rollup.store.encoding import DAY_MS, HOUR_MS, time_at
from disthealth_rollup.store.reading import ReadConnection

# An invalid file can fail within grace too, and is counted once.
_TROUBLES = {
    "unreachable": "c.label = 'unreachable'",
    "invalid": "c.label = 'invalid'",
    "failing": "c.failing AND c.label != 'invalid'",
}
_ALL_FAILING = "all failing"
_MOVES = "moves m CROSS JOIN distribution_groups c ON c.number = m.group_id"


def hourly(reader: ReadConnection, filters: Filters, now: int) -> Trend:
    def trace() -> Trend:
        return Trend(items=points(reader, SqlFilter.of(reader, filters), now - TREND_DAYS * DAY_MS, now, HOUR_MS))

    return reader.reusing(("trend", filters.asking(Filters)), trace)


def points(reader: ReadConnection, selection: SqlFilter, start: int, now: int, span: int) -> tuple[TrendPoint, ...]:
    """A point for each span with a move, and one for the first span if anything was there before it."""
    table, values = selection.counted(reader)
    values = values | {"from": start, "now": now, "span": span}
    select = f"SELECT label, failing, sum(fitting) FROM {table} WHERE label != 'unchecked' GROUP BY 1, 2"
    counts: Counter[str] = Counter()
    for label, failing, count in reader.rows(tuple[str, int, int], select, values):
        counts.update(_counted(label, failing, count))

    # A prober's clock may be ahead of ours.
    period, where = "min(m.time, :now) / :span", f"m.time >= :from AND {selection.of_past('m.distribution')}"
    select = f"SELECT {period}, c.label, c.failing, sum(m.step) FROM {_MOVES} WHERE {where} GROUP BY 1, 2, 3"
    steps: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for number, label, failing, step in reader.rows(tuple[int, str, int, int], select, values):
        steps[number].update(_counted(label, failing, step))
        counts.subtract(_counted(label, failing, step))
    if any(counts.values()):
        steps.setdefault(start // span, Counter())

    rises = _rises(reader, period, where, values)
    found = []
    for number in sorted(steps):
        peak = {name: counts[name] + rises.get(number, {}).get(name, 0) for name in _TROUBLES}
        counts.update(steps[number])
        labels = {
            label: count for label, count in sorted(counts.items()) if count and label not in ("failing", _ALL_FAILING)
        }
        found.append(
            TrendPoint(
                time=time_at(number * span),
                labels=labels,
                failing=counts[_ALL_FAILING],
                only_failing=counts["failing"],
                peak=peak,
            )
        )
    return tuple(found)


def _counted(label: str, failing: int, count: int) -> dict[str, int]:
    return {label: count, _ALL_FAILING: failing * count, "failing": failing * count * (label != "invalid")}


def _rises(reader: ReadConnection, period: str, where: str, values: dict[str, object]) -> dict[int, dict[str, int]]:
    """For each span, how far each trouble's count had risen at the moment when their sum was highest."""
    so_far = ", ".join(f"sum(m.step * ({test})) OVER span AS {name}" for name, test in _TROUBLES.items())
    running = f"""
        SELECT {period} AS period, {so_far} FROM {_MOVES}
        WHERE {where}
        AND +m.group_id IN (SELECT number FROM distribution_groups c WHERE {" OR ".join(_TROUBLES.values())})
        WINDOW span AS (PARTITION BY {period} ORDER BY m.time, m.number ROWS UNBOUNDED PRECEDING)"""
    # Beside max(), SQLite takes the other columns from the row that has that value.
    select = f"SELECT period, max({' + '.join(_TROUBLES)}), {', '.join(_TROUBLES)} FROM ({running}) GROUP BY period"
    rows = reader.rows(tuple[int, int, int, int, int], select, values)
    return {row[0]: dict(zip(_TROUBLES, row[2:], strict=True)) for row in rows if row[1] > 0}
