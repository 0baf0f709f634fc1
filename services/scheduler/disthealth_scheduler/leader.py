"""What the active scheduler does: it hands out jobs, and logs failures and the monitor's own interruptions.

Both go through one outbox and carry this machine's time. So a failure always stands after the record
of an outage, a stop or a clock jump that came before it, and grace never counts that time.
"""

import asyncio
import logging
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, islice

import msgspec
from msgspec.structs import replace
from nats.aio.msg import Msg

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.dispatch import Dispatcher, answering
from disthealth_core.bus.heartbeat import listening
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import append, stamp
from disthealth_core.http.policy import Policy
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Event,
    Interruption,
    Outage,
    Probed,
    Resumed,
    WentOffline,
    encode,
)
from disthealth_core.messages.jobs import Findings, OpenIncident, ProbeJob, Recheck
from disthealth_core.records.monitor import LAST, LAST_WATCHED
from disthealth_core.records.store import prune_deleted
from disthealth_core.settings import DAY_S
from disthealth_scheduler.agenda import Agenda, Jobs
from disthealth_scheduler.clock import Clock, Interruptions
from disthealth_scheduler.hosts import HostWatch
from disthealth_scheduler.probes import Demand

_TICK_S = 0.1
# A message costs about as much as a probe, so a busy scheduler lets a few slots come free and fills them with one.
_GATHER_S = 0.008
_PROBES_PER_MESSAGE = 16
_NOTE_WATCHED_EVERY_S = 2.0
# The probes look at the policy's file twice a second, and must have read it too.
_POLICY_EVERY_S, _BETWEEN_PAGES_S = 1.0, 0.02
# The notifier asks again soon, and an answer must fit into one message.
_HOSTS_PER_ANSWER = 200
_FAILURE = msgspec.json.Decoder(Probed)

log = logging.getLogger("disthealth.scheduler")


class Leader:
    """For one term of holding the lease. `news` is set whenever there may be something to hand out."""

    def __init__(
        self, bus: Bus, lease: Lease, dispatcher: Dispatcher, agenda: Agenda, clock: Clock, news: asyncio.Event
    ) -> None:
        self._bus, self._lease, self._dispatcher = bus, lease, dispatcher
        self._agenda, self._clock, self._news = agenda, clock, news
        # As the log has it, or will once the outbox is empty.
        self._offline_since = agenda.projection.checkpoint.offline_since
        since = clock.at(self._offline_since) if self._offline_since else None
        self.hosts = HostWatch(agenda, since, random.Random(), clock.now())
        self._connectivity = self.hosts.connectivity
        self._interruptions = Interruptions(None)
        self._outbox: list[Event] = []
        self._has_mail = asyncio.Event()

    def trouble(self) -> str | None:
        if self._offline_since:
            return (
                f"The monitor is offline: hosts that were answering have given no answer since "
                f"{self._offline_since:%Y-%m-%d %H:%M:%S} UTC. Nothing counts against anyone until they do."
            )
        return self._agenda.trouble(self._clock.now())

    async def run(self, first_job_at: float, policy: PolicyFile) -> None:
        noted = await LAST_WATCHED.get(self._bus.patient, LAST)
        self._interruptions = Interruptions(noted or self._agenda.projection.checkpoint.last_event_time)
        try:
            async with (
                answering(self._bus, names.RECHECK, self._on_recheck),
                answering(self._bus, names.FINDINGS, self._findings),
                listening(self._bus, names.FAILURE, self._on_failure),
                asyncio.TaskGroup() as group,
            ):
                group.create_task(self._empty_outbox())
                group.create_task(self._follow_policy(policy))
                group.create_task(self._prune_records())
                await asyncio.sleep(max(first_job_at - self._clock.now(), 0))
                log.debug("This scheduler is now the active one.")
                await self._hand_out()
        finally:
            self._agenda.probes.resume_all()

    async def _hand_out(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._news.clear()
            if self._lease.held and self._bus.nats.is_connected:
                now = self._clock.now()
                self._account_for(now)
                await self._send(self._agenda.jobs(now, with_imports=self._offline_since is None))
            tick = loop.call_later(_TICK_S, self._news.set)
            await self._news.wait()
            tick.cancel()

    def _account_for(self, now: float) -> None:
        wall, failures = datetime.now(UTC), self.hosts.decide(now)
        # A system with nothing to watch keeps its log empty, so that an export can still be restored into it.
        is_watching = bool(failures) or (bool(self._agenda.projection.hosts) and self._agenda.is_probing(now))
        interruption = self._interruptions.tick(wall, now) if is_watching else None
        # An outage is recorded as one span of the wall clock, which covers any stop or jump within it.
        if interruption and self._offline_since is None:
            self._resume(wall, interruption)
        offline_since = self._connectivity.offline_since
        if offline_since is not None and self._offline_since is None:
            self._offline_since = self._clock.wall(offline_since)
            outage = Outage(since=self._offline_since, silent_hosts=self._connectivity.silent_hosts)
            self._post(WentOffline(**stamp("scheduler"), subject=WHOLE_LOG, data=outage))
            log.warning("%s", self.trouble())
        elif offline_since is None and self._offline_since is not None:
            self._resume(wall, Interruption(cause="offline", since=self._offline_since))
            self._offline_since = None
            log.warning("The monitor is online again.")
        for failure in failures:
            self._post(replace(failure, time=wall))
        if is_watching and offline_since is None:
            for distribution, report in self._agenda.probes.passed_over(now):
                self._post(Probed(**stamp("scheduler"), subject=distribution, data=report))

    def _resume(self, wall: datetime, interruption: Interruption) -> None:
        self._post(replace(Resumed(**stamp("scheduler"), subject=WHOLE_LOG, data=interruption), time=wall))

    def _post(self, event: Event) -> None:
        self._outbox.append(event)
        self._has_mail.set()

    async def _empty_outbox(self) -> None:
        noted, noted_at = self._interruptions.last_watched, self._clock.now()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_NOTE_WATCHED_EVERY_S):
                    await self._has_mail.wait()
            self._has_mail.clear()
            events, self._outbox, watched = self._outbox, [], self._interruptions.last_watched
            # Failures are stored side by side. Each other event is a group of its own, and so keeps its place.
            for _, group in groupby(events, lambda event: None if isinstance(event, Probed) else event.id):
                await append(self._bus, *group)
            has_resumed = any(isinstance(event, Resumed) for event in events)
            if watched and watched != noted and (has_resumed or self._clock.now() - noted_at >= _NOTE_WATCHED_EVERY_S):
                with suppress(*BUS_ERRORS):
                    await LAST_WATCHED.put(self._bus, LAST, watched)
                    noted, noted_at = watched, self._clock.now()

    async def _follow_policy(self, file: PolicyFile) -> None:
        applied: Policy | None = None
        while True:
            policy = file.current()
            await asyncio.sleep(_POLICY_EVERY_S)
            if policy is not applied:
                for _ in self._agenda.follow_policy(policy, applied, self._clock.now):
                    await asyncio.sleep(_BETWEEN_PAGES_S)
                applied = policy

    async def _prune_records(self) -> None:
        while True:
            # Tidying can wait for tomorrow.
            with suppress(*BUS_ERRORS):
                await prune_deleted(self._bus, time.time_ns())
            await asyncio.sleep(DAY_S)

    async def _send(self, jobs: Jobs) -> None:
        with suppress(*BUS_ERRORS):
            message: list[ProbeJob] = []
            for series in jobs.probes:
                message += series
                if len(message) >= _PROBES_PER_MESSAGE or series is jobs.probes[-1]:
                    await self._dispatcher.send(names.PROBE_JOB, message)
                    message = []
            for job in jobs.imports:
                await self._dispatcher.send(names.IMPORT_JOB, [job])
        if jobs.probes:
            await asyncio.sleep(_GATHER_S)

    def _on_failure(self, message: Msg) -> None:
        self._connectivity.failed(_FAILURE.decode(message.data))
        self._news.set()

    def _on_recheck(self, request: bytes) -> bytes:
        recheck = msgspec.json.decode(request, type=Recheck)
        for distribution in recheck.ids:
            self._connectivity.ask(distribution, Demand.FROM_NOTHING if recheck.thorough else Demand.PROBE)
        self._news.set()
        return b""

    def _findings(self, request: bytes) -> bytes | None:
        if not self._lease.held:
            return None
        projection, since = self._agenda.projection, self._offline_since
        down = self.hosts.compare(msgspec.json.decode(request, type=dict[str, OpenIncident]))
        findings = Findings(
            down=tuple(down[:_HOSTS_PER_ANSWER]),
            well=tuple(islice(self.hosts.well.items(), _HOSTS_PER_ANSWER)),
            outage=Outage(since=since, silent_hosts=self._connectivity.silent_hosts) if since else None,
            reachable=sum(host.counted for host in projection.hosts.values()) if since else 0,
            position=projection.checkpoint.mark.position if projection.checkpoint.mark else 0,
            is_inquiring=self.hosts.is_inquiring,
        )
        return encode(findings)
