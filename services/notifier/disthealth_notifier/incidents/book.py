"""Opening and closing incidents in their stream.

The stream is the only record of them. Each event is stored at the position after the last one read, or not at all, so
two notifiers cannot both open an incident, and neither can one that tries again after a lost answer.
"""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from disthealth.documents import Outcome
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.log import append_at
from disthealth_core.messages.events import encode
from disthealth_core.messages.incidents import Incident, IncidentEvent, IncidentKind
from disthealth_core.records.incidents import IncidentList

log = logging.getLogger("disthealth.notifier")


class Trouble(NamedTuple):
    """At most one incident is open for each."""

    kind: IncidentKind
    host: str | None = None
    source: str | None = None


class Symptoms(NamedTuple):
    message: str
    affected: int = 0
    outcome: Outcome | None = None


class IncidentBook:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._list, self._writing = bus, IncidentList(kept=0), asyncio.Lock()
        self.open: dict[Trouble, Incident] = {}

    async def all(self) -> list[Incident]:
        return (await self._list.newest(self._bus)).items

    async def refresh(self) -> None:
        await self._list.refresh(self._bus)
        self.open = {Trouble(one.kind, one.host, one.source): one for one in self._list.open}

    async def report(self, trouble: Trouble, symptoms: Symptoms) -> None:
        """Open an incident, or bring the open one up to date."""

        def reported(before: Incident | None, position: int) -> Incident:
            if before:
                return replace(before, **symptoms._asdict())
            return Incident(id=str(position), opened_at=datetime.now(UTC), **trouble._asdict(), **symptoms._asdict())

        await self._write(trouble, reported)

    async def close(self, trouble: Trouble, resolution: str | None = None) -> None:
        def closed(before: Incident | None, _: int) -> Incident | None:
            # A clock that was set back must not close it before it opened.
            return before and replace(before, closed_at=max(datetime.now(UTC), before.opened_at), resolution=resolution)

        await self._write(trouble, closed)

    async def _write(self, trouble: Trouble, edit: Callable[[Incident | None, int], Incident | None]) -> None:
        async def until_stored() -> None:
            while True:
                await self.refresh()
                before, position = self.open.get(trouble), self._list.position + 1
                after = edit(before, position)
                if after is None or after == before:
                    return None
                event = _event(before, after, position)
                subject = f"{names.INCIDENT}.{event.phase}.{after.id}"
                if await append_at(self._bus, position, subject, encode(event)):
                    if event.phase != "updated":
                        about = after.host or after.source or after.kind
                        log.warning(
                            "Incident %s %s: %s. %s", after.id, event.phase, about, "" if before else after.message
                        )
                    return await self.refresh()

        async with self._writing:
            await persistently("store an incident", until_stored)


def _event(before: Incident | None, after: Incident, position: int) -> IncidentEvent:
    event = IncidentEvent(
        id=str(position), subject=after.id, time=after.opened_at, type="disthealth.incident.opened.v1", data=after
    )
    if after.closed_at:
        return replace(event, time=after.closed_at, type="disthealth.incident.closed.v1")
    return replace(event, time=datetime.now(UTC), type="disthealth.incident.updated.v1") if before else event
