"""The charts of a report, as inline SVG: browsers print its colours, where they leave backgrounds out."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, timedelta
from math import ceil

from disthealth_core.messages.queries import PeriodFigures

# The order in which a day's column is stacked, from the bottom.
TROUBLES = ("unreachable", "invalid", "failing")
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 720, 170, 52, 10, 22


def bar(parts: Mapping[str, int], total: int) -> str:
    """Shares of a total, side by side. Each key is a class of the style sheet."""
    shapes, start = ['<rect class="rest" width="100%" height="100%"/>'], 0.0
    for name, count in parts.items():
        if count:
            width = 100 * count / total
            shapes.append(f'<rect class="{name}" x="{start:.2f}%" width="{max(width, 0.4):.2f}%" height="100%"/>')
            start += width
    return f'<svg class="bar" aria-hidden="true">{"".join(shapes)}</svg>'


def legend(names: Mapping[str, str]) -> str:
    swatch = '<svg class="swatch" aria-hidden="true"><rect class="{}" width="100%" height="100%"/></svg>'
    items = "".join(f"<li>{swatch.format(key)}{words}</li>" for key, words in names.items())
    return f'<ul class="legend">{items}</ul>'


def trouble_by_day(figures: PeriodFigures) -> str:
    days = list(_daily_peaks(figures))
    worst = max(sum(counts) for _, counts in days)
    top, step = _round_up(worst), (_WIDTH - _LEFT) / len(days)
    floor = _HEIGHT - _BOTTOM
    scale, shapes = (floor - _TOP) / top, []
    for value in (0, top // 2, top):
        y = floor - value * scale
        shapes.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{value:,}</text>')
    for number, (day, counts) in enumerate(days):
        x, y = _LEFT + (number + 0.1) * step, float(floor)
        for name, count in zip(TROUBLES, counts, strict=True):
            if count:
                y -= (height := max(count * scale, 1))
                place = f'x="{x:.1f}" y="{y:.1f}" width="{0.8 * step:.1f}" height="{height:.1f}"'
                shapes.append(f'<rect class="{name}" {place}><title>{day}: {count:,} {name}</title></rect>')
    shapes.append(f'<text x="{_LEFT}" y="{_HEIGHT - 5}">{day_in_words(days[0][0])}</text>')
    shapes.append(f'<text x="{_WIDTH}" y="{_HEIGHT - 5}" text-anchor="end">{day_in_words(days[-1][0])}</text>')
    summary = f"Distributions in trouble by day: {worst:,} on the worst day, and {sum(days[-1][1]):,} on the last."
    return (
        f'<svg class="days" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{summary}">{"".join(shapes)}</svg>'
    )


def day_in_words(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _daily_peaks(figures: PeriodFigures) -> Iterator[tuple[date, Sequence[int]]]:
    points = {point.time.astimezone(UTC).date(): point for point in figures.trend}
    first, last = figures.start.astimezone(UTC).date(), figures.end.astimezone(UTC).date()
    standing: dict[str, int] = {}
    for day in (first + timedelta(number) for number in range(max((last - first).days, 0) + 1)):
        point = points.get(day)
        yield day, [(point.peak if point else standing).get(name, 0) for name in TROUBLES]
        if point:
            standing = point.labels | {"failing": point.failing}


def _round_up(count: int) -> int:
    """To a round and even number, so that the middle line of the scale is whole too."""
    unit: int = 2 * 10 ** max(len(str(count)) - 2, 0)
    return max(ceil(count / unit), 1) * unit
