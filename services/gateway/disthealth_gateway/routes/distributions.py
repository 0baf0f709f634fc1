"""The current state: lists, counts, and one distribution with its availability."""

import csv
import io
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Iterable
from datetime import UTC, datetime
from typing import Annotated

from litestar import Response, get
from msgspec import Meta
from msgspec.structs import asdict, replace

from disthealth.documents import Label, Outcome, Status, Summary
from disthealth.rule import Reason, State, Value
from disthealth_core.bus import names
from disthealth_core.bus.follow import read
from disthealth_core.bus.selection import Text
from disthealth_core.exports.spreadsheet import COLUMNS, row_of
from disthealth_core.messages.events import Probed, decode_event
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES
from disthealth_core.messages.queries import MAX_PAGE, Search, StatusPage, TrendPoint
from disthealth_gateway.availability import Availability, availability, window_start
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, Id, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import attachment, encoded, streamed


class Filters(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Annotated[Text | None, Meta(description="The distribution's URL.")] = None
    state: State | None = None
    label: Annotated[Label | None, Meta(description="The state in one word for people.")] = None
    outcome: Annotated[Outcome | None, Meta(description="How the latest probe ended.")] = None
    problem: Annotated[Outcome | Reason | None, Meta(description="Why it is unusable.")] = None
    dataset: Annotated[Text | None, Meta(description="The IRI of a dataset that declares it.")] = None
    publisher: Annotated[Text | None, Meta(description="A publisher, as named in the summary.")] = None
    host: Annotated[Text | None, Meta(description="A host, as named in the summary.")] = None
    q: Annotated[
        Annotated[str, Meta(max_length=500)] | None,
        Meta(description="Words that must all stand in the URL, or in a dataset's IRI, title or publisher."),
    ] = None


class Listing(Filters, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    cursor: Annotated[str | None, Meta(description="The `next` of the page before.")] = None


class Trend(Value, frozen=True, kw_only=True):
    """One point for each hour that had a change, oldest first."""

    items: tuple[TrendPoint, ...]


@get("/api/distributions")
async def list_distributions(request: GatewayRequest, query_string: QueryString[Listing]) -> Response[StatusPage]:
    """A page of distributions, in URL order. Follow `next` until it is null: a page may be short, or empty."""
    return encoded(await request.gateway.search_json(Search(**asdict(query_string))))


@get("/api/distributions.csv", media_type="text/csv")
async def export_distributions(request: GatewayRequest, query_string: QueryString[Filters]) -> Response[str]:
    """Every distribution that fits the filters, for a spreadsheet."""

    async def rows() -> AsyncGenerator[bytes, None]:
        # Small pages, since the rollup may share this event loop.
        search = Search(**asdict(query_string), limit=250)
        page = await request.gateway.search(search)
        # Without the byte order mark, Excel takes the file to be in the local code page.
        yield BOM_UTF8 + _csv([COLUMNS, *map(row_of, page.items)])
        while page.next:
            page = await request.gateway.search(replace(search, cursor=page.next))
            yield _csv(map(row_of, page.items))

    return await streamed(request, rows(), "text/csv", attachment("distributions.csv"))


@get("/api/distributions/{id:str}")
async def get_distribution(request: GatewayRequest, id: Id) -> Status:
    """All that is known of one distribution."""
    return await status_by_id(request.gateway, id)


@get("/api/distributions/{id:str}/availability")
async def get_availability(request: GatewayRequest, id: Id) -> Availability:
    """The share of the time that its probes succeeded, over 30 days and by day."""
    status, now = await status_by_id(request.gateway, id), datetime.now(UTC)
    subject, probes = f"{names.EVENT}.{Probed.kind}.{status.id}", []
    async with request.gateway.log_readers:
        async for batch in read(request.gateway.bus, names.EVENTS, subject=subject, since=window_start(now)):
            for entry in batch:
                event = decode_event(entry.payload)
                if isinstance(event, Probed) and event.data.observation.outcome not in INCONCLUSIVE_OUTCOMES:
                    probes.append((event.time, event.data.observation.outcome == "ok"))
    return availability(probes, now)


@get("/api/summary")
async def get_summary(request: GatewayRequest) -> Summary:
    """Counts by state, label, outcome, problem, publisher and host."""
    return (await request.gateway.overview()).summary


@get("/api/trend")
async def get_trend(request: GatewayRequest) -> Trend:
    """Counts by label over time."""
    return Trend(items=(await request.gateway.overview()).trend)


async def status_by_id(gateway: Gateway, distribution: str) -> Status:
    page = await gateway.search(Search(id=distribution))
    if not page.items:
        raise ProblemError(404, "No monitored distribution has this id.")
    return page.items[0]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


ROUTES = (list_distributions, export_distributions, get_distribution, get_availability, get_summary, get_trend)
