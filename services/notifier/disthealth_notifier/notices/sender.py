"""Sending notices to one target: incidents in order, and digests beside them. Each target has its own place.

No service can tell us that it has a notice already, so a crash in the middle of sending must either risk a repeat or
a loss. The place is moved on just before the first try, and moved back when that try fails or is slow. So a crash
repeats nothing that a working service took, and loses nothing that waits for a service that is down.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import LogRewoundError, follow, read
from disthealth_core.bus.log import entry_at, last_position
from disthealth_core.messages.events import decode_change
from disthealth_core.messages.incidents import Incident
from disthealth_core.messages.queries import MAX_PAGE, ListNews, NewsPage, Search
from disthealth_core.records.incidents import decode_incident_event
from disthealth_core.records.mail import UNDELIVERED, note_undelivered
from disthealth_core.records.store import Records
from disthealth_notifier.channels import Channels, seconds_until
from disthealth_notifier.notices.digest import DIGESTED, Digest, DigestMaker
from disthealth_notifier.notices.targets import OperatorNotice, Target
from disthealth_notifier.notices.wording import digest_notice, incident_notice

_PROMPT_S = 2.0


class TargetPlace(Value, frozen=True, kw_only=True):
    """The last positions that a target was told of, in the stream of incidents and in the log."""

    incident: int
    event: int = 0
    digested_at: Time
    # Release 1.1.0 stored a position among the changes, and none in the log.
    change: int = 0


PLACES = Records("notice-place", TargetPlace)


async def take_places(bus: Bus, targets: Sequence[Target]) -> dict[str, TargetPlace]:
    """A new target starts now. One that is no longer given is forgotten, or it would get the past on its return."""
    places = await PLACES.all(bus)
    for key in places.keys() - {target.key for target in targets}:
        await PLACES.delete(bus, key)
    for key in await UNDELIVERED.all(bus):
        await UNDELIVERED.delete(bus, key)
    incident, event = await last_position(bus, names.INCIDENTS), await last_position(bus, names.EVENTS)
    for target in targets:
        place = places.get(target.key) or TargetPlace(incident=incident, event=event, digested_at=datetime.now(UTC))
        if place.change:
            entry = await entry_at(bus, names.CHANGES, place.change)
            change = decode_change(entry.payload) if entry else None
            place = replace(place, event=change.data.caused_by if change else event, change=0)
        # A stream may have lost its tail.
        place = replace(place, incident=min(place.incident, incident), event=min(place.event, event))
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
        self._bus, self._settings, self._target, self._place = bus.patient, settings, target, place
        self._settled_incidents, self._may_act = settled_incidents, may_act
        self._storing = asyncio.Lock()

    async def send_incidents(self) -> None:
        while True:
            with suppress(LogRewoundError):
                await self._follow_incidents()
            await self._move(incident=min(self._place.incident, await last_position(self._bus, names.INCIDENTS)))

    async def send_digests(self) -> None:
        interval_s = self._settings.digest_interval_s
        wait_s = seconds_until(self._place.digested_at + timedelta(seconds=interval_s), interval_s)
        while True:
            await asyncio.sleep(wait_s)
            before, now, end = self._place, datetime.now(UTC), await last_position(self._bus, names.EVENTS)
            digest = await self._digest(now, end)
            if not any(digest):
                await self._move(event=end, digested_at=now)
            elif not await self._tell(
                digest_notice(digest, before.digested_at, self._settings.links), event=end, digested_at=now
            ):
                # The next digest covers this one's time too.
                await self._move(event=before.event, digested_at=before.digested_at)
            wait_s = interval_s

    async def _follow_incidents(self) -> None:
        async with aclosing(follow(self._bus, names.INCIDENTS, self._place.incident)) as batches:
            async for batch in batches:
                for entry in batch:
                    event = decode_incident_event(entry.payload)
                    if event and event.phase != "updated":
                        await self._tell(incident_notice(event.data, self._settings.links), incident=entry.position)

    async def _digest(self, now: datetime, end: int) -> Digest:
        place, newest_first = self._place, []
        async for page in asking.pages(self._bus, ListNews(at_least=end, limit=MAX_PAGE), NewsPage):
            wanted = (one for one in page if place.event < one.position <= end and one.kind in DIGESTED)
            newest_first += [replace(one, datasets=(), remedy=None) for one in wanted]
            if page and page[-1].position <= place.event:
                break
        # A link may have got another URL since, so its news is put under the id that it has now.
        ids = list({news.id for news in newest_first if news.kind != "withdrawn"})
        present = {one: (status.id, status.url) async for one, status in asking.present_statuses(self._bus, ids, end)}
        maker = DigestMaker(await self._settled_incidents(), self._settings.timing.interval_s, place.digested_at, now)
        for news in reversed(newest_first):
            if news.kind == "withdrawn":
                maker.add(news)
            elif known := present.get(news.id):
                maker.add(replace(news, id=known[0], url=known[1]))
        for host in maker.settled:
            async for status in asking.statuses(self._bus, Search(host=host, label="unreachable")):
                maker.add_unreachable(status)
        return maker.digest()

    async def _tell(self, notice: OperatorNotice, **moved: object) -> bool:
        place, answered, is_digest = self._place, asyncio.Event(), "event" in moved
        counter = self._target.key + "-digest" * is_digest

        async def wait(pause_s: float) -> None:
            answered.set()
            await note_undelivered(
                self._bus, counter, 1 if is_digest else await self._waiting_incidents(place.incident)
            )
            await asyncio.sleep(pause_s)
            await self._until_leading()

        await self._move(**moved)
        async with asyncio.TaskGroup() as group:
            delivery = group.create_task(self._target.deliver(notice, wait))
            delivery.add_done_callback(lambda _: answered.set())
            with suppress(TimeoutError):
                async with asyncio.timeout(_PROMPT_S):
                    await answered.wait()
            if delivery.done():
                return delivery.result()
            await self._move(**{name: getattr(place, name) for name in moved})
        await self._move(**moved)
        await note_undelivered(self._bus, counter, 0)
        return delivery.result()

    async def _waiting_incidents(self, after: int) -> int:
        async def count() -> int:
            batches = read(self._bus, names.INCIDENTS, after)
            return sum([".updated." not in entry.subject async for batch in batches for entry in batch])

        return await self._bus.attempt("count the waiting notices", count)

    async def _move(self, **fields: object) -> None:
        async with self._storing:
            await self._until_leading()
            self._place = replace(self._place, **fields)
            await PLACES.put(self._bus, self._target.key, self._place)

    async def _until_leading(self) -> None:
        while not self._may_act():
            await asyncio.sleep(0.1)
