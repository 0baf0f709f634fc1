"""What the routes of one gateway share."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from disthealth.documents import Notice, Status
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.health.watch import HealthWatch
from disthealth_core.http.web import Web
from disthealth_core.messages.filters import EventKind
from disthealth_core.messages.queries import MeasurePeriod, Page, PagedQuery, Query, TraceTrend
from disthealth_core.messages.sources import Source
from disthealth_core.records.incidents import IncidentList
from disthealth_core.subscriptions import Feed, Selector
from disthealth_gateway.admission import Admission
from disthealth_gateway.capacity import Capacity, OpenStreams
from disthealth_gateway.settings import GatewaySettings

# Somebody is waiting, and a 503 tells them more than a silence does.
PATIENCE_S = 1.5
# For the queries that may have to go through every distribution.
_LONG_PATIENCE_S = 6.0
_LOG_READERS = 8

T = TypeVar("T")
# The strict path on a URL or a pasted description: deep or not, and for the token's holder or for a visitor. It gives
# the distributions' URLs, and then each Status and each Notice about the description as a whole.
Checker = Callable[[Source | bytes, bool, bool], AsyncGenerator[list[str] | Status | Notice, None]]


class Gateway:
    def __init__(self, bus: Bus, web: Web, settings: GatewaySettings, check: Checker, watch: HealthWatch) -> None:
        self.bus, self.web, self.settings, self.check, self.watch = bus, web, settings, check, watch
        self.feeds: dict[EventKind, Feed] = {"usability": Feed(bus), "update": Feed(bus, names.UPDATES)}
        self.selector, self.incidents = Selector(bus), IncidentList()
        self.capacity = Capacity.of_this_process()
        self.streams, self.admission = OpenStreams(self.capacity), Admission()
        # Each read of the log makes a consumer on the broker.
        self.log_readers = asyncio.Semaphore(_LOG_READERS)

    @property
    def _horizon(self) -> int:
        return max(feed.horizon for feed in self.feeds.values())

    async def ask_json(self, query: Query) -> bytes:
        """The rollup's answer, which is never older than a change that a stream has just passed on."""
        return await asking.ask_json(self.bus, replace(query, at_least=self._horizon), _patience_s(query))

    async def ask(self, query: Query, answer: type[T]) -> T:
        return msgspec.json.decode(await self.ask_json(query), type=answer)

    def pages(self, query: PagedQuery, page_type: type[Page[T]], limit: int) -> AsyncIterator[list[T]]:
        query = replace(query, limit=limit, at_least=self._horizon)
        return asking.pages(self.bus, query, page_type, _patience_s(query))

    async def at_urls(self, urls: Sequence[str]) -> list[list[Status]]:
        return await asking.at_urls(self.bus, urls, self._horizon, PATIENCE_S)


def _patience_s(query: Query) -> float:
    return _LONG_PATIENCE_S if query.q or isinstance(query, MeasurePeriod | TraceTrend) else PATIENCE_S
