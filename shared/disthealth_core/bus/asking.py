"""Questions to the services, over request and reply."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from disthealth.documents import Status
from disthealth.errors import BusError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import encode
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.queries import (
    MAX_PAGE,
    BadQueryError,
    DeclarationPage,
    Declared,
    Page,
    Query,
    Search,
    StatusPage,
)

# On an answer that is none: "query" when the query is at fault, "rollup" when asking again may help.
REFUSAL_HEADER = "Disthealth-Refused"
PATIENCE_S = 10.0
_ATTEMPT_S = 2.0

T = TypeVar("T")


async def ask(bus: Bus, query: Query, answer: type[T], patience_s: float = PATIENCE_S) -> T:
    return msgspec.json.decode(await ask_json(bus, query, patience_s), type=answer)


async def ask_json(bus: Bus, query: Query, patience_s: float = PATIENCE_S) -> bytes:
    """The rollup's answer as it was sent. Raises BusError or BadQueryError."""
    return await _request(bus, names.QUERY, encode(query), "rollup", patience_s)


def statuses(bus: Bus, search: Search) -> AsyncIterator[Status]:
    return _items(bus, replace(search, limit=MAX_PAGE), StatusPage)


def declarations(bus: Bus, query: Declared) -> AsyncIterator[Declaration]:
    return _items(bus, query, DeclarationPage)


async def recheck(bus: Bus, url: str, patience_s: float = PATIENCE_S) -> int:
    """Have the distributions at a URL probed now, and tell how many there are."""
    page = await ask(bus, Search(url=url, limit=MAX_PAGE), StatusPage, patience_s)
    if page.items:
        ids = tuple(status.id for status in page.items)
        await _request(bus, names.RECHECK, encode(Recheck(ids=ids)), "scheduler", patience_s)
    return len(page.items)


async def _items(bus: Bus, query: Search | Declared, page_type: type[Page[T]]) -> AsyncIterator[T]:
    while True:
        page = await ask(bus, query, page_type)
        for item in page.items:
            yield item
        if page.next is None:
            return
        query = replace(query, cursor=page.next)


async def _request(bus: Bus, subject: str, payload: bytes, service: str, patience_s: float) -> bytes:
    loop = asyncio.get_running_loop()
    deadline, pause_s = loop.time() + patience_s, 0.005
    while True:
        try:
            # Asking again soon reaches another replica when this one is frozen.
            reply = await bus.nats.request(subject, payload, _ATTEMPT_S)
        except BUS_ERRORS:
            complaint = f"The {service} does not answer on {bus.address}. Is `disthealth up` running?"
        else:
            refusal = (reply.headers or {}).get(REFUSAL_HEADER)
            if refusal is None:
                return reply.data
            complaint = reply.data.decode()
            if refusal == "query":
                raise BadQueryError(complaint)
        if loop.time() >= deadline:
            raise BusError(complaint)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.25)
