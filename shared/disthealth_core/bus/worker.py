"""A worker's side of politeness: it makes requests only while the scheduler can know about them.

Its heartbeat lists its claims. Without contact with the bus for FENCE_S, or frozen that long, it drops
its jobs, which is before the scheduler gives their hosts' slots to others.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.dispatch import JobBatch
from disthealth_core.bus.heartbeat import HEARTBEAT_S, instance_name, send_heartbeat
from disthealth_core.bus.queues import Consumer
from disthealth_core.messages.jobs import FENCE_S, START_S, Claim, Heartbeat, Job
from disthealth_core.urls import host_of

J = TypeVar("J", bound=Job)
R = TypeVar("R")
_GATHER_S = 0.5


class Worker(Generic[J, R]):
    """`perform` makes a job's requests, and `report` stores the result.

    After a result for which `ends_series` holds, the jobs that follow it go back to the scheduler.
    """

    def __init__(
        self,
        bus: Bus,
        service: str,
        queue: ConsumerConfig,
        job_type: type[J],
        *,
        slots: int,
        perform: Callable[[J], Awaitable[R]],
        report: Callable[[J, R], Coroutine[Any, Any, None]],
        ends_series: Callable[[R], bool] = lambda _: False,
    ) -> None:
        self._bus, self._service, self._slots, self._perform, self._report = bus, service, slots, perform, report
        batch_type = JobBatch[job_type]  # type: ignore[valid-type]
        self._consumer = Consumer(bus, names.JOBS, queue, batch_type, self._take_all, slots)
        self._free = asyncio.Semaphore(slots)
        self._running: dict[str, tuple[J, asyncio.Timeout]] = {}
        self._fence_at, self._ends_series = asyncio.get_running_loop().time() + FENCE_S, ends_series
        self._dropped: list[str] = []

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._consumer.run())
            await self._consumer.started.wait()
            while True:
                await self._heartbeat()
                await asyncio.sleep(HEARTBEAT_S)

    async def _take_all(self, batch: JobBatch[J], _: Msg) -> None:
        # A scheduler that has not heard of this worker yet does not count on it either.
        if not (start_by := batch.start_by.get(instance_name())) or not batch.jobs:
            return
        # Not a task group, in which one job that meets a bug would end the others.
        reports: list[asyncio.Task[None]] = []
        requests = [asyncio.create_task(self._take(series, start_by, reports)) for series in _in_series(batch.jobs)]
        try:
            await asyncio.wait(requests)
            if reports:
                await asyncio.wait(reports)
        finally:
            for task in (*requests, *reports):
                task.cancel()
        for task in (*requests, *reports):
            task.result()

    async def _take(self, series: list[J], start_by: float, reports: list[asyncio.Task[None]]) -> None:
        results: list[tuple[J, R]] = []

        def report() -> None:
            reports.extend(asyncio.create_task(self._report(*one)) for one in results)
            results.clear()

        async with self._free:
            if not self._may_start(start_by):
                return
            # Results that are stored together share a sync of the broker's disk. None waits long for a slow job.
            timer: asyncio.TimerHandle | None = None
            try:
                async with asyncio.timeout_at(self._fence_at) as fence:
                    for done, job in enumerate(series, 1):
                        if len(results) == 1:
                            timer = asyncio.get_running_loop().call_later(_GATHER_S, report)
                        if (result := await self._attempt(job, fence)) is not None:
                            results.append((job, result))
                        if done < len(series) and (self._ends_series(result) or not self._may_start(start_by)):
                            self._dropped += [later.id for later in series[done:]]
                            break
            except TimeoutError:
                pass
            finally:
                if timer:
                    timer.cancel()
            report()

    def _may_start(self, start_by: float) -> bool:
        # A broker that was killed forgets its last deliveries, so this job may have been run already.
        if start_by - START_S < self._bus.unbroken_since:
            return False
        return time.monotonic() <= start_by and asyncio.get_running_loop().time() <= self._fence_at

    async def _attempt(self, job: J, fence: asyncio.Timeout) -> R:
        self._running[job.id] = job, fence
        try:
            return await self._perform(job)
        finally:
            self._running.pop(job.id, None)

    async def _heartbeat(self) -> None:
        claims = tuple(
            Claim(job=job.id, distribution=job.distribution, host=host_of(job.declaration.url))
            for job, _ in self._running.values()
        )
        sent_at, dropped, self._dropped = asyncio.get_running_loop().time(), tuple(self._dropped), []
        await send_heartbeat(
            self._bus,
            Heartbeat(
                service=self._service,
                instance=instance_name(),
                trouble=self._consumer.trouble,
                capacity=self._slots,
                claims=claims,
                dropped=dropped,
            ),
        )
        with suppress(*BUS_ERRORS):
            # A round trip shows that the heartbeat arrived. nats-py's flush would too, but breaks when it times out.
            await self._bus.nats.request("$JS.API.INFO", timeout=HEARTBEAT_S)
            self._fence_at = sent_at + FENCE_S
            for _, fence in self._running.values():
                if not fence.expired():
                    fence.reschedule(self._fence_at)


def _in_series(jobs: Sequence[J]) -> list[list[J]]:
    found: list[list[J]] = []
    for job in jobs:
        if not (job.follows and found):
            found.append([])
        found[-1].append(job)
    return found
