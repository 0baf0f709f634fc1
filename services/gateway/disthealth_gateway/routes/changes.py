"""Changes over HTTP: as a stream of server-sent events, and as pages."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from typing import Annotated

from litestar import Response, get
from msgspec import Meta, Raw

from disthealth.documents import Change, Update
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Selection
from disthealth_core.messages.queries import Limit
from disthealth_core.subscriptions import NUDGE_S, Batch, Feed
from disthealth_gateway.inputs import GatewayRequest, QueryString
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import encoded, streamed

EVENT_STREAM = "text/event-stream"

Sequence = Annotated[int, Meta(ge=0, le=2**53)]


class Subscription(Selection, frozen=True, kw_only=True):
    after: Annotated[str | None, Meta(description="Start after this id, or at 0. Without it, start now.")] = None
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
    stream_of=(Change, Update),
    refusals={429: "This address holds too many streams."},
)
async def stream_changes(request: GatewayRequest, query_string: QueryString[Subscription]) -> Response[str]:
    """Server-sent events: each `data` is a Change, or an Update if `events` asks for those.

    Each `id` is its sequence, or with both kinds the last change's and the last update's, as `42-7`.
    `Last-Event-ID` wins over `after`.
    """
    feeds = [feed for kind, feed in request.gateway.feeds.items() if kind in query_string.events]
    resumed = request.headers.get("last-event-id")
    told = _positions_in(resumed or query_string.after, len(feeds), "Last-Event-ID" if resumed else "`after`")
    ends = [await last_position(request.gateway.bus, feed.stream) for feed in feeds]
    positions = [end if after is None else min(after, end) for after, end in zip(told, ends, strict=True)]
    return await streamed(request, _relay(request, query_string, feeds, positions, told == positions), EVENT_STREAM)


@get("/api/changes")
async def list_changes(request: GatewayRequest, query_string: QueryString[ChangeRange]) -> Response[Changes]:
    """A page of changes, for clients that poll."""
    end = await last_position(request.gateway.bus, names.CHANGES)
    after = max(end - query_string.limit, 0) if query_string.after is None else query_string.after
    items = await request.gateway.feeds["usability"].stored(after, min(after + query_string.limit, end))
    return encoded(encode({"items": [Raw(item.json) for item in items]}))


async def _relay(
    request: GatewayRequest, subscription: Subscription, feeds: list[Feed], positions: list[int], is_told: bool
) -> AsyncGenerator[bytes, None]:
    """`is_told` says that the client would resume from these very positions."""
    gateway = request.gateway
    with gateway.streams.one_more(request.address):
        yield b"retry: 1000\n" + _keep_alive(positions, is_told, subscription.heartbeat)
        told, kept_alive_at = _id(positions), time.monotonic()
        while True:
            number, (items, end) = await _next_batch(feeds, positions)
            chunks = []
            for item in items:
                if await gateway.selector.wants(subscription, item.change):
                    positions[number] = item.position
                    chunks.append(b"id: %b\ndata: %b\n\n" % (told := _id(positions), item.json))
            positions[number] = end
            if chunks:
                yield b"".join(chunks)
            if not items or time.monotonic() - kept_alive_at >= NUDGE_S:
                # A gateway that is cut off from the changes must not pass for live.
                is_live = subscription.heartbeat and all(feed.is_current for feed in feeds)
                yield _keep_alive(positions, told == _id(positions), is_live)
                told, kept_alive_at = _id(positions), time.monotonic()


async def _next_batch(feeds: list[Feed], positions: list[int]) -> tuple[int, Batch]:
    """From whichever feed has something first. Nothing is queued for a reader, so the other's can be dropped."""
    if len(feeds) == 1:
        return 0, await feeds[0].after(positions[0])
    waits = [asyncio.create_task(feed.after(position)) for feed, position in zip(feeds, positions, strict=True)]
    try:
        done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return max(((waits.index(wait), wait.result()) for wait in done), key=lambda found: len(found[1].items))
    finally:
        for wait in waits:
            wait.cancel()


def _id(positions: list[int]) -> bytes:
    return b"-".join(b"%d" % position for position in positions)


def _keep_alive(positions: list[int], is_told: bool, with_heartbeat: bool) -> bytes:
    # An id without data fires no event, but moves the point that a browser resumes from.
    start = b":\n" if is_told else b"id: %b\n" % _id(positions)
    # A script never sees a comment. The event must be asked for, since simple clients take all data for changes.
    return start + (b'event: heartbeat\ndata: {"sequence":%d}\n\n' % positions[0] if with_heartbeat else b"\n")


def _positions_in(given: str | None, kinds: int, name: str) -> list[int | None]:
    if given is None or given == "0":
        return [None if given is None else 0] * kinds
    if not re.fullmatch("-".join(["[0-9]{1,18}"] * kinds), given):
        example = "42" if kinds == 1 else "42-7"
        raise ProblemError(400, f"{name} must be an id that this stream has sent, such as {example}.")
    return [int(part) for part in given.split("-")]


ROUTES = (stream_changes, list_changes)
