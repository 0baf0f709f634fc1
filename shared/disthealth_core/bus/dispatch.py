"""Sending jobs with a deadline for their start, without comparing any two clocks.

Each worker's heartbeat tells what its own monotonic clock reads. The scheduler adds the time that has passed since it
heard that, and so gives each worker the deadline on that worker's clock. A heartbeat that was delayed only makes the
deadline earlier, which is the safe side.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Generic, TypeVar

from nats.aio.msg import Msg

from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.heartbeat import heartbeat_in, listening
from disthealth_core.bus.log import store
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.jobs import LOST_S, START_S, Heartbeat, Job

J = TypeVar("J", bound=Job)
_CHECK_EVERY_S = 5.0


class JobBatch(Value, Generic[J], frozen=True, kw_only=True):
    # By worker instance. After this, the scheduler may give the hosts' slots to other jobs.
    start_by: dict[str, float]
    jobs: Sequence[J]


class Dispatcher:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        # By instance: what its clock and ours read at its last heartbeat.
        self._clocks: dict[str, tuple[float, float]] = {}
        self._has_sent = asyncio.Event()

    def hear(self, heartbeat: Heartbeat) -> None:
        now = time.monotonic()
        if heartbeat.instance not in self._clocks:
            self._clocks = {name: pair for name, pair in self._clocks.items() if now - pair[1] < LOST_S}
        self._clocks[heartbeat.instance] = heartbeat.clock, now

    async def send(self, subject: str, jobs: Sequence[Job]) -> None:
        """Nobody waits for the broker's answer: a job that is lost is handed out again."""
        deadline = time.monotonic() + START_S
        start_by = {name: theirs + deadline - ours for name, (theirs, ours) in self._clocks.items()}
        await self._bus.nats.publish(subject, encode(JobBatch(start_by=start_by, jobs=jobs)))
        self._has_sent.set()

    async def check_queue(self) -> None:
        """After one failed write, the broker may refuse every job. An empty batch that awaits its answer shows that."""
        empty = encode(JobBatch(start_by={}, jobs=()))
        while True:
            await self._has_sent.wait()
            await asyncio.sleep(_CHECK_EVERY_S)
            self._has_sent.clear()
            await store(self._bus.patient, names.PROBE_JOB, empty)


@asynccontextmanager
async def dispatching(bus: Bus) -> AsyncIterator[Dispatcher]:
    dispatcher = Dispatcher(bus)
    async with listening(bus, names.HEARTBEAT, lambda message: dispatcher.hear(heartbeat_in(message))):
        checking = asyncio.create_task(dispatcher.check_queue())
        try:
            yield dispatcher
        finally:
            checking.cancel()


@asynccontextmanager
async def answering(
    bus: Bus, subject: str, answer: Callable[[bytes], bytes | None], queue: str = ""
) -> AsyncIterator[None]:
    """Reply to each request with what `answer` gives. One that it cannot decode, or gives None for, gets no reply."""

    async def receive(request: Msg) -> None:
        with suppress(*DECODING_ERRORS, *BUS_ERRORS):
            if (reply := answer(request.data)) is not None and request.reply:
                await request.respond(reply)

    subscription = await bus.nats.subscribe(subject, queue, cb=receive)
    try:
        yield
    finally:
        with suppress(*BUS_ERRORS):
            await subscription.unsubscribe()
