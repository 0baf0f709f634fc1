"""Which deep parses to hand out now: one at a time for each host, smallest first, within its daily budget."""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterator

from disthealth_core.messages.jobs import ImportJob
from disthealth_core.settings import DAY_S
from disthealth_core.text import counted, in_bytes
from disthealth_scheduler.cache import Sweep
from disthealth_scheduler.host_queue import HostQueue
from disthealth_scheduler.known import known_of
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.projection import Projection
from disthealth_scheduler.running import RunningJob, RunningJobs, Series
from disthealth_scheduler.timing import REPORTED_IN_S, can_be_parsed, download_serves_as_probe

# An entry is its rank in hexadecimal and then the id, which takes half the memory of a pair.
_RANK_DIGITS = 16
_FIRST, _UNKNOWN_SIZE = 0, 2**63
# A file larger than this share of the budget waits until the sizes of its host's other files are known.
_SMALL_SHARE = 0.01
_LOOK_AGAIN_S = 0.25
# A reservation lapses unless the next look renews it, so one that is of no use soon gives the probes their slot back.
_RESERVED_S = 2 * _LOOK_AGAIN_S

log = logging.getLogger("disthealth.scheduler")


class Downloads:
    def __init__(self, projection: Projection, slots: HostQueue[str], new_id: Callable[[], str]) -> None:
        """`slots` is the probes' queue, which counts every request to a host."""
        self._projection, self._schedule, self._slots, self._new_id = projection, projection.schedule, slots, new_id
        self.running, self._sweep = RunningJobs("importer"), Sweep(projection.plans, "import")
        # A heap for each host that really answers. An entry may be there twice, or no longer be due.
        self._waiting: dict[str, list[str]] = {}
        self._turns = _Timetable()
        # Hosts at which a download that found no room has taken a slot ahead of the probes.
        self._reservations = _Timetable()
        self._downloading: Counter[str] = Counter()
        self._demanded: set[str] = set()
        self._out_of_budget: set[str] = set()

    def backlog(self) -> int:
        """Those that wait for tomorrow's budget are not due."""
        return sum(len(entries) for host, entries in self._waiting.items() if host not in self._out_of_budget)

    def planned(self, before: Plan | None, plan: Plan, now: float) -> None:
        if (before is None or before.import_due != plan.import_due) and self._sweep.has_passed(plan.import_due):
            self._enqueue(plan, now)

    def demand(self, plan: Plan, now: float) -> None:
        """Next, whatever the cooldown and the budget say."""
        if can_be_parsed(plan, self._projection.schedule_of(plan)):
            self._demanded.add(plan.record.id)
            self._enqueue(plan, now)

    def will_see(self, plan: Plan, now: float, *, is_late: bool) -> bool:
        """Whether a download makes the probe that is due needless. A late probe waits only for one that has begun."""
        if not download_serves_as_probe(plan, self._projection.schedule_of(plan), now):
            return False
        if plan.record.id in self.running or (plan.awaits_report and now < (plan.imported_at or 0) + REPORTED_IN_S):
            return True
        is_due = plan.import_due is not None and plan.import_due <= now
        return is_due and not is_late and self.running.capacity(now) > 0 and not self._lacks_budget_until(plan, now)

    def start(self, job: str, distribution: str, hosts: tuple[str, ...], now: float) -> None:
        self.running.start(job, distribution, Series(hosts), now)
        self._downloading[hosts[-1]] += 1
        for host in hosts:
            self._slots.occupy(host)
            self._slots.start_pace(host, now)

    def ended(self, running: RunningJob, now: float) -> None:
        self._downloading -= Counter(running.series.hosts[-1:])
        for host in running.series.hosts:
            self._slots.release(host)
        plan = self._projection.plans.get(running.distribution)
        if plan and (running.distribution in self._demanded or self._sweep.has_passed(plan.import_due)):
            self._enqueue(plan, now)
        if (host := running.series.hosts[-1]) in self._waiting:
            self._give_turn(host, now)

    def give_up_on_lost(self, now: float) -> None:
        for running in self.running.take_lost(now):
            self.ended(running, now)

    def jobs(self, now: float, most: int) -> Iterator[ImportJob]:
        for due in self._sweep.newly_due(now):
            if plan := self._projection.plans.get(due.distribution):
                self._enqueue(plan, now)
        room = min(most, self.running.room(now))
        while room > 0 and (host := self._turns.take_due(now)) is not None:
            if host not in self._downloading and (plan := self._next_of(host, now)):
                record, syntax = plan.record, known_of(plan).syntax
                assert syntax is not None
                job = ImportJob(
                    id=self._new_id(),
                    distribution=record.id,
                    declaration=record.declaration,
                    syntax=syntax,
                    known_digest=record.contents.digest if record.contents else None,
                )
                self._demanded.discard(record.id)
                self.start(job.id, record.id, plan.hosts, now)
                room -= 1
                yield job
        while (host := self._reservations.take_due(now)) is not None:
            self._slots.release(host)

    def _enqueue(self, plan: Plan, now: float) -> None:
        host, distribution = plan.hosts[-1], plan.record.id
        rank = _FIRST if distribution in self._demanded else _size_of(plan)
        if rank == _UNKNOWN_SIZE:
            # By their due times, or the same exports would be left out whenever the budget is short.
            rank += int(plan.import_due or 0)
        heapq.heappush(self._waiting.setdefault(host, []), f"{rank:0{_RANK_DIGITS}x}{distribution}")
        self._give_turn(host, now)

    def _give_turn(self, host: str, now: float) -> None:
        """Not before its pause is over: a probe then goes first, so a host with a pace gets the two by turns."""
        self._turns.set(host, max(now, self._slots.paused_until(host)))

    def _next_of(self, host: str, now: float) -> Plan | None:
        """Takes the host's smallest file if it may start now, or else gives the host a later turn."""
        entries = self._waiting.get(host, [])
        while entries:
            plan = self._wanted(entries[0][_RANK_DIGITS:], now)
            if plan and plan.hosts[-1] == host:
                if (later := self._held_until(plan, now)) is not None:
                    self._turns.set(host, later)
                    return None
                heapq.heappop(entries)
                return plan
            heapq.heappop(entries)
            if plan:
                self._enqueue(plan, now)
        self._waiting.pop(host, None)
        self._out_of_budget.discard(host)
        return None

    def _wanted(self, distribution: str, now: float) -> Plan | None:
        plan = self._projection.plans.get(distribution)
        # The policy may have changed since it was planned.
        if plan is None or plan.import_due is None or not self._projection.schedule_of(plan).deep:
            self._demanded.discard(distribution)
            return None
        is_due = plan.import_due <= now or distribution in self._demanded
        return plan if is_due and distribution not in self.running else None

    def _held_until(self, plan: Plan, now: float) -> float | None:
        hosts, budget, name = self._projection.hosts, self._schedule.deep_budget_bytes, plan.hosts[-1]
        if plan.record.id not in self._demanded:
            if tomorrow := self._lacks_budget_until(plan, now):
                self._note_out_of_budget(name)
                return tomorrow
            self._out_of_budget.discard(name)
            if _size_of(plan) > _SMALL_SHARE * budget and hosts[plan.host].never_probed:
                return now + _LOOK_AGAIN_S
        return None if self._finds_room(plan.hosts, now) else now + _LOOK_AGAIN_S

    def _lacks_budget_until(self, plan: Plan, now: float) -> float | None:
        """The file that starts while some budget is left may overdraw it, or a large file would never be parsed."""
        host = self._projection.hosts.get(plan.hosts[-1])
        if host and host.downloaded_bytes >= self._schedule.deep_budget_bytes and now < host.budget_since + DAY_S:
            return host.budget_since + DAY_S
        return None

    def _finds_room(self, hosts: tuple[str, ...], now: float) -> bool:
        """If not, it reserves the next slot to come free, which a probe would otherwise take every time."""
        for host in hosts:
            if self._reservations.cancel(host):
                self._slots.release(host)
        if all(map(self._slots.has_room, hosts)):
            return True
        for host in hosts:
            self._slots.occupy(host)
            self._reservations.set(host, now + _RESERVED_S)
        return False

    def _note_out_of_budget(self, host: str) -> None:
        if host not in self._out_of_budget:
            self._out_of_budget.add(host)
            # Entries that are never reached would otherwise pile up.
            entries = self._waiting[host] = sorted(set(self._waiting[host]))
            budget, files = in_bytes(self._schedule.deep_budget_bytes), counted(len(entries), "file")
            log.info("%s has used its %s of downloads for today (--deep-budget), with %s left.", host, budget, files)


class _Timetable:
    """Hosts by the time of their next turn."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        # A time that was replaced stays in the heap until it comes up.
        self._heap: list[tuple[float, str]] = []

    def set(self, host: str, due: float) -> None:
        """An earlier turn stands."""
        if host not in self._due or due < self._due[host]:
            self._due[host] = due
            heapq.heappush(self._heap, (due, host))
            if len(self._heap) > 2 * len(self._due) + 1000:
                self._heap = sorted((time, key) for key, time in self._due.items())

    def cancel(self, host: str) -> bool:
        """True if it had a turn."""
        return self._due.pop(host, None) is not None

    def take_due(self, now: float) -> str | None:
        while self._heap and self._heap[0][0] <= now:
            due, host = heapq.heappop(self._heap)
            if self._due.get(host) == due:
                del self._due[host]
                return host
        return None


def _size_of(plan: Plan) -> int:
    seen = plan.record.last_ok
    size = plan.record.declaration.size if seen is None or seen.size is None else seen.size
    return _UNKNOWN_SIZE if size is None else min(max(size, _FIRST + 1), _UNKNOWN_SIZE)
