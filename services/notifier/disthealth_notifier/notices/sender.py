"""Sending notices to one target: in order, and retried until taken. Each target has its own place in the streams.

No service can tell us that it has a notice already, so a crash in the middle of sending must either risk a repeat or
a loss. The place is moved on just before the first try, and moved back when that try fails or is slow. So a crash
repeats nothing that a working service took, and loses nothing that waits for a service that is down.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

from msgspec.structs import replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError, follow, read
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import decode_change
from disthealth_core.messages.incidents import Incident
from disthealth_core.messages.queries import Search
from disthealth_core.records.incidents import decode_incident_event
from disthealth_core.records.mail import UNDELIVERED, note_undelivered
from disthealth_core.records.store import Records
from disthealth_notifier.channels import Channels
from disthealth_notifier.notices.digest import Digest, DigestMaker
from disthealth_notifier.notices.targets import OperatorNotice, Target
from disthealth_notifier.notices.wording import digest_notice, incident_notice
from disthealth_notifier.waiting import pause_after, seconds_until

_PROMPT_S = 2.0

log = logging.getLogger("disthealth.notifier")


class TargetPlace(Value, frozen=True, kw_only=True):
    """The last positions that a target was told of, in the streams of incidents and of changes."""

    incident: int
    change: int
    digested_at: Time


PLACES = Records("notice-place", TargetPlace)


async def take_places(bus: Bus, targets: Sequence[Target]) -> dict[str, TargetPlace]:
    """A new target starts now. One that is no longer given is forgotten, or it would get the past on its return."""
    places = await PLACES.all(bus)
    for key in places.keys() - {target.key for target in targets}:
        await PLACES.delete(bus, key)
    for key in await UNDELIVERED.all(bus):
        await UNDELIVERED.delete(bus, key)
    incident, change = await last_position(bus, names.INCIDENTS), await last_position(bus, names.CHANGES)
    for target in targets:
        place = places.get(target.key) or TargetPlace(incident=incident, change=change, digested_at=datetime.now(UTC))
        # A stream may have lost its tail.
        place = replace(place, incident=min(place.incident, incident), change=min(place.change, change))
        if place != places.get(target.key):
            await PLACES.put(bus, target.key, place)
        places[target.key] = place
    return places


class NoticeSender:
    """`settled_incidents` gives all incidents, once none is about to open. `may_act` tells if we hold the lease."""

    def __init__(
        self,
        bus: Bus,
        settings: Channels,
        target: Target,
        place: TargetPlace,
        settled_incidents: Callable[[], Awaitable[list[Incident]]],
        may_act: Callable[[], bool],
    ) -> None:
        self._bus, self._settings, self._target, self._place = bus, settings, target, place
        self._settled_incidents, self._may_act = settled_incidents, may_act
        self._turn = asyncio.Lock()

    async def send_incidents(self) -> None:
        while True:
            with suppress(LogRewoundError):
                await self._follow_incidents()
            end = await last_position(self._bus.patient, names.INCIDENTS)
            await self._tell(None, incident=min(self._place.incident, end))

    async def send_digests(self) -> None:
        interval_s = self._settings.digest_interval_s
        wait_s = seconds_until(self._place.digested_at + timedelta(seconds=interval_s), interval_s)
        while True:
            await asyncio.sleep(wait_s)
            now = datetime.now(UTC)
            digest, end = await persistently("make a digest", partial(self._digest, now))
            notice = digest_notice(digest, self._place.digested_at, self._settings.links) if any(digest) else None
            await self._tell(notice, change=end, digested_at=now)
            wait_s = interval_s

    async def _follow_incidents(self) -> None:
        async with aclosing(follow(self._bus, names.INCIDENTS, self._place.incident)) as batches:
            async for batch in batches:
                for entry in batch:
                    event = decode_incident_event(entry.payload)
                    if event and event.phase != "updated":
                        await self._tell(incident_notice(event.data, self._settings.links), incident=entry.position)

    async def _digest(self, now: datetime) -> tuple[Digest, int]:
        end = await last_position(self._bus, names.CHANGES)
        maker = DigestMaker(
            await self._settled_incidents(), self._settings.timing.interval_s, self._place.digested_at, now
        )
        async for batch in read(self._bus, names.CHANGES, self._place.change, until=end):
            for entry in batch:
                if change := decode_change(entry.payload):
                    maker.add(change)
        for host in maker.settled:
            async for status in asking.statuses(self._bus, Search(host=host, label="unreachable")):
                maker.add_unreachable(status)
        return maker.digest(), end

    async def _tell(self, notice: OperatorNotice | None, **moved: object) -> None:
        async with self._turn:
            before, after = self._place, replace(self._place, **moved)
            await self._store(after)
            if notice is None:
                return
            first_try = asyncio.ensure_future(self._target.send(notice))
            try:
                await asyncio.wait([first_try], timeout=_PROMPT_S)
                if first_try.done() and first_try.result() is None:
                    return
                await self._store(before)
                await self._retry(notice, await first_try)
                await self._store(after)
                await note_undelivered(self._bus.patient, self._target.key, 0)
            finally:
                first_try.cancel()

    async def _retry(self, notice: OperatorNotice, complaint: str | None) -> None:
        for failures in count(1):
            if complaint is None:
                return
            if failures == 1:
                log.warning("%s did not take a notice, and will be tried again: %s", self._target.name, complaint)
            await persistently("count the waiting notices", self._note_waiting)
            await asyncio.sleep(pause_after(failures))
            await self._until_leading()
            complaint = await self._target.send(notice)

    async def _note_waiting(self) -> None:
        """The one that is being tried, or the incidents' notices that have come up behind it."""
        batches = read(self._bus, names.INCIDENTS, self._place.incident)
        waiting = sum([".updated." not in entry.subject async for batch in batches for entry in batch])
        await note_undelivered(self._bus, self._target.key, max(waiting, 1))

    async def _store(self, place: TargetPlace) -> None:
        await self._until_leading()
        await PLACES.put(self._bus.patient, self._target.key, place)
        self._place = place

    async def _until_leading(self) -> None:
        while not self._may_act():
            await asyncio.sleep(0.1)
