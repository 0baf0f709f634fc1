"""The rollup on the bus: follow the log, publish the changes, answer queries. Any number may run."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, closing, suppress
from pathlib import Path

from disthealth_core.bus.aside import set_aside
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.log import Entry
from disthealth_core.bus.projection import Every, events_after, project
from disthealth_core.caches import STORAGE_ERRORS
from disthealth_core.messages.events import Probed, Undecodable, decode_event
from disthealth_core.messages.jobs import Heartbeat
from disthealth_rollup.changes import DivergedError, Publisher, ReconnectedError, last_gap
from disthealth_rollup.responder import CATCHING_UP, Responder
from disthealth_rollup.store.database import Storage
from disthealth_rollup.store.state import State

_VERIFY_EVERY_S = 2.0
# A cluster that is changing leader can look diverged for a moment, so a stopped rollup looks again.
_STOPPED_FOR_S = 20
# Other services may share the event loop, and get their turn after this many events.
_EVENTS_AT_ONCE = 500
# The broker pays for each batch of changes with files and a sync. In a rush, a short pause makes the batches large.
_RUSH_CHANGES, _GATHER_S = 4, 0.1

log = logging.getLogger("disthealth.rollup")


async def run(bus: Bus, folder: Path) -> None:
    """`folder` holds the database. Replicas may share it."""
    with closing(Storage(folder)) as storage:
        await _Rollup(bus, storage).run()


class _Rollup:
    def __init__(self, bus: Bus, storage: Storage) -> None:
        self._bus, self._storage, self._changes = bus, storage, Publisher(bus)
        self._responder = Responder(bus, storage)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(beat(self._bus, self._heartbeat))
            group.create_task(self._responder.run())
            await project(self._bus, self._storage, self._follow_until_interrupted)

    async def _follow_until_interrupted(self) -> None:
        gap, database = await last_gap(self._bus), self._storage.database
        try:
            with suppress(ReconnectedError):
                await self._follow(database.state)
        except (LogRewoundError, *STORAGE_ERRORS) as error:
            self._responder.trouble = CATCHING_UP
            raise database.failure or error from None
        except DivergedError as error:
            self._responder.trouble = str(error)
            log.error("%s", error)
            for _ in range(2 * _STOPPED_FOR_S):
                if await last_gap(self._bus) != gap:
                    break
                await asyncio.sleep(0.5)

    async def _follow(self, state: State) -> None:
        """Returns when the state has moved from memory to a file."""
        database, ledger, mark = self._storage.database, state.ledger, state.mark
        await self._changes.open(ledger, mark, state.unpublished)
        state.unpublished = []
        verify = Every(_VERIFY_EVERY_S)
        async with aclosing(events_after(self._bus, self._storage, mark, database.save)) as batches:
            async for batch, has_caught_up in batches:
                published = ledger.sequence
                for start in range(0, len(batch), _EVENTS_AT_ONCE):
                    await self._apply(state, batch[start : start + _EVENTS_AT_ONCE])
                    await asyncio.sleep(0)
                if database.failure:
                    raise database.failure
                if not has_caught_up:
                    continue
                if verify.is_due():
                    with suppress(*BUS_ERRORS):
                        await self._changes.verify(ledger)
                self._responder.trouble = None
                if _RUSH_CHANGES <= ledger.sequence - published < _EVENTS_AT_ONCE:
                    await asyncio.sleep(_GATHER_S)

    async def _apply(self, state: State, entries: Sequence[Entry]) -> None:
        for entry in entries:
            event = decode_event(entry.payload)
            if isinstance(event, Undecodable):
                reason = f"Event {entry.position} is malformed: {event.reason}"
                await set_aside(self._bus, f"event-{entry.position}", entry.subject, entry.payload, reason)
            elif isinstance(event, Probed) and self._responder.trouble is None:
                self._responder.probe_times.add(event.data.took_ms / 1000)
            state.apply(entry, event)
        await self._changes.publish(state.unpublished)
        state.unpublished = []

    def _heartbeat(self) -> Heartbeat:
        position = self._storage.database.state.ledger.position
        return Heartbeat(service="rollup", instance=instance_name(), trouble=self._responder.trouble, position=position)
