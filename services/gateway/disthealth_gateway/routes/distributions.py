"""One distribution: its state, and its past as changes, as a timeline and as availability."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from litestar import get
from msgspec import Meta
from msgspec.structs import asdict, replace

from disthealth.documents import Change, Dataset, Status, Time
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.asking import next_check
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, entry_at
from disthealth_core.messages.events import (
    Event,
    Probed,
    Undecodable,
    decode_change,
    decode_event,
    remains_of,
)
from disthealth_core.messages.filters import dataset_key
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES
from disthealth_core.messages.queries import (
    AVAILABILITY_DAYS,
    MAX_PAGE,
    Availability,
    Describe,
    Description,
    Limit,
    ListUpdates,
    MeasureAvailability,
    UpdatePage,
)
from disthealth_gateway.badge import has_lapsed
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, Id, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.routes.changes import Changes, Sequence
from disthealth_gateway.timeline import Moment, timeline

# Each costs a read of the log, and a signed link has a new one every day.
_EARLIER_URLS = 30


class MonitoredDistribution(Status, frozen=True, kw_only=True, omit_defaults=False):
    """A Status, with what its own page needs."""

    siblings: Annotated[tuple[Status, ...], Meta(description="The other entries at the same URL.")]
    next_check_at: Annotated[Time | None, Meta(description="Null while no scheduler answers.")]
    dataset_keys: Annotated[list[str | None], Meta(description="For the filter `dataset`: one for each of `datasets`.")]
    not_observed: Annotated[bool, Meta(description="No probe told anything, for so long that its state lapsed.")]


class WithdrawnDistribution(Value, frozen=True, kw_only=True, omit_defaults=False):
    id: str
    url: str
    media_type: str | None
    datasets: tuple[Dataset, ...]
    withdrawn_at: Time
    successor: Annotated[str | None, Meta(description="The id that it has now, if it got a new URL.")]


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
    refusals={404: "Nothing has this id, or it is `withdrawn`. Its `successors` took its place or share its URL."},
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
            successor=about.successor.id if about.successor else None,
        )
        successors = {one.id: one for one in (about.successor, *about.others) if one}.values()
        members = {"withdrawn": withdrawn, "successors": list(successors)}
        raise ProblemError(404, "No catalogue declares this distribution any more.", members=members)
    due = await next_check(request.gateway.bus, id)
    return MonitoredDistribution(
        **asdict(status),
        siblings=about.others,
        next_check_at=due,
        dataset_keys=list(map(dataset_key, status.datasets)),
        not_observed=has_lapsed(status),
    )


@get("/api/distributions/{id:str}/history")
async def get_history(request: GatewayRequest, id: Id, query_string: QueryString[Past]) -> History:
    """The changes of one distribution, also under its earlier URLs and after it was withdrawn."""
    gateway = request.gateway
    changes, earlier = await _changes(gateway, await _lineage(gateway, id), query_string.limit, query_string.before)
    return History(items=changes, earlier=earlier)


@get("/api/distributions/{id:str}/timeline")
async def get_timeline(request: GatewayRequest, id: Id, query_string: QueryString[Recent]) -> Timeline:
    """Its changes and updates and, for the last 30 days, each time that its probes began to end in another way."""
    gateway, limit = request.gateway, query_string.limit
    ids = await _lineage(gateway, id)
    changes, earlier = await _changes(gateway, ids, limit)
    # It was not withdrawn when it got a new URL.
    changes = [change for change in changes if change.data.current or change.subject == id]
    events = await _recent_probes(gateway, ids)
    for position in {change.data.caused_by for change in changes} - events.keys():
        if entry := await entry_at(gateway.bus, names.EVENTS, position):
            events |= {place: one for place, one in _decoded([entry]).items() if one.subject in ids}
    updates = await gateway.ask(ListUpdates(ids=ids, limit=limit), UpdatePage)
    moments = timeline(changes, events, reversed(updates.items))
    return Timeline(items=moments[-limit:], earlier=earlier + len(moments[:-limit]))


@get("/api/distributions/{id:str}/availability")
async def get_availability(request: GatewayRequest, id: Id) -> Availability:
    """The share of the observed time in which its probes succeeded, over 30 days and by day."""
    gateway = request.gateway
    await _described(gateway, id)
    found, probes, failures = (
        await gateway.ask(MeasureAvailability(id=id), Availability),
        Counter[date](),
        Counter[date](),
    )
    for event in (await _recent_probes(gateway, await _lineage(gateway, id))).values():
        if isinstance(event, Probed) and event.data.observation.outcome not in INCONCLUSIVE_OUTCOMES:
            probes[day := event.time.astimezone(UTC).date()] += 1
            failures[day] += event.data.observation.is_failure
    days = (replace(one, probes=probes[one.day], failures=failures[one.day]) for one in found.days)
    return replace(found, days=tuple(days))


async def _lineage(gateway: Gateway, distribution: str) -> tuple[str, ...]:
    about = await gateway.ask(Describe(id=distribution), Description)
    return distribution, *about.predecessors[:_EARLIER_URLS]


async def _described(gateway: Gateway, distribution: str) -> tuple[Status, Description]:
    about = await gateway.ask(Describe(id=distribution), Description)
    if about.status is None:
        raise ProblemError(404, "No monitored distribution has this id.")
    return about.status, about


async def _changes(
    gateway: Gateway, ids: tuple[str, ...], limit: int, before: int | None = None
) -> tuple[list[Change], int]:
    """The latest, and how many came before them."""
    until, latest, found = None if before is None else before - 1, list[Entry](), 0
    async with gateway.log_readers:
        for one in ids:
            async for batch in read(gateway.bus, names.CHANGES, until=until, subject=f"{names.USABILITY}.*.{one}"):
                latest = sorted(latest + batch, key=lambda entry: entry.position)[-limit:]
                found += len(batch)
    if not found and before is None:
        await _described(gateway, ids[0])
    return [change for entry in latest if (change := decode_change(entry.payload))], found - len(latest)


async def _recent_probes(gateway: Gateway, ids: tuple[str, ...]) -> dict[int, Event]:
    since, entries = datetime.now(UTC) - timedelta(days=AVAILABILITY_DAYS), list[Entry]()
    async with gateway.log_readers:
        for one in ids:
            batches = read(gateway.bus, names.EVENTS, subject=f"{names.EVENT}.{Probed.kind}.{one}", since=since)
            entries += [entry async for batch in batches for entry in batch]
    return _decoded(entries)


def _decoded(entries: list[Entry]) -> dict[int, Event]:
    events = ((entry.position, remains_of(decode_event(entry.payload))) for entry in entries)
    return {position: event for position, event in events if not isinstance(event, Undecodable)}


ROUTES = (get_distribution, get_history, get_timeline, get_availability)
