"""A report as one HTML page that needs nothing else: no script, and no other file."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache
from math import ceil
from typing import TYPE_CHECKING

from msgspec import to_builtins

from disthealth.documents import Status
from disthealth_core.exports.wording import in_time, percent
from disthealth_core.formats import NAMES
from disthealth_core.messages.queries import PeriodFigures, Section
from disthealth_core.text import counted

if TYPE_CHECKING:
    from jinja2 import Template

# A page for people. The CSV and the JSON have every row.
LISTED = 500
HEADINGS: dict[Section, tuple[str, str]] = {
    "newlyBroken": ("Newly broken", "These became unusable in this period, and still were at its end."),
    "stillBroken": ("Still broken", "These have been unusable since before this period."),
    "failing": ("Failing", "Requests for these fail. They will count as unusable when their grace ends."),
    "mended": ("Mended", "These were unusable, and were mended in this period."),
    "lostData": ("Lost columns or records", "These can be read, but their last update may break what reads them."),
    "overdue": ("Overdue", "The datasets of these have not been updated as often as they declare."),
}
# The warnings that explain a list.
SECTION_WARNINGS: dict[Section, tuple[str, ...]] = {
    "lostData": ("columns-removed", "records-dropped"),
    "overdue": ("overdue",),
}
# The order in which a day's column is stacked, from the bottom.
_TROUBLES = ("unreachable", "invalid", "failing")


def page_of(figures: PeriodFigures, lists: Mapping[Section, Sequence[Status]], page_url: str | None) -> str:
    days = list(_daily_peaks(figures))
    worst = max(sum(counts.values()) for _, counts in days)
    page = _template().render(
        figures=figures, lists=lists, page_url=page_url, LISTED=LISTED, days=days, worst=worst, top=_round_up(worst)
    )
    return page.lstrip()


def scope_of(figures: PeriodFigures) -> str:
    """The filters, so that a report on a part is not taken for one on the whole."""
    given = to_builtins(figures.filters)
    named = (f"{'search' if name == 'q' else name} {value}" for name, value in given.items())
    return f"Only for {', '.join(named)}." if given else "For all monitored distributions."


def why_listed(status: Status, section: Section) -> str | None:
    if section in SECTION_WARNINGS:
        return " ".join(one.message for one in status.warnings if one.code in SECTION_WARNINGS[section])
    return status.reachability.message if section == "failing" and status.reachability else status.message


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("disthealth_core.exports", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(day=_day, percent=percent, in_time=in_time, counted=counted, number="{:,}".format)
    environment.filters.update(moment=lambda time: f"{_day(time)}, {time.astimezone(UTC):%H:%M} UTC")
    environment.globals.update(HEADINGS=HEADINGS, NAMES=NAMES, scope_of=scope_of, why_listed=why_listed)
    return environment.get_template("report.html")


def _day(day: date) -> str:
    day = day.astimezone(UTC) if isinstance(day, datetime) else day
    return f"{day.day} {day:%B %Y}"


def _daily_peaks(figures: PeriodFigures) -> Iterator[tuple[date, dict[str, int]]]:
    points = {point.time.astimezone(UTC).date(): point for point in figures.trend}
    first, last = figures.start.astimezone(UTC).date(), figures.end.astimezone(UTC).date()
    standing: dict[str, int] = {}
    for day in (first + timedelta(number) for number in range(max((last - first).days, 0) + 1)):
        point = points.get(day)
        yield day, {name: (point.peak if point else standing).get(name, 0) for name in _TROUBLES}
        if point:
            standing = point.labels | {"failing": point.only_failing}


def _round_up(count: int) -> int:
    """To a round and even number, so that the middle line of the scale is whole too."""
    unit: int = 2 * 10 ** max(len(str(count)) - 2, 0)
    return max(ceil(count / unit), 1) * unit
