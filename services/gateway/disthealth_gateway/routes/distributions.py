"""One distribution: its state, and its past as changes, as a timeline and as availability."""

from collections import deque
from datetime import UTC, datetime
from typing import Annotated

from litestar import get
from msgspec import Meta
from msgspec.structs import asdict

from disthealth.documents import Change, Dataset, Status, Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.asking import next_check
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, entry_at
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Event,
    Probed,
    Registered,
    Resumed,
    Undecodable,
    Withdrawn,
    decode_change,
    decode_event,
)
from disthealth_core.messages.queries import MAX_PAGE, Describe, Description, Limit
from disthealth_gateway.availability import Availability, availability, window_start
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, Id, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.routes.changes import Changes, Sequence
from disthealth_gateway.timeline import Moment, timeline


class MonitoredDistribution(Status, frozen=True, kw_only=True, omit_defaults=False):
    """A Status, with what its own page needs."""

    siblings: Annotated[tuple[Status, ...], Meta(description="The other entries at the same URL.")]
    next_check_at: Annotated[Time | None, Meta(description="Null while no scheduler answers.")]


class WithdrawnDistribution(Value, frozen=True, kw_only=True, omit_defaults=False):
    id: str
    url: str
    media_type: str | None
    datasets: tuple[Dataset, ...]
    withdrawn_at: Time


class Past(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    before: Annotated[Sequence | None, Meta(description="Only changes before this sequence.")] = None
    limit: Limit = MAX_PAGE


class History(Changes, frozen=True, kw_only=True):
    """The latest changes, oldest first. `earlier` counts those left out."""

    earlier: int


class Recent(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    limit: Limit = 100


class Timeline(Value, frozen=True, kw_only=True):
    """The latest moments, oldest first. At least `earlier` more are left out."""

    items: list[Moment]
    earlier: int


@get(
    "/api/distributions/{id:str}",
    refusals={404: "Nothing has this id. After a withdrawal, `withdrawn` describes it and `successors` share its URL."},
)
async def get_distribution(request: GatewayRequest, id: Id) -> MonitoredDistribution:
    """All that is known of one distribution."""
    status, about = await _described(request.gateway, id)
    if about.withdrawn_at:
        withdrawn = WithdrawnDistribution(
            id=id,
            url=status.url,
            media_type=status.media_type,
            datasets=status.datasets,
            withdrawn_at=about.withdrawn_at,
        )
        members = {"withdrawn": withdrawn, "successors": about.others}
        raise ProblemError(404, "No catalogue declares this distribution any more.", members=members)
    due = await next_check(request.gateway.bus, id)
    return MonitoredDistribution(**asdict(status), siblings=about.others, next_check_at=due)


@get("/api/distributions/{id:str}/history")
async def get_history(request: GatewayRequest, id: Id, query_string: QueryString[Past]) -> History:
    """The changes of one distribution, also after it was withdrawn."""
    changes, earlier = await _changes(request.gateway, id, query_string.limit, query_string.before)
    return History(items=changes, earlier=earlier)


@get("/api/distributions/{id:str}/timeline")
async def get_timeline(request: GatewayRequest, id: Id, query_string: QueryString[Recent]) -> Timeline:
    """Its changes and, for the last 30 days, each time that its probes began to end in another way."""
    gateway, limit = request.gateway, query_string.limit
    changes, earlier = await _changes(gateway, id, limit)
    events = await _events(gateway, Probed.kind, id, window_start(datetime.now(UTC)))
    for position in {change.data.caused_by for change in changes} - events.keys():
        if entry := await entry_at(gateway.bus, names.EVENTS, position):
            events |= _decoded([entry])
    probes = {position: one for position, one in events.items() if isinstance(one, Probed) and one.subject == id}
    moments = timeline(changes, probes)
    return Timeline(items=moments[-limit:], earlier=earlier + len(moments[:-limit]))


@get("/api/distributions/{id:str}/availability")
async def get_availability(request: GatewayRequest, id: Id) -> Availability:
    """The share of the watched time in which its probes succeeded, over 30 days and by day."""
    gateway, now = request.gateway, datetime.now(UTC)
    await _described(gateway, id)
    events = await _events(gateway, Probed.kind, id, window_start(now))
    for kind, subject in ((Registered.kind, id), (Withdrawn.kind, id), (Resumed.kind, WHOLE_LOG)):
        events |= await _events(gateway, kind, subject)
    return availability([events[position] for position in sorted(events)], now)


async def _described(gateway: Gateway, distribution: str) -> tuple[Status, Description]:
    about = await gateway.ask(Describe(id=distribution), Description)
    if about.status is None:
        raise ProblemError(404, "No monitored distribution has this id.")
    return about.status, about


async def _changes(
    gateway: Gateway, distribution: str, limit: int, before: int | None = None
) -> tuple[list[Change], int]:
    """The latest, and how many came before them."""
    subject, until = f"{names.USABILITY}.*.{distribution}", None if before is None else before - 1
    latest, found = deque[Entry](maxlen=limit), 0
    async with gateway.log_readers:
        async for batch in read(gateway.bus, names.CHANGES, until=until, subject=subject):
            latest += batch
            found += len(batch)
    if not found and before is None:
        await _described(gateway, distribution)
    return [change for entry in latest if (change := decode_change(entry.payload))], found - len(latest)


async def _events(gateway: Gateway, kind: str, subject: str, since: datetime | None = None) -> dict[int, Event]:
    async with gateway.log_readers:
        batches = read(gateway.bus, names.EVENTS, subject=f"{names.EVENT}.{kind}.{subject}", since=since)
        return _decoded([entry async for batch in batches for entry in batch])


def _decoded(entries: list[Entry]) -> dict[int, Event]:
    events = ((entry.position, decode_event(entry.payload)) for entry in entries)
    return {position: event for position, event in events if not isinstance(event, Undecodable)}


ROUTES = (get_distribution, get_history, get_timeline, get_availability)
