"""The scheduler on the bus. Any number may run: all follow the log, and the one with the lease hands out jobs."""

import asyncio
import time
from contextlib import aclosing, closing, suppress
from pathlib import Path

import msgspec
from nats.aio.msg import Msg
from nats.nuid import NUID

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.dispatch import Dispatcher, answering, dispatching
from disthealth_core.bus.heartbeat import HEARTBEAT_S, beat, heartbeat_in, instance_name, listening
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import Entry, Mark, call
from disthealth_core.bus.projection import events_after, project
from disthealth_core.caches import STORAGE_ERRORS, CacheFile
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.messages.events import Probed, Undecodable, decode_event, encode, remains_of
from disthealth_core.messages.jobs import START_S, Heartbeat, JobResult
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.cache import Cache
from disthealth_scheduler.clock import Clock
from disthealth_scheduler.leader import Leader
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.settings import Schedule

# By this long after the previous holder's last act, each of its jobs is in a heartbeat or will never start.
_ROLL_CALL_S = START_S + HEARTBEAT_S + 0.2
_CATCHING_UP = "The scheduler is still reading the log."
_ids = NUID()


async def run(bus: Bus, schedule: Schedule, folder: Path, policy: PolicyFile | None = None) -> None:
    """`folder` holds the cache. Replicas may share it."""
    scheduler: _Scheduler | None = None

    def heartbeat() -> Heartbeat:
        return scheduler.heartbeat() if scheduler else _heartbeat(_CATCHING_UP)

    async def take_up() -> None:
        nonlocal scheduler
        try:
            scheduler = _Scheduler(bus, dispatcher, file, schedule, policy or PolicyFile(None))
            await scheduler.run()
        finally:
            scheduler = None

    with closing(CacheFile(folder, "scheduler", Cache)) as file:
        async with dispatching(bus) as dispatcher, asyncio.TaskGroup() as group:
            group.create_task(beat(bus, heartbeat))
            await project(bus, file, take_up)


class _Scheduler:
    """For as long as one database is open."""

    def __init__(
        self, bus: Bus, dispatcher: Dispatcher, file: CacheFile[Cache], schedule: Schedule, policy: PolicyFile
    ) -> None:
        self._bus, self._dispatcher, self._file, self._policy = bus, dispatcher, file, policy
        self._projection = Projection(file.database, schedule, policy.current())
        self._checkpoint, self._lease = self._projection.checkpoint, Lease(bus, "scheduler")
        self._clock, self._news = Clock(self._checkpoint), asyncio.Event()
        self._committed = self._checkpoint.mark
        # There is no agenda until the projection has caught up with the log.
        self._agenda: Agenda | None = None
        self._leader: Leader | None = None

    def heartbeat(self) -> Heartbeat:
        position = self._checkpoint.mark.position if self._checkpoint.mark else 0
        if self._agenda and self._leader and self._lease.held:
            return _heartbeat(self._leader.trouble(), position, self._agenda.backlog())
        return _heartbeat(None if self._agenda else _CATCHING_UP, position)

    async def run(self) -> None:
        for _ in self._projection.replan():
            await asyncio.sleep(0)
        try:
            await self._follow()
        except asyncio.CancelledError:
            with suppress(*STORAGE_ERRORS):
                await self._commit()
            raise

    async def _follow(self) -> None:
        batches = events_after(self._bus, self._file, self._checkpoint.mark, self._commit)
        taking_part: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as group, aclosing(batches):
            async for batch, has_caught_up in batches:
                self._apply(batch)
                if has_caught_up and self._agenda is None:
                    await self._commit()
                    self._agenda = Agenda(self._projection, lambda: _ids.next().decode(), self._clock.now())
                    taking_part = group.create_task(self._take_part(self._agenda))
            if taking_part:
                taking_part.cancel()

    def _apply(self, batch: list[Entry]) -> None:
        for entry in batch:
            event = remains_of(decode_event(entry.payload))
            if isinstance(event, Undecodable):
                continue
            if self._agenda is None:
                self._projection.apply(event, self._clock.at(event.time))
                continue
            answer = self._agenda.apply(event, self._clock.now())
            if answer and self._leader and isinstance(event, Probed):
                self._leader.hosts.logged(event, answer)
        if batch:
            self._checkpoint.mark = Mark.of(batch[-1])
            self._news.set()

    async def _commit(self) -> None:
        if self._checkpoint.mark != self._committed:
            self._clock.note_in(self._checkpoint)
            self._projection.commit(self._clock.now())
            self._committed = self._checkpoint.mark

    async def _take_part(self, agenda: Agenda) -> None:
        def on_heartbeat(message: Msg) -> None:
            agenda.hear(heartbeat_in(message), self._clock.now())
            if not self._lease.held:
                agenda.give_up_on_lost(self._clock.now())

        def on_outcome(message: Msg) -> None:
            # Heard on its way to the listener, so the host is free again even while the listener is down.
            agenda.download_ended(msgspec.json.decode(message.data, type=JobResult).report, self._clock.now())
            self._news.set()

        def next_check(distribution: bytes) -> bytes:
            due = agenda.next_probe(distribution.decode(errors="replace"), self._clock.now())
            return encode(None if due is None else self._clock.wall(due))

        # On standby too: a worker that is frozen during the roll call goes on with its jobs when it wakes.
        async with (
            answering(self._bus, names.NEXT_CHECK, next_check, queue="scheduler"),
            listening(self._bus, names.HEARTBEAT, on_heartbeat),
            listening(self._bus, f"{names.OWN_OUTCOME}.*", on_outcome),
        ):
            await self._lease.run(lambda: self._lead(agenda))

    async def _lead(self, agenda: Agenda) -> None:
        await call(self._bus.patient, f"STREAM.PURGE.{names.JOBS}")
        wait_s = max(self._lease.vacant_since + _ROLL_CALL_S - time.monotonic(), 0)
        self._leader = Leader(self._bus, self._lease, self._dispatcher, agenda, self._clock, self._news)
        try:
            await self._leader.run(self._clock.now() + wait_s, self._policy)
        finally:
            self._leader = None


def _heartbeat(trouble: str | None, position: int | None = None, backlog: dict[str, int] | None = None) -> Heartbeat:
    return Heartbeat(service="scheduler", instance=instance_name(), trouble=trouble, position=position, backlog=backlog)
