"""Changes over HTTP: as a stream of server-sent events, as pages, and as one distribution's history."""

import re
from collections import deque
from typing import Annotated

from msgspec import Meta, Raw
from starlette.requests import Request
from starlette.responses import Response

from disthealth.documents import Change
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, last_position
from disthealth_core.bus.selection import Selection
from disthealth_core.messages.events import decode_change
from disthealth_core.messages.queries import MAX_PAGE
from disthealth_gateway.context import Gateway
from disthealth_gateway.operation import Operation
from disthealth_gateway.problems import ProblemError, unavailable
from disthealth_gateway.responses import Streamed, Write, document
from disthealth_gateway.routes.distributions import status_by_id

MAX_STREAMS = 5000
EVENT_STREAM = "text/event-stream"

Sequence = Annotated[int, Meta(ge=0, le=2**53)]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE)]


class Subscription(Selection, frozen=True, kw_only=True):
    after: Annotated[Sequence | None, Meta(description="Start after this sequence. Without it, start now.")] = None


class ChangeRange(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    after: Annotated[Sequence | None, Meta(description="Start after this sequence. Without it, the latest.")] = None
    limit: Limit = 100


class Past(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    before: Annotated[Sequence | None, Meta(description="Only changes before this sequence.")] = None
    limit: Limit = MAX_PAGE


class Changes(Value, frozen=True, kw_only=True):
    """Oldest first."""

    items: list[Change]


class History(Changes, frozen=True, kw_only=True):
    """The latest changes, oldest first. `earlier` counts those left out."""

    earlier: int


async def stream_changes(gateway: Gateway, request: Request, subscription: Subscription) -> Response:
    """Server-sent events: each `data` is a Change, each `id` its sequence. `Last-Event-ID` wins over `after`."""
    after = _last_event_id(request, subscription.after)
    end = await last_position(gateway.bus, names.CHANGES)

    async def produce(write: Write) -> None:
        if gateway.open_streams >= MAX_STREAMS:
            raise unavailable(f"This gateway serves {MAX_STREAMS:,} streams at once, and they are all taken.")
        gateway.open_streams += 1
        try:
            await _relay(gateway, subscription, end if after is None else min(after, end), after, write)
        finally:
            gateway.open_streams -= 1

    return Streamed(produce, EVENT_STREAM)


async def list_changes(gateway: Gateway, request: Request, wanted: ChangeRange) -> Response:
    """A page of changes, for clients that poll."""
    end = await last_position(gateway.bus, names.CHANGES)
    after = max(end - wanted.limit, 0) if wanted.after is None else wanted.after
    items = await gateway.feed.stored(after, min(after + wanted.limit, end))
    return document({"items": [Raw(item.json) for item in items]})


async def get_history(gateway: Gateway, request: Request, past: Past) -> Response:
    """The changes of one distribution, also after it was withdrawn."""
    distribution, found = request.path_params["id"], 0
    until = None if past.before is None else past.before - 1
    latest: deque[Entry] = deque(maxlen=past.limit)
    async with gateway.log_readers:
        async for batch in read(gateway.bus, names.CHANGES, until=until, subject=f"{names.USABILITY}.*.{distribution}"):
            latest += batch
            found += len(batch)
    if not found and past.before is None:
        await status_by_id(gateway, distribution)
    changes = [change for entry in latest if (change := decode_change(entry.payload))]
    return document(History(items=changes, earlier=found - len(latest)))


async def _relay(gateway: Gateway, selection: Selection, position: int, told: int | None, write: Write) -> None:
    """`told` is the position that the client would resume from."""
    await write(b"retry: 1000\n" + _keep_alive(position, told))
    told = position
    while True:
        items, position = await gateway.feed.after(position)
        if not items:
            await write(_keep_alive(position, told))
            told = position
        elif wanted := [item for item in items if await gateway.selector.wants(selection, item.change)]:
            await write(b"".join(b"id: %d\ndata: %b\n\n" % (item.position, item.json) for item in wanted))
            told = wanted[-1].position


def _keep_alive(position: int, told: int | None) -> bytes:
    # An id without data fires no event, but moves the point that a browser resumes from.
    return b":\n\n" if position == told else b"id: %d\n\n" % position


def _last_event_id(request: Request, otherwise: int | None) -> int | None:
    given = request.headers.get("last-event-id")
    if not given:
        return otherwise
    if not re.fullmatch("[0-9]{1,18}", given):
        raise ProblemError(400, "Last-Event-ID must be the sequence of a change.")
    return int(given)


OPERATIONS = (
    Operation(
        "GET", "/api/changes/stream", stream_changes, parameters=Subscription, gives=Change, media_type=EVENT_STREAM
    ),
    Operation("GET", "/api/changes", list_changes, parameters=ChangeRange, gives=Changes),
    Operation("GET", "/api/distributions/{id}/history", get_history, parameters=Past, gives=History),
)
