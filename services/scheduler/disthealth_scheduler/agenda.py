"""Which jobs to hand out now. It touches no socket and reads no clock: the time and all news are passed in."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from disthealth_core.http.policy import Policy, Terms
from disthealth_core.messages.events import Event, ImportReport, Probed, Registered
from disthealth_core.messages.jobs import Heartbeat, ImportJob, ProbeJob
from disthealth_scheduler.downloads import Downloads
from disthealth_scheduler.host_queue import HostQueue
from disthealth_scheduler.plan import Plan, Reparse, is_without_request
from disthealth_scheduler.probes import Demand, Probes
from disthealth_scheduler.projection import Projection, Replanned
from disthealth_scheduler.running import Series

# A heartbeat that was sent just before its job ended can arrive just after.
_REMEMBERED_JOBS = 4096
_PLANS_PER_PAGE = 500
# A catalogue is being listed while this many distributions are registered within this time, and more keep coming.
_LISTED, _LISTED_WITHIN_S, _LISTING_PAUSE_S = 500, 2.0, 0.4
# Probes then trickle once this many wait. The trickle is twice what a million distributions need at one probe a day.
_LONG_QUEUE, _TRICKLE_PER_S = 10_000, 25


class Jobs(NamedTuple):
    probes: list[list[ProbeJob]]
    imports: list[ImportJob]


class Answer(NamedTuple):
    """What a probe's event did to its plan."""

    before: Plan
    after: Plan
    # When its job was handed out, if that was still running.
    handed_at: float | None


class Agenda:
    def __init__(self, projection: Projection, new_id: Callable[[], str], now: float) -> None:
        self.projection = projection
        self._queue: HostQueue[str] = HostQueue(projection.schedule.per_host)
        self._downloads = Downloads(projection, self._queue, new_id)
        self.probes = Probes(projection, self._queue, self._downloads, new_id, now)
        self._ended: deque[str] = deque(maxlen=_REMEMBERED_JOBS)
        self._last_probe_at = self._last_import_at = now
        self._registered_at: deque[float] = deque(maxlen=_LISTED)
        for host in projection.hosts:
            self._obey(host, now)

    def apply(self, event: Event, now: float) -> Answer | None:
        """Take an event that has just been logged."""
        changes = self.projection.apply(event, now)
        for change in changes:
            self._take(change, now)
        if isinstance(event, Registered):
            self._registered_at.append(now)
        if not isinstance(event, Probed) or is_without_request(event):
            return None
        self.job_ended(event.data.job)
        running, met = self.probes.logged(event.subject, event.data.job)
        before, plan = changes[0] if changes else (None, None)
        if before is None or plan is None:
            return None
        if met == Demand.FROM_NOTHING:
            self._downloads.demand(plan, now)
        return Answer(before, plan, running.handed_at if running else None)

    def follow_policy(self, policy: Policy, applied: Policy | None, now: Callable[[], float]) -> Iterator[None]:
        """Plan anew and probe again what a change of the policy concerns. It yields after each page of plans."""
        self.projection.policy = policy
        for page in self.projection.plans.pages(_PLANS_PER_PAGE):
            for plan in page:
                url = plan.record.declarations[0].url
                terms = policy.terms(url)
                self._take(self.projection.amend(plan), now())
                if was_probed_on_other_terms(plan, terms) or (applied and applied.terms(url) != terms):
                    self.probes.demand(plan, Demand.READ_START, first=False)
            yield

    def job_ended(self, job: str | None) -> None:
        if job:
            self._ended.append(job)

    def download_ended(self, outcome: ImportReport, now: float) -> None:
        self.job_ended(outcome.job)
        if outcome.job and (running := self._downloads.running.answered(outcome.job)):
            for change in self.projection.download_ended(running.distribution, outcome, now):
                self._take(change, now)
            self._downloads.ended(running, now)

    def hear(self, heartbeat: Heartbeat, now: float) -> None:
        running = {"probe": self.probes.running, "importer": self._downloads.running}.get(heartbeat.service)
        if running is None:
            return
        running.hear(heartbeat.instance, heartbeat.capacity, now)
        for job in reversed(heartbeat.dropped):
            self.probes.dropped(job)
        for claim in heartbeat.claims:
            if claim.job in running.jobs:
                running.jobs[claim.job].heard_at = now
            elif claim.job not in self._ended:
                # An earlier scheduler's job, which loads its hosts all the same.
                plan = self.projection.plans.get(claim.distribution)
                hosts = plan.hosts if plan else (claim.host,)
                if running is self._downloads.running:
                    self._downloads.start(claim.job, claim.distribution, hosts, now)
                else:
                    running.start(claim.job, claim.distribution, Series(hosts), now)
                    for host in hosts:
                        self._queue.occupy(host)

    def demand(self, distribution: str, demand: Demand) -> None:
        if plan := self.projection.plans.get(distribution):
            self.probes.demand(plan, demand)

    def give_up_on_lost(self, now: float) -> None:
        self.probes.give_up_on_lost(now)
        self._downloads.give_up_on_lost(now)

    def jobs(self, now: float, *, with_imports: bool = True) -> Jobs:
        self.give_up_on_lost(now)
        # At full speed, probes would take most of the processor, and the listing would take as long as they do.
        yields = len(self._queue) >= _LONG_QUEUE and self._is_listing(now)
        trickle = int(min(now - self._last_probe_at, 1) * _TRICKLE_PER_S) if yields else None
        if probes := list(self.probes.jobs(now, trickle)):
            self._last_probe_at = now
        most = self._downloads.running.room(now) if with_imports else 0
        # While the probes have more than they can do, imports only trickle.
        if yields or (self._queue and self.probes.running.room(now) <= 0):
            most = min(most, int(now - self._last_import_at))
        if imports := list(self._downloads.jobs(now, most)):
            self._last_import_at = now
        return Jobs(probes, imports)

    def next_probe(self, distribution: str, now: float) -> float | None:
        plan = self.projection.plans.get(distribution)
        if plan is None:
            return None
        due = now if self.probes.is_demanded(distribution) else plan.probe_due
        return max(now, due, *(self._queue.paused_until(host) for host in plan.hosts))

    def can_be_asked(self, host: str, by: float) -> bool:
        return self._queue.paused_until(host) <= by

    def is_probing(self, now: float) -> bool:
        return self.probes.running.capacity(now) > 0 and not self.probes.running.keeps_losing(now)

    def backlog(self) -> dict[str, int]:
        return {"probe": len(self._queue), "importer": self._downloads.backlog()}

    def trouble(self, now: float) -> str | None:
        importers = self._downloads.running
        of_probes = self.probes.running.trouble(now, has_due=bool(self._queue))
        # A deployment may leave the deep parses to an outside importer, and run none of ours.
        of_imports = importers.trouble(now, has_due=importers.had_worker and self._downloads.backlog() > 0)
        return of_probes or of_imports

    def _is_listing(self, now: float) -> bool:
        times = self._registered_at
        return len(times) == _LISTED and now - times[0] < _LISTED_WITHIN_S and now - times[-1] < _LISTING_PAUSE_S

    def _take(self, change: Replanned, now: float) -> None:
        before, plan = change
        if plan is None:
            self.probes.forget(before.record.id if before else "")
            return
        for host in plan.hosts:
            self._obey(host, now)
        self.probes.planned(before, plan)
        self._downloads.planned(before, plan, now)
        if before and plan.record.id in self._downloads.running and _was_replaced(before, plan):
            self._downloads.demand(plan, now)

    def _obey(self, name: str, now: float) -> None:
        if host := self.projection.hosts.get(name):
            self._queue.set_pace(name, host.pace_s)
            if host.paused_until > now:
                self._queue.pause(name, host.paused_until)


def was_probed_on_other_terms(plan: Plan, terms: Terms) -> bool:
    """The policy may have changed while no scheduler ran."""
    seen = plan.newest
    if seen is None:
        return False
    was_skipped = seen.reason == "skipped"
    return (was_skipped, seen.excused, bool(seen.note)) != (terms.skip, terms.excuse, bool(terms.note))


def _was_replaced(before: Plan, plan: Plan) -> bool:
    """A parse that is running will give its verdict on the old bytes, under a fingerprint that still counts."""
    has_new_dates = plan.reparse is Reparse.AT_ONCE and plan.called_at != before.called_at
    return has_new_dates or (plan.record.start_drifts and not before.record.start_drifts)
