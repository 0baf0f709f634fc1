"""The report on a period, as JSON, CSV or HTML. Its lists come a page at a time, so any length fits in memory."""

from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from typing import Literal, get_args

from disthealth.documents import Status
from disthealth_core.exports import report_page
from disthealth_core.exports.spreadsheet import COLUMNS, cell_of, csv_of, row_of
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import PeriodFigures, Section

Form = Literal["json", "csv", "html"]
Pages = Callable[[Section], AsyncIterator[list[Status]]]
SECTIONS: tuple[Section, ...] = get_args(Section)


def period_start(now: datetime, days: float) -> datetime:
    return (now - timedelta(days=days)).replace(microsecond=0)


def chunks(form: Form, figures: PeriodFigures, pages: Pages, page_url: str | None = None) -> AsyncIterator[bytes]:
    """`page_url` is the address of the web page, to which the HTML then links each distribution."""
    if form == "html":
        return _html(figures, pages, page_url)
    return _json(figures, pages) if form == "json" else _csv(figures, pages)


async def _json(figures: PeriodFigures, pages: Pages) -> AsyncIterator[bytes]:
    yield encode(figures).removesuffix(b"}")
    for section in SECTIONS:
        yield b',\n"%s":[' % section.encode()
        separator = b"\n"
        async for page in pages(section):
            if page:
                yield separator + b",\n".join(map(encode, page))
                separator = b",\n"
        yield b"]"
    yield b"}\n"


async def _csv(figures: PeriodFigures, pages: Pages) -> AsyncIterator[bytes]:
    """One table, so that it can be sorted and filtered. The figures do not fit in it."""
    period = cell_of(figures.start), cell_of(figures.end)
    yield csv_of([("section", *COLUMNS, "periodStart", "periodEnd")], first=True)
    for section in SECTIONS:
        async for page in pages(section):
            yield csv_of(((section, *row_of(status), *period) for status in page), first=False)


async def _html(figures: PeriodFigures, pages: Pages, page_url: str | None) -> AsyncIterator[bytes]:
    lists: dict[Section, list[Status]] = {section: [] for section in SECTIONS}
    for section, listed in lists.items():
        async for page in pages(section):
            listed.extend(page[: report_page.LISTED - len(listed)])
            if len(listed) == report_page.LISTED:
                break
    yield report_page.page_of(figures, lists, page_url).encode()
