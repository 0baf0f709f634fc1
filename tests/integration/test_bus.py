"""What politeness and order rest on: the follower, the lease, a worker's fence and a scheduler's takeover."""

import asyncio
import shutil
import signal
import time
from contextlib import aclosing
from functools import partial

import pytest

from disthealth.errors import DisthealthError
from disthealth_core.bus import names, queues, streams, worker
from disthealth_core.bus.connection import connected, persistently
from disthealth_core.bus.dispatch import Dispatcher, JobBatch
from disthealth_core.bus.follow import follow
from disthealth_core.bus.heartbeat import heartbeat_in, instance_name, listening, send_heartbeat
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import append, store
from disthealth_core.bus.streams import OUTCOME_QUEUE, PROBE_QUEUE
from disthealth_core.messages.events import encode
from disthealth_core.messages.jobs import Claim, Heartbeat, Known, ProbeJob
from disthealth_core.settings import Address
from disthealth_scheduler import running as running_jobs
from disthealth_scheduler import service as scheduler
from disthealth_scheduler.settings import Schedule
from tests.support.events import declaration, probed, registered
from tests.support.services import running
from tests.support.waiting import soon

DUMP = declaration()


def probe_job(name):
    return ProbeJob(id=name, distribution=DUMP.id, declaration=DUMP, known=Known(), grace_s=0)


async def hand_out(bus, name, start_in_s=60):
    batch = JobBatch(start_by={instance_name(): time.monotonic() + start_in_s}, jobs=[probe_job(name)])
    await persistently("send", partial(store, bus, names.PROBE_JOB, encode(batch)))


async def test_a_follower_misses_and_repeats_nothing_through_a_broker_kill(broker, bus):
    positions = []

    async def note():
        async with aclosing(follow(bus, names.EVENTS)) as batches:
            async for batch in batches:
                positions.extend(entry.position for entry in batch)

    async with running(note()):
        for number in range(30):
            await append(bus, probed(DUMP))
            if number == 14:
                broker.stop()
                broker.start()
        await soon(lambda: positions, list(range(1, 31)))


async def test_a_lease_has_one_holder_and_passes_on_when_that_one_stops(broker, bus):
    told = []

    def holder(name):
        async def work():
            told.append(f"{name} starts")
            try:
                await asyncio.Future()
            finally:
                told.append(f"{name} ends")

        return work

    async with connected(Address(url=broker.url)) as other, running(Lease(bus, "catalog").run(holder("a"))) as first:
        await soon(lambda: told, ["a starts"])
        async with running(Lease(other, "catalog").run(holder("b"))):
            await asyncio.sleep(0.5)
            first.cancel()
            await soon(lambda: told, ["a starts", "a ends", "b starts"])


async def test_a_worker_that_loses_the_bus_drops_its_job(broker, bus, monkeypatch):
    told, heartbeats = [], []

    async def perform(*_):
        told.append("started")
        try:
            await asyncio.Future()
        finally:
            told.append("dropped")

    async def report(*_):
        told.append("reported")

    monkeypatch.setattr(worker, "FENCE_S", 2.5)
    probe = worker.Worker(bus, "probe", PROBE_QUEUE, ProbeJob, slots=1, perform=perform, report=report)
    async with listening(bus, names.HEARTBEAT, heartbeats.append), running(probe.run()):
        await soon(lambda: bool(heartbeats))
        await hand_out(bus, "1")
        await soon(lambda: told, ["started"])
        broker.stop()
        await soon(lambda: told, ["started", "dropped"])


async def test_a_scheduler_that_takes_over_counts_the_job_of_a_worker_that_fell_silent(bus, tmp_path, monkeypatch):
    """A worker that is frozen during the roll call goes on with its job when it wakes."""
    heartbeats, handed_out_at, lost_s = [], [], 2.0

    async def idle_worker():
        while True:
            await send_heartbeat(bus, Heartbeat(service="probe", instance="idle", capacity=1))
            await asyncio.sleep(0.1)

    monkeypatch.setattr(running_jobs, "LOST_S", lost_s)
    monkeypatch.setattr(scheduler, "_ROLL_CALL_S", 0)
    await append(bus, registered(DUMP))
    predecessor = Lease(bus, "scheduler")
    async with (
        listening(bus, names.HEARTBEAT, lambda message: heartbeats.append(heartbeat_in(message))),
        listening(bus, names.PROBE_JOB, lambda _: handed_out_at.append(time.time())),
        running(predecessor.run(asyncio.Event().wait)) as leading,
        running(idle_worker()),
    ):
        await soon(lambda: predecessor.held)
        async with running(scheduler.run(bus, Schedule(per_host=1), tmp_path / "snapshot")):
            await soon(
                lambda: any(heartbeat.service == "scheduler" and not heartbeat.trouble for heartbeat in heartbeats)
            )
            claimed_at, claim = time.time(), Claim(job="earlier", distribution="other", host="127.0.0.1")
            await send_heartbeat(bus, Heartbeat(service="probe", instance="frozen", capacity=1, claims=(claim,)))
            await soon(lambda: any(heartbeat.claims for heartbeat in heartbeats))
            leading.cancel()
            await soon(lambda: bool(handed_out_at))
    assert handed_out_at[0] - claimed_at >= lost_s


@pytest.mark.parametrize(
    ("stream", "queue", "sent_after"),
    [(names.JOBS, PROBE_QUEUE, 2), (names.IMPORTS, OUTCOME_QUEUE, 2), (names.IMPORTS, OUTCOME_QUEUE, 5)],
    ids=["jobs", "outcomes", "outcomes past the old number"],
)
async def test_a_queue_whose_numbering_fell_back_passes_over_nothing(
    broker, bus, monkeypatch, stream, queue, sent_after
):
    """A full disk leaves an empty queue counting from 1 again, and its durable where it was."""
    handled = set()

    async def handle(number, _):
        handled.add(number)

    async def send(numbers):
        for number in numbers:
            await persistently("send", partial(store, bus, queue.filter_subject, encode(number)))

    async def acknowledged():
        return (await bus.jetstream.consumer_info(stream, queue.durable_name)).ack_floor.stream_seq

    monkeypatch.setattr(queues, "_UPKEEP_S", 0.2)
    async with running(queues.Consumer(bus, stream, queue, int, handle).run()):
        await send(range(3))
        await soon(acknowledged, 3)
    broker.process.send_signal(signal.SIGINT)
    broker.process.wait()
    shutil.rmtree(broker.folder / "jetstream/$G/streams" / stream / "msgs")
    reconnects = bus.nats.stats["reconnects"]
    broker.start()
    await soon(lambda: bus.nats.is_connected and bus.nats.stats["reconnects"] > reconnects)
    await send(range(3, 3 + sent_after))
    async with running(queues.Consumer(bus, stream, queue, int, handle).run()):
        await soon(lambda: handled, set(range(3 + sent_after)), within_s=15)


async def test_a_job_that_a_killed_broker_delivers_again_is_not_run_again(broker, bus, monkeypatch):
    """The broker notes a delivery on disk only later. The host's slot may be another job's by then."""
    started, heartbeats = [], []

    async def perform(job, *_):
        started.append(job.id)
        await asyncio.Future()

    monkeypatch.setattr(worker, "START_S", 60)
    monkeypatch.setattr(worker, "FENCE_S", 60)
    monkeypatch.setattr(queues, "_UPKEEP_S", 0.2)
    probe = worker.Worker(bus, "probe", PROBE_QUEUE, ProbeJob, slots=4, perform=perform, report=perform)
    async with listening(bus, names.HEARTBEAT, heartbeats.append), running(probe.run()):
        await soon(lambda: bool(heartbeats))
        await hand_out(bus, "before")
        await soon(lambda: started, ["before"])
        broker.stop()
        shutil.rmtree(broker.folder / "jetstream/$G/streams" / names.JOBS / "obs/probe")
        broker.start()
        await soon(lambda: bus.nats.stats["reconnects"] > 0)
        await hand_out(bus, "after")
        await soon(lambda: "after" in started)
    assert started == ["before", "after"]


async def test_a_job_is_started_by_its_deadline_on_the_workers_own_clock_or_never(bus):
    performed, heartbeats, dispatcher = [], [], Dispatcher(bus)

    async def perform(job, *_):
        performed.append(job.id)

    probe = worker.Worker(bus, "probe", PROBE_QUEUE, ProbeJob, slots=1, perform=perform, report=perform)
    async with listening(bus, names.HEARTBEAT, heartbeats.append), running(probe.run()):
        await soon(lambda: bool(heartbeats))
        await dispatcher.send(names.PROBE_JOB, [probe_job("before the worker was heard")])
        for name, delay_s in ("by a heartbeat that took 3 s", 3), ("in time", 0):
            dispatcher.hear(Heartbeat(service="probe", instance=instance_name(), clock=time.monotonic() - delay_s))
            await dispatcher.send(names.PROBE_JOB, [probe_job(name)])
        await soon(lambda: performed, ["in time"])


async def test_a_service_that_starts_makes_no_stream_that_exists(bus):
    asked = []
    async with listening(bus, "$JS.API.STREAM.>", lambda request: asked.append(request.subject.split(".")[3])):
        await streams.declare(bus)
    assert set(asked) == {"INFO", "NAMES"}


async def test_more_replicas_than_a_lone_broker_can_hold_are_refused_at_once(bus):
    with pytest.raises(DisthealthError, match="cannot keep the log"):
        await streams.declare(bus, replicas=3)


async def test_a_write_on_a_socket_that_has_just_closed_is_an_error_of_the_bus(bus, monkeypatch):
    async def closed():
        raise RuntimeError("unable to perform operation on <TCPTransport closed=True>; the handler is closed")

    subscription = await bus.nats.subscribe("anything")
    with monkeypatch.context() as patch:
        patch.setattr(bus.nats, "_flush_pending", closed)
        with pytest.raises(ConnectionResetError):
            await subscription.unsubscribe()
