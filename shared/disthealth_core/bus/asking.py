"""Questions to the services, over request and reply."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from disthealth.documents import Status
from disthealth.errors import BusError
from disthealth_core.backoff import backoff_s
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import append
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import DECODING_ERRORS, Probed, encode
from disthealth_core.messages.filters import spellings_of
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.queries import (
    MAX_PAGE,
    BadQueryError,
    DeclarationPage,
    Declared,
    Describe,
    Description,
    MeasurePeriod,
    Page,
    PagedQuery,
    Query,
    Search,
    Section,
    StatusPage,
)
from disthealth_core.urls import normal_url, url_key

# On an answer that is none: "query" when the query is at fault, "rollup" when asking again may help.
REFUSAL_HEADER = "Disthealth-Refused"
PATIENCE_S = 10.0
_ATTEMPT_S = 2.0
_QUERY_BYTES = 500_000

T = TypeVar("T")


async def ask(bus: Bus, query: Query, answer: type[T], patience_s: float = PATIENCE_S) -> T:
    return msgspec.json.decode(await ask_json(bus, query, patience_s), type=answer)


async def ask_json(bus: Bus, query: Query, patience_s: float = PATIENCE_S) -> bytes:
    """The rollup's answer as it was sent. Raises BusError or BadQueryError."""
    return await request(bus, names.QUERY, encode(query), "rollup", patience_s)


async def pages(
    bus: Bus, query: PagedQuery, page_type: type[Page[T]], patience_s: float = PATIENCE_S
) -> AsyncIterator[list[T]]:
    """The items of every page, from the query's cursor on."""
    while True:
        page = await ask(bus, query, page_type, patience_s)
        yield page.items
        if page.next is None:
            return
        query = replace(query, cursor=page.next)


async def statuses(bus: Bus, search: Search, patience_s: float = PATIENCE_S) -> AsyncIterator[Status]:
    async for page in pages(bus, replace(search, limit=MAX_PAGE), StatusPage, patience_s):
        for status in page:
            yield status


async def present_statuses(bus: Bus, ids: Sequence[str], at_least: int) -> AsyncIterator[tuple[str, Status]]:
    """Each id with its Status, or that of the distribution that took its place. What was withdrawn is left out."""
    for start in range(0, len(ids), MAX_PAGE):
        missing = set(some := tuple(ids[start : start + MAX_PAGE]))
        async for status in statuses(bus, Search(ids=some, at_least=at_least)):
            missing.discard(status.id)
            yield status.id, status
        for one in missing:
            if successor := (await ask(bus, Describe(id=one, at_least=at_least), Description)).successor:
                yield one, successor


async def declarations(bus: Bus, query: Declared) -> AsyncIterator[Declaration]:
    async for page in pages(bus, query, DeclarationPage):
        for declaration in page:
            yield declaration


async def at_urls(
    bus: Bus, urls: Sequence[str], at_least: int = 0, patience_s: float = PATIENCE_S
) -> list[list[Status]]:
    """For each URL, in the order given, the distributions at it."""
    normal = [normal_url(url) for url in urls]
    found: defaultdict[str, list[Status]] = defaultdict(list)
    for some in _fitting_one_message(list({url_key(url): url for url in normal}.values())):
        async for status in statuses(bus, Search(urls=some, at_least=at_least), patience_s):
            found[url_key(status.url)].append(status)
    return [[status for key in sorted(spellings_of(url)) for status in found[key]] for url in normal]


def report_pages(bus: Bus, period: MeasurePeriod, section: Section) -> AsyncIterator[list[Status]]:
    return pages(bus, section_of(period, section), StatusPage)


def section_of(period: MeasurePeriod, section: Section) -> Search:
    """One list of the report on a period."""
    return period.asking(Search, section=section, start=period.start, at_least=period.at_least, limit=500)


async def recheck(bus: Bus, url: str, patience_s: float = PATIENCE_S) -> int:
    """Have the distributions at a URL probed now, and tell how many there are."""
    page = await ask(bus, Search(url=url, limit=MAX_PAGE), StatusPage, patience_s)
    if page.items:
        ids = tuple(status.id for status in page.items)
        await request(bus, names.RECHECK, encode(Recheck(ids=ids)), "scheduler", patience_s)
    return len(page.items)


def _fitting_one_message(urls: list[str]) -> Iterator[tuple[str, ...]]:
    some: list[str] = []
    size = 0
    for url in urls:
        if size > _QUERY_BYTES or len(some) == MAX_PAGE:
            yield tuple(some)
            some, size = [], 0
        some.append(url)
        size += len(encode(url))
    if some:
        yield tuple(some)


async def request(bus: Bus, subject: str, payload: bytes, service: str, patience_s: float = PATIENCE_S) -> bytes:
    """Raises BusError when the service does not answer in time, and BadQueryError when it refuses the request."""
    return await bus.attempt(f"ask the {service}", partial(_request, bus, subject, payload, service, patience_s))


async def _request(bus: Bus, subject: str, payload: bytes, service: str, patience_s: float) -> bytes:
    loop = asyncio.get_running_loop()
    deadline, failures = loop.time() + patience_s, 0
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
        failures += 1
        await asyncio.sleep(backoff_s(failures, 0.005, 0.25))


_NEXT_CHECK_TIMEOUT_S = 0.5


async def report_probe(bus: Bus, event: Probed) -> None:
    """A failure goes to the scheduler, which logs it once it knows that the fault is not the monitor's own.

    If no scheduler gets it, the job counts as lost and is handed out again.
    """
    if not event.data.observation.is_failure:
        await append(bus, event)
    elif bus.nats.is_connected:
        with suppress(*BUS_ERRORS):
            await bus.nats.publish(names.FAILURE, encode(event))


async def next_check(bus: Bus, distribution: str) -> datetime | None:
    """When its next probe is due, which is now at the earliest. None when no scheduler knows."""
    with suppress(*BUS_ERRORS, *DECODING_ERRORS):
        reply = await bus.nats.request(names.NEXT_CHECK, distribution.encode(), _NEXT_CHECK_TIMEOUT_S)
        due: datetime | None = msgspec.json.decode(reply.data, type=datetime | None)
        return due
    return None
