"""Changes over HTTP: as a stream of server-sent events, and as pages."""

import re
import time
from collections.abc import AsyncGenerator
from typing import Annotated

from litestar import Response, get
from msgspec import Meta, Raw

from disthealth.documents import Change
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Selection
from disthealth_core.messages.queries import Limit
from disthealth_core.subscriptions import NUDGE_S
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import encoded, streamed

EVENT_STREAM = "text/event-stream"

Sequence = Annotated[int, Meta(ge=0, le=2**53)]


class Subscription(Selection, frozen=True, kw_only=True):
    after: Annotated[Sequence | None, Meta(description="Start after this sequence. Without it, start now.")] = None
    heartbeat: Annotated[bool, Meta(description="Also send an event named `heartbeat`, every 5 s.")] = False


class ChangeRange(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    after: Annotated[Sequence | None, Meta(description="Start after this sequence. Without it, the latest.")] = None
    limit: Limit = 100


class Changes(Value, frozen=True, kw_only=True):
    """Oldest first."""

    items: list[Change]


@get(
    "/api/changes/stream",
    media_type=EVENT_STREAM,
    stream_of=Change,
    refusals={429: "This address holds too many streams."},
)
async def stream_changes(request: GatewayRequest, query_string: QueryString[Subscription]) -> Response[str]:
    """Server-sent events: each `data` is a Change, each `id` its sequence. `Last-Event-ID` wins over `after`."""
    after = _last_event_id(request, query_string.after)
    end = await last_position(request.gateway.bus, names.CHANGES)
    return await streamed(
        request, _relay(request, query_string, end if after is None else min(after, end), after), EVENT_STREAM
    )


@get("/api/changes")
async def list_changes(request: GatewayRequest, query_string: QueryString[ChangeRange]) -> Response[Changes]:
    """A page of changes, for clients that poll."""
    end = await last_position(request.gateway.bus, names.CHANGES)
    after = max(end - query_string.limit, 0) if query_string.after is None else query_string.after
    items = await request.gateway.feed.stored(after, min(after + query_string.limit, end))
    return encoded(encode({"items": [Raw(item.json) for item in items]}))


async def _relay(
    request: GatewayRequest, subscription: Subscription, position: int, told: int | None
) -> AsyncGenerator[bytes, None]:
    """`told` is the position that the client would resume from."""
    gateway = request.gateway
    with gateway.streams.one_more(request.address):
        yield b"retry: 1000\n" + _keep_alive(position, told, subscription.heartbeat)
        told, kept_alive_at = position, time.monotonic()
        while True:
            items, position = await gateway.feed.after(position)
            if wanted := [item for item in items if await gateway.selector.wants(subscription, item.change)]:
                yield b"".join(b"id: %d\ndata: %b\n\n" % (item.position, item.json) for item in wanted)
                told = wanted[-1].position
            if not items or time.monotonic() - kept_alive_at >= NUDGE_S:
                # A gateway that is cut off from the changes must not pass for live.
                yield _keep_alive(position, told, subscription.heartbeat and gateway.feed.is_current)
                told, kept_alive_at = position, time.monotonic()


def _keep_alive(position: int, told: int | None, with_heartbeat: bool) -> bytes:
    # An id without data fires no event, but moves the point that a browser resumes from.
    start = b":\n" if position == told else b"id: %d\n" % position
    # A script never sees a comment. The event must be asked for, since simple clients take all data for changes.
    return start + (b'event: heartbeat\ndata: {"sequence":%d}\n\n' % position if with_heartbeat else b"\n")


def _last_event_id(request: GatewayRequest, otherwise: int | None) -> int | None:
    given = request.headers.get("last-event-id")
    if not given:
        return otherwise
    if not re.fullmatch("[0-9]{1,18}", given):
        raise ProblemError(400, "Last-Event-ID must be the sequence of a change.")
    return int(given)


ROUTES = (stream_changes, list_changes)
