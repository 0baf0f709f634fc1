"""Reading the incidents that the notifier has published."""

import asyncio
from collections.abc import Callable
from heapq import nlargest

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Mark, entry_at, last_position
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_core.messages.incidents import Incident, IncidentEvent, IncidentKind, Incidents

_DECODER = msgspec.json.Decoder(IncidentEvent)


class IncidentList:
    """Every incident in its latest state. Keep one for long: it then reads only what is new.

    Its memory holds those that are open, and at least the `kept` newest. Others are read from the stream when needed.
    """

    def __init__(self, kept: int = 2000) -> None:
        self._kept, self._reading = kept, asyncio.Lock()
        self._by_number: dict[int, Incident] = {}
        self._mark: Mark | None = None
        # How many there have been, and the highest number that is no longer in memory.
        self.total = self._pruned_to = 0

    @property
    def position(self) -> int:
        return self._mark.position if self._mark else 0

    @property
    def open(self) -> list[Incident]:
        return [one for one in self._by_number.values() if one.closed_at is None]

    async def refresh(self, bus: Bus) -> None:
        async with self._reading:
            end = await last_position(bus, names.INCIDENTS)
            if self._mark:
                standing = await entry_at(bus, names.INCIDENTS, self._mark.position)
                if standing is None or Mark.of(standing) != self._mark:
                    # The stream lost its tail, or this is another broker.
                    self._by_number, self._mark, self.total, self._pruned_to = {}, None, 0, 0
            async for batch in read(bus, names.INCIDENTS, self.position, until=end):
                for entry in batch:
                    if event := decode_incident_event(entry.payload):
                        self.total += _number(event.data) not in self._by_number
                        self._by_number[_number(event.data)] = event.data
                    self._mark = Mark.of(entry)
                self._prune()

    async def newest(
        self,
        bus: Bus,
        *,
        is_open: bool | None = None,
        kind: IncidentKind | None = None,
        host: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> Incidents:
        """All given filters must hold. `before` is the `next` of an earlier answer."""

        def matches(one: Incident) -> bool:
            is_such = is_open in (None, one.closed_at is None) and kind in (None, one.kind) and host in (None, one.host)
            return is_such and (before is None or _number(one) < before)

        await self.refresh(bus)
        wanted, pruned_to = self.total if limit is None else limit + 1, self._pruned_to
        found = nlargest(wanted, filter(matches, self._by_number.values()), _number)
        if pruned_to and not is_open and (len(found) < wanted or _number(found[-1]) < pruned_to):
            found = await self._with_pruned(bus, found, wanted, matches)
        items = found[:limit]
        return Incidents(items=items, next=items[-1].id if items and len(found) > len(items) else None)

    async def _with_pruned(
        self, bus: Bus, found: list[Incident], wanted: int, matches: Callable[[Incident], bool]
    ) -> list[Incident]:
        async for batch in read(bus, names.INCIDENTS, until=self.position, subject=f"{names.INCIDENT}.closed.*"):
            closed = (event.data for entry in batch if (event := decode_incident_event(entry.payload)))
            found = nlargest(wanted, {one.id: one for one in (*found, *filter(matches, closed))}.values(), _number)
        return found

    def _prune(self) -> None:
        if len(self._by_number) > 2 * self._kept:
            numbers = sorted(self._by_number)
            for number in numbers[: len(numbers) - self._kept]:
                if self._by_number[number].closed_at:
                    del self._by_number[number]
                    self._pruned_to = max(self._pruned_to, number)


def decode_incident_event(payload: bytes) -> IncidentEvent | None:
    try:
        event = _DECODER.decode(payload)
    except DECODING_ERRORS:
        return None
    return event if event.data.id.isdecimal() else None


def _number(incident: Incident) -> int:
    return int(incident.id)
