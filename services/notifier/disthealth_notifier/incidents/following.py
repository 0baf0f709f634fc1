"""Keeping the hosts up to date with the log.

It starts from the rollup's present state and not from the log's beginning. So a start takes no longer for an old log,
needs no snapshot, and finds nothing in the past to announce.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing, suppress

from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError, follow, until_restored
from disthealth_core.bus.log import Entry, Mark, entry_at, last_entry, last_position
from disthealth_core.messages.events import WHOLE_LOG, Undecodable, WentOffline, decode_event
from disthealth_core.messages.queries import Search
from disthealth_core.records.incidents import IncidentList
from disthealth_notifier.incidents.hosts import Host, Hosts
from disthealth_notifier.incidents.timing import Timing

_MONITOR_EVENTS = f"{names.EVENT}.{WentOffline.kind}.{WHOLE_LOG}"


class HostFollower:
    """It runs on standby too, so that taking over needs no reading."""

    def __init__(self, bus: Bus, timing: Timing) -> None:
        self._bus, self._timing = bus, timing
        # None until they are read, and replaced when the log turns out to be another.
        self.hosts: Hosts | None = None
        self.position: int | None = None
        # Called after each batch of events, with the hosts that it was about.
        self.on_news: Callable[[set[Host]], None] | None = None

    @property
    def is_offline(self) -> bool:
        return bool(self.hosts and self.hosts.outage)

    async def run(self) -> None:
        while True:
            await until_restored(self._bus)
            hosts, last = await persistently("ask the rollup for the hosts", self._read_hosts)
            self.hosts, self.position = hosts, last.position if last else 0
            with suppress(LogRewoundError):
                await self._follow(hosts, last)
            self.hosts = self.position = None

    async def caught_up(self) -> Hosts:
        """Returns when every event that the log holds now has been applied."""
        while True:
            end = await last_position(self._bus.patient, names.EVENTS)
            for _ in range(50):
                if self.hosts and (self.position or 0) >= end:
                    return self.hosts
                await asyncio.sleep(0.02)

    async def _read_hosts(self) -> tuple[Hosts, Entry | None]:
        """With the event to go on after. The rollup may know later ones, and applying those again does no harm."""
        bus, hosts, now = self._bus, Hosts(), time.time()
        position = await last_position(bus, names.EVENTS)
        last = await entry_at(bus, names.EVENTS, position)
        if not position:
            return hosts, None
        still_open = (await IncidentList().newest(bus, is_open=True)).items
        opened_at = {one.host: one.opened_at.timestamp() for one in still_open if one.host}
        async for status in asking.statuses(bus, Search(at_least=position)):
            hosts.start_from(status, now, self._timing.memory_s, opened_at)
        about_us = await last_entry(bus, names.EVENTS, _MONITOR_EVENTS)
        if about_us and not isinstance(event := decode_event(about_us.payload), Undecodable):
            hosts.apply(event)
        return hosts, last

    async def _follow(self, hosts: Hosts, last: Entry | None) -> None:
        """Ends when a restore begins: its events are the past."""
        async with aclosing(follow(self._bus, names.EVENTS, Mark.of(last) if last else 0)) as batches:
            async for batch in batches:
                touched = set()
                for entry in batch:
                    if entry.restoring:
                        return
                    event = decode_event(entry.payload)
                    if not isinstance(event, Undecodable) and (host := hosts.apply(event)):
                        touched.add(host)
                    self.position = entry.position
                if self.on_news:
                    self.on_news(touched)
