"""Reading the incidents that the notifier has published."""

import asyncio
from itertools import islice

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Mark, entry_at, last_position
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_core.messages.incidents import Incident, IncidentEvent, IncidentKind, Incidents

_DECODER = msgspec.json.Decoder(IncidentEvent)


class IncidentList:
    """Every incident in its latest state. Keep one for long: it then reads only what is new."""

    def __init__(self) -> None:
        # Oldest first.
        self.by_id: dict[str, Incident] = {}
        self._mark: Mark | None = None
        self._reading = asyncio.Lock()

    @property
    def position(self) -> int:
        return self._mark.position if self._mark else 0

    async def refresh(self, bus: Bus) -> None:
        async with self._reading:
            end = await last_position(bus, names.INCIDENTS)
            if self._mark:
                standing = await entry_at(bus, names.INCIDENTS, self._mark.position)
                if standing is None or Mark.of(standing) != self._mark:
                    # The stream lost its tail, or this is another broker.
                    self.by_id, self._mark = {}, None
            async for batch in read(bus, names.INCIDENTS, self.position, until=end):
                for entry in batch:
                    if event := decode_incident_event(entry.payload):
                        self.by_id[event.data.id] = event.data
                    self._mark = Mark.of(entry)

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
        await self.refresh(bus)
        matching = (
            incident
            for incident in reversed(self.by_id.values())
            if is_open in (None, incident.closed_at is None)
            and kind in (None, incident.kind)
            and host in (None, incident.host)
            and (before is None or int(incident.id) < before)
        )
        items = list(islice(matching, limit))
        return Incidents(items=items, next=items[-1].id if items and any(matching) else None)


def decode_incident_event(payload: bytes) -> IncidentEvent | None:
    try:
        event = _DECODER.decode(payload)
    except DECODING_ERRORS:
        return None
    return event if event.data.id.isdecimal() else None
