"""The current state: lists, counts, and one distribution with its availability."""

import csv
import io
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response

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
from disthealth_gateway.operation import Operation
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import Streamed, Write, document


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


async def list_distributions(gateway: Gateway, request: Request, listing: Listing) -> Response:
    """A page of distributions, in URL order. Follow `next` until it is null: a page may be short, or empty."""
    return document(await gateway.search_json(Search(**asdict(listing))))


async def export_distributions(gateway: Gateway, request: Request, filters: Filters) -> Response:
    """Every distribution that fits the filters, for a spreadsheet."""

    async def produce(write: Write) -> None:
        # Small pages, since the rollup may share this event loop.
        search = Search(**asdict(filters), limit=250)
        page = await gateway.search(search)
        await write(_csv([COLUMNS, *map(row_of, page.items)]))
        while page.next:
            page = await gateway.search(replace(search, cursor=page.next))
            await write(_csv(map(row_of, page.items)))

    return Streamed(produce, "text/csv", {"Content-Disposition": 'attachment; filename="distributions.csv"'})


async def get_distribution(gateway: Gateway, request: Request, _: None) -> Response:
    """All that is known of one distribution."""
    return document(await status_by_id(gateway, request.path_params["id"]))


async def get_availability(gateway: Gateway, request: Request, _: None) -> Response:
    """The share of the time that its probes succeeded, over 30 days and by day."""
    status, now = await status_by_id(gateway, request.path_params["id"]), datetime.now(UTC)
    subject, probes = f"{names.EVENT}.{Probed.kind}.{status.id}", []
    async with gateway.log_readers:
        async for batch in read(gateway.bus, names.EVENTS, subject=subject, since=window_start(now)):
            for entry in batch:
                event = decode_event(entry.payload)
                if isinstance(event, Probed) and event.data.observation.outcome not in INCONCLUSIVE_OUTCOMES:
                    probes.append((event.time, event.data.observation.outcome == "ok"))
    return document(availability(probes, now))


async def get_summary(gateway: Gateway, request: Request, _: None) -> Response:
    """Counts by state, label, outcome, problem, publisher and host."""
    return document((await gateway.overview()).summary)


async def get_trend(gateway: Gateway, request: Request, _: None) -> Response:
    """Counts by label over time."""
    return document(Trend(items=(await gateway.overview()).trend))


async def status_by_id(gateway: Gateway, distribution: str) -> Status:
    page = await gateway.search(Search(id=distribution))
    if not page.items:
        raise ProblemError(404, "No monitored distribution has this id.")
    return page.items[0]


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


OPERATIONS = (
    Operation("GET", "/api/distributions", list_distributions, parameters=Listing, gives=StatusPage),
    Operation(
        "GET", "/api/distributions.csv", export_distributions, parameters=Filters, gives=str, media_type="text/csv"
    ),
    Operation("GET", "/api/distributions/{id}", get_distribution, gives=Status),
    Operation("GET", "/api/distributions/{id}/availability", get_availability, gives=Availability),
    Operation("GET", "/api/summary", get_summary, gives=Summary),
    Operation("GET", "/api/trend", get_trend, gives=Trend),
)
