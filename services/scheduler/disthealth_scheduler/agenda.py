"""Which jobs to hand out now. It does no I/O: the time and all news are passed in.

A job holds one of its host's slots from the moment it is handed out until it is answered, or until no
worker has named it for LOST_S.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from disthealth_core.http.host_queue import HostQueue
from disthealth_core.messages.jobs import LOST_S, START_S, Heartbeat, ImportJob, Job, ProbeJob
from disthealth_core.urls import host_of
from disthealth_rollup.fold.record import Record
from disthealth_scheduler.timetable import Timetable
from disthealth_scheduler.timing import Policy, import_due, known_of, paused_until, probe_due

_WORKER_SILENT_S = 3.0
# Moving a million due distributions at once would hold up the lease.
_QUEUED_PER_ROUND = 5000


@dataclass
class _RunningJob:
    distribution: str
    host: str
    heard_at: float


@dataclass
class _JobQueue:
    """One kind of job: due later, due now and waiting for its host, or handed out."""

    queue: HostQueue[str]
    timetable: Timetable = field(default_factory=Timetable)
    # Waiting or handed out, and so not in the timetable.
    under_way: set[str] = field(default_factory=set)
    out: dict[str, _RunningJob] = field(default_factory=dict)
    # Each worker's capacity, and when it was last heard.
    workers: dict[str, tuple[int, float]] = field(default_factory=dict)

    def room(self, now: float) -> int:
        self.workers = {name: worker for name, worker in self.workers.items() if now - worker[1] < _WORKER_SILENT_S}
        return sum(capacity for capacity, _ in self.workers.values()) - len(self.out)


class Agenda:
    def __init__(self, records: Mapping[str, Record], policy: Policy, new_id: Callable[[], str]) -> None:
        self._records, self._policy, self._new_id = records, policy, new_id
        # The probes' queue counts every request to a host, downloads too.
        self._probes, self._imports = _JobQueue(HostQueue(policy.per_host)), _JobQueue(HostQueue(1))
        self._forced: set[str] = set()
        self._attempted_at: dict[str, float] = {}
        # A heartbeat that was sent just before its job ended can arrive just after.
        self._ended: deque[str] = deque(maxlen=4096)
        self._last_import_at = 0.0

    def review(self, distribution: str, now: float) -> None:
        """Plan a distribution anew, after any event about it."""
        record = self._records.get(distribution)
        if record is None:
            self._probes.timetable.set(distribution, None)
            self._imports.timetable.set(distribution, None)
            return
        if (until := paused_until(record, self._policy)) and until > now:
            self._probes.queue.pause(_host(record), until)
        if distribution not in self._probes.under_way:
            # A producer's clock that runs ahead must not put a probe off for long.
            due = min(probe_due(record, self._policy), now + 2 * self._policy.interval_s)
            self._probes.timetable.set(distribution, 0.0 if distribution in self._forced else due)
        if distribution not in self._imports.under_way:
            attempted_at = self._attempted_at.get(distribution, 0.0)
            self._imports.timetable.set(distribution, import_due(record, self._policy, attempted_at))

    def recheck(self, distribution: str, now: float) -> None:
        """Probe it next, and read its bytes. A probe that is running saw it too early to count."""
        if record := self._records.get(distribution):
            self._forced.add(distribution)
            if not any(job.distribution == distribution for job in self._probes.out.values()):
                self._probes.under_way.add(distribution)
                self._probes.timetable.set(distribution, None)
                self._probes.queue.put(_host(record), distribution, first=True)

    def redeclared(self, distribution: str) -> None:
        """A running probe has the old declaration, and its event will hide that there is a new one."""
        record = self._records.get(distribution)
        if record and record.redeclared and distribution in self._probes.under_way:
            self._forced.add(distribution)

    def hear(self, heartbeat: Heartbeat, now: float) -> None:
        line = {"probe": self._probes, "importer": self._imports}.get(heartbeat.service)
        if line is None:
            return
        line.workers[heartbeat.instance] = heartbeat.capacity, now
        for claim in heartbeat.claims:
            if claim.job in line.out:
                line.out[claim.job].heard_at = now
            elif claim.job not in self._ended:
                # An earlier scheduler's job, which loads its host all the same.
                line.queue.occupy(claim.host)
                self._note_out(line, claim.job, _RunningJob(claim.distribution, claim.host, now))

    def answered(self, job: str, now: float, retry_after_s: float | None = None) -> None:
        """`retry_after_s` is for a download that met a 429. A probe's is in its event."""
        self._ended.append(job)
        if job in self._imports.out:
            if retry_after_s:
                self._probes.queue.pause(self._imports.out[job].host, now + min(retry_after_s, self._policy.interval_s))
            self._attempted_at[self._imports.out[job].distribution] = now
            self._end(self._imports, job, now)
        elif job in self._probes.out:
            self._end(self._probes, job, now)

    def imported(self, distribution: str) -> None:
        """The log now knows of the attempt."""
        self._attempted_at.pop(distribution, None)

    def give_up_on_lost(self, now: float) -> None:
        """Jobs that no worker has named for LOST_S become due again."""
        for line in (self._probes, self._imports):
            for job in [job for job, out in line.out.items() if now - out.heard_at >= LOST_S]:
                self._end(line, job, now)

    def jobs(self, now: float) -> list[Job]:
        self.give_up_on_lost(now)
        for line in (self._probes, self._imports):
            for distribution in line.timetable.take_due(now, _QUEUED_PER_ROUND):
                line.under_way.add(distribution)
                line.queue.put(_host(self._records[distribution]), distribution)
        return [*self._probe_jobs(now), *self._import_jobs(now)]

    def backlog(self) -> dict[str, int]:
        return {"probe": len(self._probes.queue), "importer": len(self._imports.queue)}

    def _probe_jobs(self, now: float) -> Iterator[Job]:
        line = self._probes
        room = line.room(now)
        while room > 0 and (taken := line.queue.take(now)):
            host, distribution = taken
            record, is_forced = self._records.get(distribution), distribution in self._forced
            # While it waited, it may have been withdrawn, or probed ahead of its turn.
            if record is None or distribution not in line.under_way:
                self._pass_over(line, host, distribution, now)
                continue
            self._forced.discard(distribution)
            known = known_of(record)
            job = ProbeJob(
                id=self._new_id(),
                distribution=distribution,
                declaration=replace(record.declaration, datasets=(), warnings=()),
                start_by=now + START_S,
                known=replace(known, judged=False) if is_forced else known,
                grace_s=self._policy.grace_s,
            )
            self._note_out(line, job.id, _RunningJob(distribution, host, now))
            room -= 1
            yield job

    def _import_jobs(self, now: float) -> Iterator[Job]:
        line = self._imports
        room = line.room(now)
        # While the probes have more than they can do, imports only trickle.
        if self._probes.queue and self._probes.room(now) <= 0:
            room = min(room, int(now - self._last_import_at))
        while room > 0 and (taken := line.queue.take(now)):
            host, distribution = taken
            record = self._records.get(distribution)
            due = import_due(record, self._policy, self._attempted_at.get(distribution, 0.0)) if record else None
            if not (record and record.last_ok and record.last_ok.syntax) or due is None or due > now:
                self._pass_over(line, host, distribution, now)
            elif not self._probes.queue.has_room(host):
                line.queue.pause(host, now + 0.25)
                line.queue.put(host, distribution, first=True)
                line.queue.release(host)
            else:
                job = ImportJob(
                    id=self._new_id(),
                    distribution=distribution,
                    declaration=replace(record.declaration, datasets=(), warnings=()),
                    start_by=now + START_S,
                    syntax=record.last_ok.syntax,
                )
                self._note_out(line, job.id, _RunningJob(distribution, host, now))
                room, self._last_import_at = room - 1, now
                yield job

    def _note_out(self, line: _JobQueue, job: str, out: _RunningJob) -> None:
        line.out[job] = out
        line.under_way.add(out.distribution)
        line.timetable.set(out.distribution, None)
        if line is self._imports:
            self._probes.queue.occupy(out.host)

    def _end(self, line: _JobQueue, job: str, now: float) -> None:
        out = line.out.pop(job)
        if line is self._imports:
            self._probes.queue.release(out.host)
        self._pass_over(line, out.host, out.distribution, now)

    def _pass_over(self, line: _JobQueue, host: str, distribution: str, now: float) -> None:
        line.queue.release(host)
        line.under_way.discard(distribution)
        self.review(distribution, now)


def _host(record: Record) -> str:
    return host_of(record.declarations[0].url)
