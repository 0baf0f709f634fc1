"""Which probes to hand out now.

A distribution may stand in the queue twice, or no longer be due when its turn comes. Each is looked
up when it is taken, so none is probed twice at once.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import islice

from msgspec.structs import replace

from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.jobs import ProbeJob
from disthealth_core.messages.observations import Observation
from disthealth_scheduler.cache import Sweep
from disthealth_scheduler.downloads import Downloads
from disthealth_scheduler.host_queue import HostQueue
from disthealth_scheduler.known import known_of
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.running import RunningJob, RunningJobs, Series
from disthealth_scheduler.timing import is_long_overdue

# Passing over a long run of entries must not hold up the lease.
_LOOKUPS_PER_ROUND, _PASSED_OVER_PER_ROUND = 5000, 500
# The event that says that a distribution was passed over must be in the log before that of its probe.
_PAUSE_LEFT_S = 0.25
# An export's turn waits half an interval for its download, and at least this long.
_LEAST_PATIENCE_S = 3.0
# A series is meant to take this long, which is well within the time that its last job has to start.
_SERIES_S, _LONGEST_SERIES = 0.5, 16


class Demand(IntEnum):
    """What is asked of a probe out of its turn. Each includes those before it."""

    PROBE = 1
    READ_START = 2
    FROM_NOTHING = 3


class Probes:
    def __init__(
        self, projection: Projection, queue: HostQueue[str], downloads: Downloads, new_id: Callable[[], str], now: float
    ) -> None:
        self._projection, self._queue, self._downloads, self._new_id = projection, queue, downloads, new_id
        self._plans, self._schedule = projection.plans, projection.schedule
        self.running, self._sweep = RunningJobs("probe"), Sweep(projection.plans, "probe")
        self._demands: dict[str, Demand] = {}
        # What was demanded of a probe whose result is not in the log yet.
        self._being_met: dict[str, Demand] = {}
        # Their failure is not logged yet, or will not be since we are offline.
        self._withheld: set[str] = set()
        # Hosts and distributions that `passed_over` has yet to look at, and when it starts anew.
        self._behind_pauses: Iterator[tuple[str, str]] = iter(())
        self._next_look_at = 0.0
        # Exports whose turn a download is to take. They are queued again now and then, in case it does not.
        self._left_to_downloads: set[str] = set()
        self._started_at = self._requeue_at = now

    def planned(self, before: Plan | None, plan: Plan) -> None:
        distribution = plan.record.id
        if distribution in self.running or distribution in self._withheld:
            # Its probe has the old declaration, and that probe's event will hide that there is a new one.
            if before and plan.record.redeclared and before.record.declarations != plan.record.declarations:
                self.demand(plan, Demand.READ_START)
        elif (before is None or before.probe_due != plan.probe_due) and self._sweep.has_passed(plan.probe_due):
            self._queue.put(plan.host, distribution)

    def demand(self, plan: Plan, demand: Demand, *, first: bool = True) -> None:
        """A probe that is running began too early to count, so another follows it."""
        distribution = plan.record.id
        self._demands[distribution] = max(demand, self._demands.get(distribution, demand))
        self._queue.put(plan.host, distribution, first=first)

    def logged(self, distribution: str, job: str | None) -> tuple[RunningJob | None, Demand | None]:
        """Gives the job that the event answers if it was still running, and what was demanded of it."""
        running = self.running.answered(job) if job else None
        if running is None and distribution not in self._withheld:
            return None, None
        met = self._being_met.pop(distribution, None)
        self._release(running)
        self.resume(distribution)
        return running, met

    def withhold(self, job: str) -> None:
        """Free the job's slots, and probe its distribution no more until `logged` or `resume`."""
        if running := self.running.answered(job):
            self._withheld.add(running.distribution)
            self._release(running)

    def resume(self, distribution: str, *, first: bool = False) -> None:
        """Its probe is over. If that left no event, it is as due as it was."""
        self._withheld.discard(distribution)
        if (unmet := self._being_met.pop(distribution, None)) and unmet > self._demands.get(distribution, 0):
            self._demands[distribution] = unmet
        if plan := self._plans.get(distribution):
            is_demanded = distribution in self._demands
            if is_demanded or self._sweep.has_passed(plan.probe_due):
                self._queue.put(plan.host, distribution, first=first or is_demanded)

    def resume_all(self) -> None:
        for distribution in list(self._withheld):
            self.resume(distribution)

    def forget(self, distribution: str) -> None:
        self._demands.pop(distribution, None)
        self._being_met.pop(distribution, None)
        self._withheld.discard(distribution)

    def is_demanded(self, distribution: str) -> bool:
        return distribution in self._demands

    def is_under_way(self, distribution: str) -> bool:
        """A probe of it is asked for or running, or its failure is not in the log yet."""
        return distribution in self._demands or distribution in self.running or distribution in self._withheld

    def dropped(self, job: str) -> None:
        """Its series was cut short, so it gets its place back."""
        if running := self.running.answered(job):
            self._release(running)
            self.resume(running.distribution, first=True)

    def give_up_on_lost(self, now: float) -> None:
        for running in self.running.take_lost(now):
            self._release(running)
            self.resume(running.distribution)

    def jobs(self, now: float, most: int | None = None) -> Iterator[list[ProbeJob]]:
        """Each list is a series: its jobs run one after the other, in one slot of their host and of a worker.

        With `most`, there are no more jobs than that, each in a series of its own.
        """
        for due in self._sweep.newly_due(now):
            self._queue.put(due.host, due.distribution)
        if now >= self._requeue_at:
            self._requeue(now)
        room = self.running.room(now) if most is None else min(self.running.room(now), most)
        for _ in range(_LOOKUPS_PER_ROUND):
            if room <= 0 or (taken := self._queue.take(now)) is None:
                return
            taken_from, distribution = taken
            plan = self._to_probe(distribution, now)
            others = [host for host in plan.hosts if host != taken_from] if plan else []
            full = next((host for host in others if not self._queue.has_room(host)), None)
            if plan and full is None:
                for host in others:
                    self._queue.occupy(host)
                yield self._series(plan, (taken_from, *others), now, _LONGEST_SERIES if most is None else 1)
                room -= 1
                continue
            self._queue.release(taken_from)
            if full is not None:
                # It is redirected, and needs room at both ends. It now waits at the end that has none.
                self._queue.put(full, distribution, first=distribution in self._demands)

    def passed_over(self, now: float) -> Iterator[tuple[str, ProbeReport]]:
        """What to log of those that a host's pause keeps from being probed, since no state may outlive its evidence."""
        if not (some := list(islice(self._behind_pauses, _PASSED_OVER_PER_ROUND))) and now >= self._next_look_at:
            self._next_look_at = now + max(self._schedule.interval_s / 24, _PAUSE_LEFT_S)
            paused = [name for name, host in self._projection.hosts.items() if host.paused_until > now]
            self._behind_pauses = ((host, one) for host in paused for one in self._queue.waiting(host))
            some = list(islice(self._behind_pauses, _PASSED_OVER_PER_ROUND))
        for host, distribution in some:
            plan = self._wanted(distribution, now) if self._queue.paused_until(host) > now + _PAUSE_LEFT_S else None
            if plan and plan.newest and is_long_overdue(plan, self._projection.schedule_of(plan), now):
                self._projection.amend(plan, passed_over_at=now)
                message = f"It was not requested, because {host} keeps asking for a pause."
                seen = Observation(
                    outcome="rate-limited", message=message, excused=plan.newest.excused, note=plan.newest.note
                )
                yield distribution, ProbeReport(observation=seen, grace_s=self._schedule.grace_s)

    def _wanted(self, distribution: str, now: float) -> Plan | None:
        if distribution in self.running or distribution in self._withheld:
            return None
        plan = self._plans.get(distribution)
        return plan if plan and (plan.probe_due <= now or distribution in self._demands) else None

    def _to_probe(self, distribution: str, now: float) -> Plan | None:
        plan = self._wanted(distribution, now)
        if plan and self._is_left_to_download(plan, now):
            self._left_to_downloads.add(distribution)
            return None
        return plan

    def _is_left_to_download(self, plan: Plan, now: float) -> bool:
        if plan.import_due is None or plan.record.id in self._demands:
            return False
        patience_s = max(self._projection.schedule_of(plan).interval_s / 2, _LEAST_PATIENCE_S)
        return self._downloads.will_see(plan, now, is_late=now > max(plan.probe_due, self._started_at) + patience_s)

    def _requeue(self, now: float) -> None:
        self._requeue_at = now + min(max(self._schedule.interval_s / 24, 0.25), 60.0)
        while self._left_to_downloads:
            if plan := self._wanted(self._left_to_downloads.pop(), now):
                self._queue.put(plan.host, plan.record.id)

    def _series(self, first: Plan, hosts: tuple[str, ...], now: float, longest: int) -> list[ProbeJob]:
        """A quick host would otherwise wait most of the time for a result to be logged and the next job sent."""
        host, is_demanded = self._projection.hosts.get(first.host), first.record.id in self._demands
        jobs = [self._job(first, series := Series(hosts), now)]
        if host and host.probe_s and len(hosts) == 1 and not is_demanded:
            length = min(int(_SERIES_S / host.probe_s), longest)
            for distribution in self._queue.take_more(first.host, length - 1):
                if (plan := self._to_probe(distribution, now)) and plan.hosts == hosts:
                    jobs.append(self._job(plan, series, now))
                elif plan:
                    self._queue.put(plan.host, distribution, first=True)
        for name in hosts:
            self._queue.start_pace(name, now)
        return jobs

    def _job(self, plan: Plan, series: Series, now: float) -> ProbeJob:
        distribution, known = plan.record.id, known_of(plan)
        if demand := self._demands.pop(distribution, None):
            self._being_met[distribution] = demand
        if demand == Demand.FROM_NOTHING:
            known = known_of(plan, from_nothing=True)
        elif demand == Demand.READ_START:
            known = replace(known, judged=False)
        job = ProbeJob(
            id=self._new_id(),
            distribution=distribution,
            declaration=plan.record.declaration,
            follows=series.jobs > 0,
            known=known,
            grace_s=self._schedule.grace_s,
        )
        self.running.start(job.id, distribution, series, now)
        return job

    def _release(self, running: RunningJob | None) -> None:
        for host in running.series.hosts if running and not running.series.jobs else ():
            self._queue.release(host)
