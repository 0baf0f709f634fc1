"""The scheduler on the bus. Any number may run: all follow the log, and the one with the lease hands out jobs."""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from nats.aio.msg import Msg
from nats.nuid import NUID

from disthealth.documents import ImportOutcome
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, persistently
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.heartbeat import HEARTBEAT_S, beat, heartbeat_in, instance_name, listening
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import Entry, call, last_position
from disthealth_core.messages.events import (
    DECODING_ERRORS,
    Imported,
    Probed,
    Registered,
    Undecodable,
    decode_event,
    encode,
)
from disthealth_core.messages.jobs import START_S, Heartbeat, Job, ProbeJob, Recheck
from disthealth_rollup.store.replica import Replica
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.timing import Policy

_TICK_S = 0.1
# A message costs about as much as a probe, so a busy scheduler lets a few slots come free and fills them with one.
_GATHER_S = 0.008
_PROBES_PER_MESSAGE = 16
# By this long after the previous holder's last act, each of its jobs is in a heartbeat or will never start.
_ROLL_CALL_S = START_S + HEARTBEAT_S + 0.2

log = logging.getLogger("disthealth.scheduler")


async def run(bus: Bus, policy: Policy, snapshot: Path) -> None:
    await _Scheduler(bus, policy, snapshot).run()


class _Scheduler:
    def __init__(self, bus: Bus, policy: Policy, snapshot: Path) -> None:
        self._bus, self._policy, self._replica = bus, policy, Replica(bus, snapshot)
        self._lease, self._ids = Lease(bus, "scheduler"), NUID()
        # There is no agenda until the ledger has caught up with the log.
        self._agenda: Agenda | None = None
        self._news = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(beat(self._bus, self._heartbeat))
            await self._replica.load()
            try:
                while True:
                    try:
                        await self._follow()
                    except* LogRewoundError:
                        self._replica.start_over()
            finally:
                await self._replica.save()

    async def _follow(self) -> None:
        end = await persistently("read the log", lambda: last_position(self._bus, names.EVENTS))
        self._agenda = None
        async with asyncio.TaskGroup() as group, aclosing(self._replica.batches()) as batches:
            async for batch in batches:
                for entry in batch:
                    self._apply(entry)
                self._news.set()
                if self._agenda is None and (not batch or self._replica.ledger.position >= end):
                    self._agenda = await asyncio.to_thread(self._first_agenda)
                    group.create_task(self._lead(self._agenda))

    def _first_agenda(self) -> Agenda:
        records, now = self._replica.ledger.records, time.time()
        agenda = Agenda(records, self._policy, lambda: self._ids.next().decode())
        for distribution in records:
            agenda.review(distribution, now)
        return agenda

    def _apply(self, entry: Entry) -> None:
        event, agenda = decode_event(entry.payload), self._agenda
        self._replica.ledger.apply(entry.position, event)
        if agenda is None or isinstance(event, Undecodable):
            return
        now = time.time()
        if isinstance(event, Probed) and event.data.job:
            agenda.answered(event.data.job, now)
        elif isinstance(event, Imported):
            agenda.imported(event.subject)
        elif isinstance(event, Registered):
            agenda.redeclared(event.subject)
        agenda.review(event.subject, now)

    async def _lead(self, agenda: Agenda) -> None:
        def on_heartbeat(message: Msg) -> None:
            agenda.hear(heartbeat_in(message), time.time())
            if not self._lease.held:
                agenda.give_up_on_lost(time.time())

        def on_outcome(message: Msg) -> None:
            # Heard on its way to the listener, so the host is free again even while the listener is down.
            outcome = msgspec.json.decode(message.data, type=ImportOutcome)
            if outcome.job:
                agenda.answered(outcome.job, time.time(), outcome.retry_after_s)
                self._news.set()

        async def on_recheck(request: Msg) -> None:
            with suppress(*DECODING_ERRORS, *BUS_ERRORS):
                for distribution in msgspec.json.decode(request.data, type=Recheck).ids:
                    agenda.recheck(distribution, time.time())
                await request.respond(b"")

        async def while_leading() -> None:
            rechecks = await self._bus.nats.subscribe(names.RECHECK, cb=on_recheck)
            try:
                await self._hand_out(agenda)
            finally:
                with suppress(*BUS_ERRORS):
                    await rechecks.unsubscribe()

        # On standby too: a worker that is frozen during the roll call goes on with its jobs when it wakes.
        async with (
            listening(self._bus, names.HEARTBEAT, on_heartbeat),
            listening(self._bus, names.IMPORT_OUTCOME, on_outcome),
        ):
            await self._lease.run(while_leading)

    async def _hand_out(self, agenda: Agenda) -> None:
        await persistently("purge old jobs", lambda: call(self._bus, f"STREAM.PURGE.{names.JOBS}"))
        await asyncio.sleep(max(self._lease.vacant_since + _ROLL_CALL_S - time.monotonic(), 0))
        log.debug("This scheduler is now the active one.")
        loop = asyncio.get_running_loop()
        while True:
            self._news.clear()
            if self._lease.held and self._bus.nats.is_connected:
                await self._send(agenda.jobs(time.time()))
            tick = loop.call_later(_TICK_S, self._news.set)
            await self._news.wait()
            tick.cancel()

    async def _send(self, jobs: list[Job]) -> None:
        probes = [job for job in jobs if isinstance(job, ProbeJob)]
        # Nobody waits for the broker's word: a job that is lost is handed out again.
        with suppress(*BUS_ERRORS):
            for start in range(0, len(probes), _PROBES_PER_MESSAGE):
                await self._bus.nats.publish(names.PROBE_JOB, encode(probes[start : start + _PROBES_PER_MESSAGE]))
            for job in jobs[len(probes) :]:
                await self._bus.nats.publish(names.IMPORT_JOB, encode([job]))
        if probes:
            await asyncio.sleep(_GATHER_S)

    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(
            service="scheduler",
            instance=instance_name(),
            trouble=None if self._agenda else "The scheduler is still reading the log.",
            backlog=self._agenda.backlog() if self._agenda and self._lease.held else None,
        )
