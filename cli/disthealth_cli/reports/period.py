"""The report on a period, for a terminal."""

from collections.abc import AsyncIterator

import typer

from disthealth.documents import Status
from disthealth_cli.reports.table import when
from disthealth_core.exports.report import Pages
from disthealth_core.exports.report_page import HEADINGS, scope_of, why_listed
from disthealth_core.exports.wording import in_time, percent
from disthealth_core.messages.queries import PeriodFigures, Section
from disthealth_core.text import counted, tidy

_LISTED = 10


async def lines_of(figures: PeriodFigures, pages: Pages, *, show_all: bool) -> AsyncIterator[str]:
    whose = f" of {tidy(figures.publisher)}" if figures.publisher else ""
    yield f"{counted(figures.total, 'distribution')}{whose}, from {when(figures.start)} to {when(figures.end)}"
    yield tidy(scope_of(figures))
    yield f"Availability: {percent(figures.availability)}"
    yield f"Median time to repair: {in_time(figures.median_time_to_repair_s)} ({counted(figures.repairs, 'repair')})"
    yield f"Overdue datasets: {figures.overdue_datasets:,}"
    for name, links in (("access", figures.mqa.access_url), ("download", figures.mqa.download_url)):
        yield f"Accessible {name} URLs, as data.europa.eu counts: {percent(links.share)} of {links.requested:,}"
    for section, (heading, _) in HEADINGS.items():
        count, shown = figures.counts[section], 0
        yield typer.style(f"\n{heading}: {count:,}", bold=True)
        async for page in pages(section):
            for status in page if show_all else page[:_LISTED]:
                yield _entry(status, section)
                shown += 1
            if not show_all:
                break
        if count > shown and not show_all:
            yield f"  … and {count - shown:,} more. --all lists them."
    for noun, shares in (("format", figures.formats), ("host", figures.hosts)):
        if shares:
            yield typer.style(f"\n{'Total':>9} {'Unusable':>9} {'Failing':>9} {'Available':>9}  By {noun}", bold=True)
        for one in shares if show_all else shares[:_LISTED]:
            yield f"{one.total:9,} {one.unusable:9,} {one.failing:9,} {percent(one.availability):>9}  {tidy(one.name)}"
        if len(shares) > _LISTED and not show_all:
            yield f"  … and {len(shares) - _LISTED:,} more. --all lists them."
    if figures.checkpoint:
        yield f"\nThe figures rest on the log that this checkpoint describes:\n{figures.checkpoint.rstrip()}"


def _entry(status: Status, section: Section) -> str:
    probe, why = status.reachability, why_listed(status, section)
    if section == "failing" and probe and probe.grace_ends_at:
        why = f"{why or ''} Its grace ends at {when(probe.grace_ends_at)}."
    return f"  {status.url}" + (f"\n    {tidy(why)}" if why else "")
