"""The rollup on the bus: follow the log, publish the changes, answer queries. Any number may run."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import aclosing, closing, suppress
from pathlib import Path

from disthealth_core.bus import names
from disthealth_core.bus.aside import set_aside
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.follow import LogRewoundError, follow, until_restored
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.log import Entry, last_position
from disthealth_core.messages.events import Probed, Undecodable, decode_event
from disthealth_core.messages.jobs import Heartbeat
from disthealth_rollup.changes import DivergedError, Publisher, ReconnectedError, last_gap
from disthealth_rollup.responder import CATCHING_UP, Responder
from disthealth_rollup.store.database import STORAGE_ERRORS
from disthealth_rollup.store.state import State
from disthealth_rollup.store.storage import Storage

_VERIFY_EVERY_S = 2.0
# A crash costs only the reading again of what came after the last commit, and few commits write less.
_COMMIT_EVERY_S = 3.0
_TRY_DISK_EVERY_S = 10.0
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
            while True:
                await self._follow_until_interrupted()

    async def _follow_until_interrupted(self) -> None:
        await until_restored(self._bus)
        gap, state = await last_gap(self._bus), self._storage.database.state
        try:
            with suppress(ReconnectedError):
                await self._follow(state)
        except LogRewoundError as error:
            self._responder.trouble = CATCHING_UP
            if state.ledger.position:
                log.warning("%s Reading the log from its start.", error)
            self._storage.start_over()
        except STORAGE_ERRORS as error:
            self._responder.trouble = CATCHING_UP
            self._storage.recover(self._storage.database.failure or error)
            # An error that a new database does not cure must not take all of the processor.
            await asyncio.sleep(0.2)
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
        end = await last_position(self._bus.patient, names.EVENTS)
        verify, commit, try_disk = _Timer(_VERIFY_EVERY_S), _Timer(_COMMIT_EVERY_S), _Timer(_TRY_DISK_EVERY_S)
        try_disk.is_due()
        async with aclosing(follow(self._bus, names.EVENTS, mark or 0)) as batches:
            async for batch in batches:
                if batch and batch[0].restoring and await until_restored(self._bus):
                    raise LogRewoundError(names.EVENTS, 0)
                published = ledger.sequence
                for start in range(0, len(batch), _EVENTS_AT_ONCE):
                    await self._apply(state, batch[start : start + _EVENTS_AT_ONCE])
                    await asyncio.sleep(0)
                if database.failure:
                    raise database.failure
                if commit.is_due() or not batch:
                    await database.save()
                if batch and ledger.position < end:
                    continue
                if verify.is_due():
                    with suppress(*BUS_ERRORS):
                        await self._changes.verify(ledger)
                self._responder.trouble = None
                if try_disk.is_due() and self._storage.return_to_disk():
                    return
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


class _Timer:
    """Due at once, and then after each interval."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._due_at = interval_s, time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        if now < self._due_at:
            return False
        self._due_at = now + self._interval_s
        return True
