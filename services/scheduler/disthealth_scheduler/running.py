"""The jobs of one kind that are handed out, and the workers that can take more."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from disthealth_core.messages.jobs import LOST_S

_WORKER_SILENT_S = 3.0
# Long enough for a worker that was killed to be started again.
_NO_WORKER_S = 10.0


@dataclass(slots=True)
class Series:
    """Jobs that run one after the other. They hold one slot at each of the hosts until the last has ended."""

    hosts: tuple[str, ...]
    # How many have not ended.
    jobs: int = 0


@dataclass(slots=True)
class RunningJob:
    distribution: str
    series: Series
    handed_at: float
    heard_at: float


class RunningJobs:
    """A job runs from the moment it is handed out until it is answered, or until no worker has named it for LOST_S."""

    def __init__(self, service: str) -> None:
        self._service = service
        self.jobs: dict[str, RunningJob] = {}
        self._job_of: dict[str, str] = {}
        self._series, self._look_for_lost_at = 0, -math.inf
        # Each worker's capacity, and when it was last heard.
        self._workers: dict[str, tuple[int, float]] = {}
        self.had_worker = False
        self._unattended_since = math.inf
        # The first and the last loss of a job since one was answered.
        self._first_loss, self._last_loss = math.inf, -math.inf

    def __contains__(self, distribution: str) -> bool:
        return distribution in self._job_of

    def hear(self, worker: str, capacity: int, now: float) -> None:
        self._workers[worker], self.had_worker = (capacity, now), True

    def capacity(self, now: float) -> int:
        self._workers = {name: one for name, one in self._workers.items() if now - one[1] < _WORKER_SILENT_S}
        return sum(capacity for capacity, _ in self._workers.values())

    def room(self, now: float) -> int:
        return self.capacity(now) - self._series

    def start(self, job: str, distribution: str, series: Series, now: float) -> None:
        self.jobs[job], self._job_of[distribution] = RunningJob(distribution, series, now, now), job
        self._series += not series.jobs
        series.jobs += 1

    def answered(self, job: str) -> RunningJob | None:
        if job not in self.jobs:
            return None
        self._first_loss, self._last_loss = math.inf, -math.inf
        return self._end(job)

    def take_lost(self, now: float) -> Iterator[RunningJob]:
        if now < self._look_for_lost_at:
            return
        self._look_for_lost_at = min((running.heard_at for running in self.jobs.values()), default=now) + LOST_S
        for job in [job for job, running in self.jobs.items() if now - running.heard_at >= LOST_S]:
            self._first_loss, self._last_loss = min(self._first_loss, now), now
            yield self._end(job)

    def keeps_losing(self, now: float) -> bool:
        """One worker's death loses jobs once. When those handed out after that are lost too, more is wrong."""
        return self._last_loss - self._first_loss >= LOST_S and now - self._last_loss < 3 * LOST_S

    def trouble(self, now: float, *, has_due: bool) -> str | None:
        """Why work that is due is not being done."""
        self._unattended_since = min(self._unattended_since, now) if has_due and not self.capacity(now) else math.inf
        if now - self._unattended_since > _NO_WORKER_S:
            return f"Work is due, and no {self._service} service is running."
        if self.keeps_losing(now):
            silent_s = now - self._first_loss + LOST_S
            return f"Work is due, and the {self._service} service has reported none of it for {silent_s:.0f} s."
        return None

    def _end(self, job: str) -> RunningJob:
        running = self.jobs.pop(job)
        running.series.jobs -= 1
        self._series -= not running.series.jobs
        if self._job_of.get(running.distribution) == job:
            del self._job_of[running.distribution]
        return running
