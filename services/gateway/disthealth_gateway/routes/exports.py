"""The state as documents for other programs and for people: a spreadsheet, DQV, a report and a feed."""

from collections.abc import AsyncGenerator, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from litestar import Response, get
from msgspec import Meta, to_builtins

from disthealth.documents import Status
from disthealth_core.bus import asking
from disthealth_core.exports import quality
from disthealth_core.exports.report import Form, chunks, period_start
from disthealth_core.exports.spreadsheet import COLUMNS, csv_of, row_of
from disthealth_core.messages.filters import EventKinds, Filters
from disthealth_core.messages.queries import (
    DEFAULT_PERIOD_DAYS,
    MAX_PERIOD_DAYS,
    DataUpdate,
    Limit,
    ListNews,
    ListUpdates,
    MeasurePeriod,
    News,
    NewsPage,
    Order,
    PeriodFigures,
    PeriodReport,
    Search,
    StatusPage,
    UpdatePage,
)
from disthealth_gateway.atom import ATOM, feed_of
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.responses import HTML, JSON, attachment, revalidated, streamed

CSV, TURTLE, N_QUADS = "text/csv", "text/turtle", "application/n-quads"
# Small, since the rollup may share this event loop.
_PAGE = 250
# The report is one file that can be saved and mailed, so its style sheet is in it. It has no script.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"


class Sorted(Filters, frozen=True, kw_only=True):
    sort: Order = "url"


class Latest(Filters, frozen=True, kw_only=True):
    limit: Limit = 100
    events: EventKinds = ("usability",)


class Period(Filters, frozen=True, kw_only=True):
    days: Annotated[float, Meta(gt=0, le=MAX_PERIOD_DAYS, description="The period, which ends now.")] = (
        DEFAULT_PERIOD_DAYS
    )
    format: Annotated[Form, Meta(description="The form of the report.")] = "json"


@get("/api/distributions.csv", media_type=CSV)
async def export_distributions(request: GatewayRequest, query_string: QueryString[Sorted]) -> Response[str]:
    """Every distribution that fits the filters, for a spreadsheet."""
    search = query_string.asking(Search, sort=query_string.sort)
    rows = _written(request, search, lambda page: csv_of(map(row_of, page), first=False), csv_of([COLUMNS], first=True))
    return await streamed(request, rows, CSV, attachment("distributions.csv"))


@get("/api/quality.ttl", media_type=TURTLE)
async def export_quality(request: GatewayRequest, query_string: QueryString[Filters]) -> Response[str]:
    """Reachability, usability and validity as measurements in the Data Quality Vocabulary."""
    return await streamed(request, _written(request, query_string.asking(Search), quality.turtle), TURTLE)


@get("/api/quality.nq", media_type=N_QUADS)
async def export_quality_graphs(request: GatewayRequest, query_string: QueryString[Filters]) -> Response[str]:
    """The deep verdicts on current versions of RDF files, in a named graph for each dataset."""
    return await streamed(request, _written(request, query_string.asking(Search), quality.named_graphs), N_QUADS)


@get("/api/report", also_as=(CSV, HTML))
async def get_report(request: GatewayRequest, query_string: QueryString[Period]) -> Response[PeriodReport]:
    """What broke, stayed broken, is failing and was mended in a period, with availability and the time to repair."""
    gateway, form, now = request.gateway, query_string.format, datetime.now(UTC)
    period = query_string.asking(MeasurePeriod, format=None, start=period_start(now, query_string.days))
    figures = await gateway.ask(period, PeriodFigures)
    parts = chunks(form, figures, partial(asking.report_pages, gateway.bus, period), request.page_url)
    media_type, headers = {
        "json": (JSON, {}),
        "csv": (CSV, attachment(f"report-{now:%Y-%m-%d}.csv")),
        "html": (HTML, {"content-security-policy": _REPORT_POLICY}),
    }[form]
    return await streamed(request, (part async for part in parts), media_type, headers)


@get("/feed.atom", media_type=ATOM)
async def get_feed(request: GatewayRequest, query_string: QueryString[Latest]) -> Response[str]:
    """The latest news as an Atom feed, so that a publisher can follow their own links."""
    gateway, limit, news = request.gateway, query_string.limit, list[News | DataUpdate]()
    if "usability" in query_string.events:
        news += (await gateway.ask(query_string.asking(ListNews, limit=limit), NewsPage)).items
    if "update" in query_string.events:
        news += (await gateway.ask(query_string.asking(ListUpdates, limit=limit), UpdatePage)).items
    news.sort(key=lambda one: one.time, reverse=True)
    filters = query_string.asking(Filters)
    given = {
        name: str(value).lower() if isinstance(value, bool) else value for name, value in to_builtins(filters).items()
    }
    given |= {} if query_string.events == ("usability",) else {"events": query_string.events}
    return revalidated(request, feed_of(news[:limit], filters, request.page_url, urlencode(given, doseq=True)), ATOM)


async def _written(
    request: GatewayRequest, search: Search, write: Callable[[Sequence[Status]], bytes], start: bytes = b""
) -> AsyncGenerator[bytes, None]:
    """`start` goes with the first page, so that a rollup that is away gives an error and not an empty file."""
    async for page in request.gateway.pages(search, StatusPage, _PAGE):
        yield start + write(page)
        start = b""


ROUTES = (export_distributions, export_quality, export_quality_graphs, get_report, get_feed)
