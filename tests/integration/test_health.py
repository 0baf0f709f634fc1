"""The health watch, and the restarting of what fails, on a real broker."""

import asyncio
import errno

import nats.errors
import pytest

from disthealth_cli.up import restarting
from disthealth_core.bus import dispatch, heartbeat, names, refusals, streams
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import append, call
from disthealth_core.health import diagnosis
from disthealth_core.health.watch import HealthWatch, ask_health
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.settings import Address
from tests.support.broker import Broker
from tests.support.events import declaration, probed
from tests.support.services import running
from tests.support.waiting import soon


def beating(bus):
    return running(heartbeat.beat(bus, lambda: Heartbeat(service="probe", instance="one")))


async def test_a_store_that_fills_is_a_warning_then_a_fault_and_mends_when_there_is_room(tmp_path, monkeypatch):
    async def keep_appending():
        while True:
            await append(bus, probed(declaration()))

    async def topics():
        health = await ask_health(bus)
        return health and ([one.topic for one in health.faults], [one.topic for one in health.warnings])

    monkeypatch.setattr(refusals, "_PATIENCE_S", 0.2)
    monkeypatch.setattr(heartbeat, "HEARTBEAT_S", 0.1)
    (settings := tmp_path / "nats.conf").write_text("jetstream { max_file_store: 100000 }")
    with Broker(tmp_path / "nats", "-c", settings) as broker:
        async with connected(Address(url=broker.url), patience_s=10) as bus:
            await streams.declare(bus)
            await bus.jetstream.add_stream(name="OTHER", subjects=["other"])
            await bus.jetstream.publish("other", bytes(85_000))
            watch = HealthWatch(bus, ["probe"], max_store=100_000)
            async with running(watch.run()), beating(bus):
                await soon(topics, ([], ["store"]))
                async with running(keep_appending()):
                    await soon(topics, (["store"], ["store"]))
                    assert ("store is full" in watch.health().cause, bool(watch.health().failing_since)) == (True, True)
                await bus.jetstream.delete_stream("OTHER")
                await append(bus, probed(declaration()))
                await soon(topics, ([], []))


async def test_a_broker_that_is_gone_is_the_one_cause(broker, bus):
    assert await ask_health(bus) is None
    async with running((watch := HealthWatch(bus, ["probe"])).run()):
        broker.stop()
        await soon(lambda: watch.health().cause, "The broker cannot be reached.")


async def test_what_fails_is_started_again_with_its_reason_until_it_is_cancelled(caplog):
    errors, reasons = [nats.errors.TimeoutError(), OSError(errno.EMFILE, "Too many open files"), KeyError("x")], []

    async def attempt():
        if errors:
            raise ExceptionGroup("of a task group", [errors.pop(0)])
        try:
            await asyncio.Future()
        finally:
            raise OSError("in place of the cancellation")

    async def pause(reason, _):
        reasons.append(reason)

    async with running(restarting.keep_running("probe", attempt, pause)) as keeping:
        await soon(lambda: len(reasons), 3)
    assert keeping.cancelled()
    assert reasons == [
        "The broker failed it: it does not answer.",
        "Too many open files.",
        "It met a bug in disthealth: KeyError('x')",
    ]
    assert [bool(record.exc_info) for record in caplog.records] == [False, False, True]


async def test_an_instance_is_hung_when_its_own_heartbeats_stop(bus, monkeypatch):
    monkeypatch.setattr(restarting, "HUNG_S", 0)
    monkeypatch.setattr(diagnosis, "SILENT_S", 0.5)
    watching = asyncio.create_task(restarting.until_hung(bus, "probe", "two"))
    async with beating(bus):
        await asyncio.sleep(0.1)
        await heartbeat.send_heartbeat(bus, Heartbeat(service="probe", instance="two"))
        with pytest.raises(restarting.HungError, match="heartbeats have stopped"):
            await watching


@pytest.mark.parametrize(("stream", "queue"), streams.QUEUES)
async def test_a_lost_queue_is_made_anew_unless_the_log_is_lost_too(bus, stream, queue):
    await bus.jetstream.delete_stream(stream)
    await streams.declare_queue(bus, stream, queue)
    assert (await bus.jetstream.consumer_info(stream, queue.durable_name)).config.filter_subject == queue.filter_subject
    for lost in (stream, names.EVENTS):
        await bus.jetstream.delete_stream(lost)
    with pytest.raises(nats.errors.Error, match="stream not found"):
        await streams.declare_queue(bus, stream, queue)


async def test_a_queue_that_refuses_jobs_is_a_fault_of_the_store(bus, monkeypatch):
    monkeypatch.setattr(refusals, "_PATIENCE_S", 0.2)
    monkeypatch.setattr(dispatch, "_CHECK_EVERY_S", 0.0)
    monkeypatch.setattr(heartbeat, "HEARTBEAT_S", 0.1)
    config = (await call(bus, f"STREAM.INFO.{names.JOBS}"))["config"]
    await call(bus, f"STREAM.UPDATE.{names.JOBS}", config | {"max_msg_size": 1})
    watch = HealthWatch(bus, ["probe"])
    async with running(watch.run()), beating(bus), dispatch.dispatching(bus) as dispatcher:
        await dispatcher.send(names.PROBE_JOB, [])
        await soon(lambda: [fault.topic for fault in watch.health().faults], ["store"])
        await call(bus, f"STREAM.UPDATE.{names.JOBS}", config)
        await soon(lambda: watch.health().faults, ())
