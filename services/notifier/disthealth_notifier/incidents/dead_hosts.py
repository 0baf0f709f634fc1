"""The life of a host's incident: a suspicion, probes to confirm it, and checks until the host is well again."""

import asyncio
import time
from datetime import UTC, datetime

from disthealth_core.messages.incidents import Incident
from disthealth_notifier.incidents import judging
from disthealth_notifier.incidents.book import IncidentBook, Symptoms, Trouble
from disthealth_notifier.incidents.following import HostFollower
from disthealth_notifier.incidents.hosts import Host, Hosts, HostSample
from disthealth_notifier.incidents.probing import Prober, any_of, sampling
from disthealth_notifier.incidents.timing import Timing

# So many failures with no answer between are looked into at once, even on a host that often fails now and then.
_ALARMING_FALLS = 8
_TICK_S = 0.5
_NOTHING_LEFT = "Its distributions are withdrawn, excused by the policy, or now fail in another way."


class DeadHostWatch:
    """Runs in the notifier that holds the lease, with one task for each host that is suspect or down."""

    def __init__(self, follower: HostFollower, prober: Prober, book: IncidentBook, timing: Timing) -> None:
        self._follower, self._prober, self._book, self._timing = follower, prober, book, timing
        # The hosts that are being probed to find out whether they are down.
        self.in_question: set[str] = set()

    async def run(self) -> None:
        while True:
            await self._watch(await self._follower.caught_up())

    async def _watch(self, hosts: Hosts) -> None:
        """Ends when the follower has had to read the hosts anew."""
        tasks: dict[Host, asyncio.Task[None]] = {}

        def attend_to(host: Host) -> None:
            if host not in tasks:
                tasks[host] = group.create_task(self._attend(host))
                tasks[host].add_done_callback(lambda _: tasks.pop(host))

        def on_news(touched: set[Host]) -> None:
            for host in touched:
                self._prober.hear_of(host)
                if host.falls:
                    attend_to(host)

        async with asyncio.TaskGroup() as group:
            for trouble in self._book.open:
                if trouble.host:
                    attend_to(hosts.by_name.setdefault(trouble.host, Host(trouble.host)))
            for host in hosts.by_name.values():
                if host.falls or judging.is_known_down(host):
                    attend_to(host)
            self._follower.on_news = on_news
            try:
                while self._follower.hosts is hosts:
                    await asyncio.sleep(_TICK_S)
            finally:
                self._follower.on_news = None
                for task in tasks.values():
                    task.cancel()

    async def _attend(self, host: Host) -> None:
        pause_s = self._timing.least_step_s / 4
        while True:
            with sampling(host) as sample:
                if self._incident(host) or await self._confirm(host, sample):
                    await self._until_well(host, sample)
                    await self._book.close(Trouble("host", host.name), None if host.size else _NOTHING_LEFT)
                    host.presume_well()
                    return
            # Each inquiry costs the host a few requests, so one that only fails now and then gets ever fewer.
            await self._prober.until(host, lambda: _is_alarming(host), pause_s)
            is_undecided = judging.is_known_down(host)
            if not (is_undecided or await self._prober.until(host, lambda: host.falls, self._timing.longest_step_s)):
                return
            pause_s = min(2 * pause_s, self._timing.longest_step_s)

    async def _confirm(self, host: Host, sample: HostSample) -> bool:
        """Opens the incident if probes show that the host is down."""
        host.forget_dead_links(self._timing.memory_s)
        self.in_question.add(host.name)
        try:
            if self._follower.is_offline or await self._inquire(host, sample) != "down":
                return False
            # A notifier that is behind the log must not take old failures for the answers to its questions.
            if (await self._follower.caught_up()).outage or judging.finding(host, sample) != "down":
                return False
            await self._book.report(Trouble("host", host.name), _symptoms(host, judging.affected(host, sample)))
            return True
        finally:
            self.in_question.discard(host.name)
            host.falls = host.falls_in_a_row = 0

    async def _inquire(self, host: Host, sample: HostSample) -> judging.Finding | None:
        asked = 0
        while (found := judging.finding(host, sample)) is None and asked < judging.MOST_PROBES:
            unheard = any_of(host.up - sample.held, judging.PROBES_AT_ONCE)
            # Those that are down already can confirm that the host still is, or show that it is back.
            needs_down = judging.is_known_down(host) or not unheard
            some = unheard + any_of(host.down, judging.CONFIRMATIONS if needs_down else 0)
            if not some or not await self._prober.probe(host, sample, some, lambda: judging.finding(host, sample)):
                break
            asked += len(some)
        if found == "out-of-date":
            host.presume_well()
        return found

    async def _until_well(self, host: Host, outage: HostSample) -> None:
        """`outage` has gathered the probes since the suspicion, or since this notifier took over."""
        incident = self._incident(host)
        assert incident is not None
        opened = time.monotonic() - max((datetime.now(UTC) - incident.opened_at).total_seconds(), 0)
        healthy = relapses = 0
        is_estimating = bool(outage.failures)
        while host.size and healthy < judging.HEALTHY_CHECKS:
            with sampling(host) as sample:
                if healthy:
                    await self._prober.until(host, lambda: not host.size, self._timing.step_after(relapses))
                else:
                    wait_s = self._timing.wait_while_down(time.monotonic() - opened)
                    await asyncio.sleep(wait_s / 8)
                    await self._prober.until(host, lambda: sample.recovered or not host.size, wait_s * 7 / 8)
                if await self._check(host, sample, is_likely_down=not (healthy or sample.held)):
                    healthy += 1
                    continue
            healthy, relapses = 0, relapses + bool(healthy)
            # Once it has begun to recover, a lower count would understate the outage.
            is_estimating = is_estimating and not outage.recovered
            incident = self._incident(host) or incident
            count = judging.affected(host, outage) if is_estimating else max(incident.affected, _fresh(host, outage))
            if count != incident.affected and host.size:
                await self._book.report(Trouble("host", host.name), Symptoms(incident.message, count, incident.outcome))

    async def _check(self, host: Host, sample: HostSample, *, is_likely_down: bool) -> bool:
        if is_likely_down:
            # One request is enough to see that nothing has changed.
            await self._prober.probe(host, sample, any_of(host.down or host.up, 1))
            if not any(sample.answers.values()):
                return False
        asked = any_of([*host.up, *host.down], judging.PROBES_IN_A_CHECK)
        await self._prober.probe(host, sample, asked)
        await self._follower.caught_up()
        return judging.is_healthy(host, sample, asked)

    def _incident(self, host: Host) -> Incident | None:
        return self._book.open.get(Trouble("host", host.name))


def _is_alarming(host: Host) -> bool:
    return host.falls_in_a_row >= _ALARMING_FALLS or (host.falls > 0 and judging.is_known_down(host))


def _fresh(host: Host, outage: HostSample) -> int:
    """After a restart, `down` may hold links that were dead before the outage."""
    return len(host.down) if outage.fell else 0


def _symptoms(host: Host, affected: int) -> Symptoms:
    failure = host.last_failure
    assert failure is not None
    return Symptoms(failure.message or failure.outcome, affected, failure.outcome)
