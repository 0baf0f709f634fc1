"""Which probes to hand out now.

A distribution may stand in the queue twice, or no longer be due when its turn comes. Each is looked
up when it is taken, so none is probed twice at once.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum

from msgspec.structs import replace

from disthealth_core.http.host_queue import HostQueue
from disthealth_core.messages.jobs import ProbeJob
from disthealth_scheduler.known import known_of
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.running import RunningJob, RunningJobs
from disthealth_scheduler.sweep import Sweep

# Passing over a long run of entries must not hold up the lease.
_LOOKUPS_PER_ROUND = 5000


class Demand(IntEnum):
    """What is asked of a probe out of its turn. Each includes those before it."""

    PROBE = 1
    READ_START = 2
    FROM_NOTHING = 3


class Probes:
    def __init__(self, projection: Projection, queue: HostQueue[str], new_id: Callable[[], str]) -> None:
        self._plans, self._schedule, self._queue, self._new_id = projection.plans, projection.schedule, queue, new_id
        self.running, self._sweep = RunningJobs("probe"), Sweep(projection.plans, "probe")
        self._demands: dict[str, Demand] = {}
        # What was demanded of a probe whose result is not in the log yet.
        self._being_met: dict[str, Demand] = {}
        # Their failure is not logged yet, or will not be since we are offline.
        self._withheld: set[str] = set()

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

    def resume(self, distribution: str) -> None:
        """Its probe is over. If that left no event, it is as due as it was."""
        self._withheld.discard(distribution)
        if (unmet := self._being_met.pop(distribution, None)) and unmet > self._demands.get(distribution, 0):
            self._demands[distribution] = unmet
        if plan := self._plans.get(distribution):
            is_demanded = distribution in self._demands
            if is_demanded or self._sweep.has_passed(plan.probe_due):
                self._queue.put(plan.host, distribution, first=is_demanded)

    def resume_all(self) -> None:
        for distribution in list(self._withheld):
            self.resume(distribution)

    def forget(self, distribution: str) -> None:
        self._demands.pop(distribution, None)
        self._being_met.pop(distribution, None)
        self._withheld.discard(distribution)

    def is_demanded(self, distribution: str) -> bool:
        return distribution in self._demands

    def give_up_on_lost(self, now: float) -> None:
        for running in self.running.take_lost(now):
            self._release(running)
            self.resume(running.distribution)

    def jobs(self, now: float) -> Iterator[ProbeJob]:
        for due in self._sweep.newly_due(now):
            self._queue.put(due.host, due.distribution)
        room = self.running.room(now)
        for _ in range(_LOOKUPS_PER_ROUND):
            if room <= 0 or (taken := self._queue.take(now)) is None:
                return
            taken_from, distribution = taken
            plan = self._wanted(distribution, now)
            others = [host for host in plan.hosts if host != taken_from] if plan else []
            full = next((host for host in others if not self._queue.has_room(host)), None)
            if plan and full is None:
                for host in others:
                    self._queue.occupy(host)
                yield self._job(plan, (taken_from, *others), now)
                room -= 1
                continue
            self._queue.release(taken_from)
            if full is not None:
                # It is redirected, and needs room at both ends. It now waits at the end that has none.
                self._queue.put(full, distribution, first=distribution in self._demands)

    def _wanted(self, distribution: str, now: float) -> Plan | None:
        if distribution in self.running or distribution in self._withheld:
            return None
        plan = self._plans.get(distribution)
        return plan if plan and (plan.probe_due <= now or distribution in self._demands) else None

    def _job(self, plan: Plan, hosts: tuple[str, ...], now: float) -> ProbeJob:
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
            known=known,
            grace_s=self._schedule.grace_s,
        )
        self.running.start(job.id, distribution, hosts, now)
        for host in hosts:
            self._queue.start_pace(host, now)
        return job

    def _release(self, running: RunningJob | None) -> None:
        for host in running.hosts if running else ():
            self._queue.release(host)
