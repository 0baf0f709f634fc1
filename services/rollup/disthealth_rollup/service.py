"""The rollup on the bus: follow the log, publish the changes, answer queries. Any number may run."""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from nats.aio.msg import Msg

from disthealth_core.bus import names
from disthealth_core.bus.aside import set_aside
from disthealth_core.bus.asking import REFUSAL_HEADER
from disthealth_core.bus.connection import BUS_ERRORS, Bus, persistently
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.log import Entry, last_position
from disthealth_core.messages.events import DECODING_ERRORS, Probed, Repaired, Undecodable, decode_event
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import AnyQuery, BadQueryError
from disthealth_rollup.changes import ChangeLog, DivergedError, last_gap
from disthealth_rollup.store.answers import Stopwatch, answer
from disthealth_rollup.store.index import Index
from disthealth_rollup.store.replica import Replica

_CATCHING_UP = "The rollup is still reading the log."
_VERIFY_EVERY_S = 2.0
# A cluster that is changing leader can look diverged for a moment, so a stopped rollup looks again.
_STOPPED_FOR_S = 20
_QUERIES: msgspec.json.Decoder[AnyQuery] = msgspec.json.Decoder(AnyQuery)

log = logging.getLogger("disthealth.rollup")


async def run(bus: Bus, snapshot: Path) -> None:
    await _Rollup(bus, snapshot).run()


class _Rollup:
    def __init__(self, bus: Bus, snapshot: Path) -> None:
        self._bus, self._replica, self._changes = bus, Replica(bus, snapshot), ChangeLog(bus)
        self._stopwatch = Stopwatch()
        # There is no index, and no answer, until the ledger has caught up with the log.
        self._index: Index | None = None
        self._trouble: str | None = _CATCHING_UP

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(beat(self._bus, self._heartbeat))
            queries = await self._bus.nats.subscribe(names.QUERY, queue="rollup", cb=self._reply)
            try:
                await self._replica.load()
                while True:
                    await self._follow_until_at_odds()
                    self._replica.start_over()
            finally:
                with suppress(*BUS_ERRORS):
                    await queries.unsubscribe()
                await self._replica.save()

    async def _follow_until_at_odds(self) -> None:
        gap = await last_gap(self._bus)
        try:
            await self._follow()
        except LogRewoundError as error:
            self._index, self._trouble = None, _CATCHING_UP
            if self._replica.ledger.position:
                log.warning("%s Reading the log from its start.", error)
        except DivergedError as error:
            self._index, self._trouble = None, str(error)
            log.error("%s", error)
            for _ in range(2 * _STOPPED_FOR_S):
                if await last_gap(self._bus) != gap:
                    break
                await asyncio.sleep(0.5)

    async def _follow(self) -> None:
        ledger, verified_at = self._replica.ledger, 0.0
        await self._changes.open(ledger)
        end = await persistently("read the log", lambda: last_position(self._bus, names.EVENTS))
        async with aclosing(self._replica.batches()) as batches:
            async for batch in batches:
                for entry in batch:
                    await self._apply(entry)
                if batch and ledger.position < end:
                    continue
                if time.monotonic() - verified_at > _VERIFY_EVERY_S:
                    with suppress(*BUS_ERRORS):
                        await self._changes.verify(ledger)
                    verified_at = time.monotonic()
                if self._index is None:
                    self._index = await asyncio.to_thread(Index, ledger.records.values())
                    self._trouble = None

    async def _apply(self, entry: Entry) -> None:
        ledger, event = self._replica.ledger, decode_event(entry.payload)
        if isinstance(event, Undecodable):
            reason = f"Event {entry.position} is malformed: {event.reason}"
            await set_aside(self._bus, f"event-{entry.position}", entry.subject, entry.payload, reason)
            ledger.apply(entry.position, event)
            return
        before = ledger.records.get(event.subject)
        changes = ledger.apply(entry.position, event)
        if isinstance(event, Repaired):
            self._index = None
        elif self._index:
            self._index.update(before, ledger.records.get(event.subject))
            if isinstance(event, Probed):
                self._stopwatch.add(event.data.took_ms / 1000)
        for change in changes:
            await self._changes.publish(change)

    async def _reply(self, request: Msg) -> None:
        payload, refusal = self._answer(request.data)
        if request.reply:
            with suppress(*BUS_ERRORS):
                headers = {REFUSAL_HEADER: refusal} if refusal else None
                await self._bus.nats.publish(request.reply, payload, headers=headers)

    def _answer(self, request: bytes) -> tuple[bytes, str | None]:
        try:
            query = _QUERIES.decode(request)
            if self._index is None or self._replica.ledger.position < query.at_least:
                return (self._trouble or _CATCHING_UP).encode(), "rollup"
            return answer(query, self._replica.ledger, self._index, self._stopwatch), None
        except (*DECODING_ERRORS, BadQueryError) as error:
            return str(error).encode(), "query"

    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(service="rollup", instance=instance_name(), trouble=self._trouble)
