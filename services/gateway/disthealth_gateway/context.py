"""What the routes of one gateway share."""

import asyncio
import time

import msgspec
from msgspec.structs import replace

from disthealth_core.bus.asking import ask, ask_json
from disthealth_core.bus.change_feed import Feed
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.selection import Selector
from disthealth_core.http.web import Web
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import Overview, Search, StatusPage, Summarise
from disthealth_gateway.admission import Admission
from disthealth_gateway.capacity import Capacity, OpenStreams
from disthealth_gateway.roster import Roster
from disthealth_gateway.settings import Checker, GatewaySettings

# Somebody is waiting, and a 503 tells them more than a silence does.
PATIENCE_S = 1.5
_LOG_READERS = 8


class Gateway:
    def __init__(self, bus: Bus, web: Web, settings: GatewaySettings, check: Checker) -> None:
        self.bus, self.web, self.settings, self.check = bus, web, settings, check
        self.feed, self.selector, self.admission = Feed(bus), Selector(bus), Admission()
        self.roster = Roster(settings.expected_services, time.monotonic())
        self.capacity = Capacity.of_this_process()
        self.streams = OpenStreams(self.capacity)
        # Each read of the log makes a consumer on the broker.
        self.log_readers = asyncio.Semaphore(_LOG_READERS)

    def hear(self, heartbeat: Heartbeat) -> None:
        self.roster.hear(heartbeat, time.monotonic())

    async def search_json(self, search: Search) -> bytes:
        return await ask_json(self.bus, replace(search, at_least=self.feed.horizon), PATIENCE_S)

    async def search(self, search: Search) -> StatusPage:
        return msgspec.json.decode(await self.search_json(search), type=StatusPage)

    async def overview(self) -> Overview:
        return await ask(self.bus, Summarise(at_least=self.feed.horizon), Overview, PATIENCE_S)
