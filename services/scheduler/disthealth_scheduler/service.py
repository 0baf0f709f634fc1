"""The scheduler on the bus. Any number may run: all follow the log, and the one with the lease hands out jobs."""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from nats.aio.msg import Msg
from nats.nuid import NUID

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.dispatch import Dispatcher, answering, dispatching
from disthealth_core.bus.follow import LogRewoundError, follow, until_restored
from disthealth_core.bus.heartbeat import HEARTBEAT_S, beat, heartbeat_in, instance_name, listening
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import Entry, Mark, call, last_position
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.messages.events import Probed, Undecodable, decode_event, encode
from disthealth_core.messages.jobs import START_S, Heartbeat, JobResult
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.cache import CACHE_ERRORS, Cache
from disthealth_scheduler.clock import Clock
from disthealth_scheduler.leader import Leader
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.settings import Schedule

# By this long after the previous holder's last act, each of its jobs is in a heartbeat or will never start.
_ROLL_CALL_S = START_S + HEARTBEAT_S + 0.2
# What was not committed is read from the log again, so this only bounds the work of a restart.
_COMMIT_EVERY_S = 5.0
_CATCHING_UP = "The scheduler is still reading the log."
_ids = NUID()

log = logging.getLogger("disthealth.scheduler")


async def run(bus: Bus, schedule: Schedule, cache_path: Path, policy: PolicyFile | None = None) -> None:
    scheduler: _Scheduler | None = None
    policy = policy or PolicyFile(None)

    def heartbeat() -> Heartbeat:
        return scheduler.heartbeat() if scheduler else _heartbeat(_CATCHING_UP)

    async with dispatching(bus) as dispatcher, asyncio.TaskGroup() as group:
        group.create_task(beat(bus, heartbeat))
        path: Path | None = cache_path
        while True:
            await until_restored(bus)
            cache = Cache(path)
            try:
                scheduler = _Scheduler(bus, dispatcher, Projection(cache, schedule, policy.current()), policy)
                await scheduler.run()
            except* LogRewoundError:
                cache.discard()
            except* CACHE_ERRORS as errors:
                log.warning("Rebuilding the scheduler's cache from the log: %s.", _first_of(errors))
                cache.discard()
                # A fault that came back in a new file is the disk's, and a temporary file may be on another.
                path = path if scheduler is None or scheduler.had_cache else None
                await asyncio.sleep(1)
            finally:
                scheduler = None
                cache.close()


class _Scheduler:
    def __init__(self, bus: Bus, dispatcher: Dispatcher, projection: Projection, policy: PolicyFile) -> None:
        self._bus, self._dispatcher, self._projection, self._policy = bus, dispatcher, projection, policy
        self._checkpoint, self._lease = projection.checkpoint, Lease(bus, "scheduler")
        self._clock, self._news = Clock(projection.checkpoint), asyncio.Event()
        self._committed = self._checkpoint.mark
        self.had_cache = self._committed is not None
        # There is no agenda until the projection has caught up with the log.
        self._agenda: Agenda | None = None
        self._leader: Leader | None = None

    def heartbeat(self) -> Heartbeat:
        position = self._checkpoint.mark.position if self._checkpoint.mark else 0
        if self._agenda and self._leader and self._lease.held:
            return _heartbeat(self._leader.trouble(), position, self._agenda.backlog())
        return _heartbeat(None if self._agenda else _CATCHING_UP, position)

    async def run(self) -> None:
        """Raises LogRewoundError when the cache is not that of this log."""
        for _ in self._projection.replan():
            await asyncio.sleep(0)
        try:
            await self._follow()
        except asyncio.CancelledError:
            with suppress(*CACHE_ERRORS):
                self._commit()
            raise

    async def _follow(self) -> None:
        end = await last_position(self._bus.patient, names.EVENTS)
        batches, committed_at = follow(self._bus, names.EVENTS, self._checkpoint.mark or 0), time.monotonic()
        async with asyncio.TaskGroup() as group, aclosing(batches):
            async for batch in batches:
                # Restored events are not news, and must be taken at their own times.
                if batch and batch[0].restoring and (await until_restored(self._bus) or self._agenda):
                    raise LogRewoundError(names.EVENTS, 0)
                self._apply(batch)
                has_caught_up = self._agenda is None and (not batch or batch[-1].position >= end)
                if has_caught_up or time.monotonic() - committed_at > _COMMIT_EVERY_S:
                    self._commit()
                    committed_at = time.monotonic()
                if has_caught_up:
                    self._agenda = Agenda(self._projection, lambda: _ids.next().decode(), self._clock.now())
                    group.create_task(self._take_part(self._agenda))

    def _apply(self, batch: list[Entry]) -> None:
        for entry in batch:
            event = decode_event(entry.payload)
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

    def _commit(self) -> None:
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


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
