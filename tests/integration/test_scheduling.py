"""The scheduler on a real broker, with a worker whose answers the test decides."""

import asyncio
import shutil
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from disthealth_core.bus import names, projection
from disthealth_core.bus.asking import next_check, report_probe, request
from disthealth_core.bus.dispatch import JobBatch
from disthealth_core.bus.follow import read
from disthealth_core.bus.heartbeat import heartbeat_in, instance_name, listening
from disthealth_core.bus.log import append, store
from disthealth_core.bus.streams import PROBE_QUEUE, RECORDS
from disthealth_core.bus.worker import Worker
from disthealth_core.caches import open_writer
from disthealth_core.messages.events import Probed, Resumed, decode_event, encode
from disthealth_core.messages.jobs import Known, ProbeJob, Recheck
from disthealth_core.records.monitor import LAST, LAST_WATCHED
from disthealth_scheduler import cache, leader
from disthealth_scheduler import service as scheduler
from disthealth_scheduler.settings import Schedule
from tests.integration.notifier.harness import Chat, Register, notifying
from tests.support.events import declaration, probed, registered, withdrawn
from tests.support.services import running
from tests.support.waiting import soon

DUMPS = [declaration(f"http://host{number}/dump") for number in range(4)]
SCHEDULE = Schedule(interval_s=0.4, grace_s=0, deep=False)


def worker(bus, silent):
    async def perform(job, *_):
        return probed(job.declaration, "network-error" if job.declaration in silent else "ok", job=job.id, grace_s=0)

    return Worker(
        bus,
        "probe",
        PROBE_QUEUE,
        ProbeJob,
        slots=8,
        perform=perform,
        report=lambda _, one: report_probe(bus, one),
    ).run()


async def events_of(bus):
    return [decode_event(entry.payload) async for batch in read(bus, names.EVENTS) for entry in batch]


async def test_an_outage_is_trouble_and_is_logged_in_place_of_its_failures(bus, tmp_path):
    async def probed_ones():
        return len({event.subject for event in await events_of(bus) if isinstance(event, Probed)})

    async def story():
        events = await events_of(bus)
        # A busy machine may add a stop of its own.
        ours = [one for one in events if one.kind == "monitor" and getattr(one.data, "cause", "offline") == "offline"]
        failed = {one.subject for one in events if isinstance(one, Probed) and one.data.observation.is_failure}
        return [type(event).__name__ for event in ours], failed

    def hear(message):
        if (heartbeat := heartbeat_in(message)).service == "scheduler":
            troubles.append(heartbeat.trouble or "")

    silent, troubles = [], [""]
    for dump in DUMPS:
        await append(bus, registered(dump))
    async with (
        listening(bus, names.HEARTBEAT, hear),
        running(worker(bus, silent)),
        running(scheduler.run(bus, SCHEDULE, tmp_path)),
    ):
        await soon(probed_ones, 4)
        silent[:] = DUMPS
        await soon(lambda: "offline" in troubles[-1])
        assert await story() == (["WentOffline"], set())
        silent[:] = DUMPS[:1]
        await soon(story, (["WentOffline", "Resumed"], {DUMPS[0].id}))
        await soon(lambda: troubles[-1], "")


async def test_a_start_logs_how_long_the_monitor_was_stopped_before_any_failure(bus, tmp_path):
    async def kinds():
        return [event.kind for event in await events_of(bus)][:3]

    async def is_planned():
        due = await next_check(bus, DUMPS[0].id)
        return due is not None and timedelta(minutes=59) < due - datetime.now(UTC) <= timedelta(hours=1)

    stopped_at = datetime.now(UTC) - timedelta(days=3)
    await append(bus, registered(DUMPS[0], at_s=0))
    await LAST_WATCHED.put(bus, LAST, stopped_at)
    async with running(worker(bus, DUMPS)), running(scheduler.run(bus, Schedule(), tmp_path)):
        await soon(kinds, ["registered", "monitor", "reachability"])
        await soon(is_planned)
        assert await next_check(bus, "unknown") is None
    resumed = (await events_of(bus))[1]
    assert (type(resumed), resumed.data.cause, resumed.data.since) == (Resumed, "stopped", stopped_at)


@pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")
async def test_the_notifier_tells_what_the_scheduler_finds(bus, tmp_path):
    links, incidents = [declaration(f"http://dead.example/{number}") for number in range(40)], Register(bus).incidents
    for link in links:
        await asyncio.gather(append(bus, registered(link)), append(bus, probed(link)))
    with Chat() as chat:
        async with (
            running(worker(bus, links)),
            running(scheduler.run(bus, Schedule(deep=False), tmp_path)),
            notifying(bus, chat),
        ):
            await request(bus, names.RECHECK, encode(Recheck(ids=(links[0].id,))), "scheduler")
            await soon(incidents, [("dead.example", 40, "open")])
            await asyncio.gather(*(append(bus, withdrawn(link)) for link in links))
            await soon(chat.titles, ["dead.example is down", "The incident with dead.example is closed"])
    assert sum(event.kind == "reachability" for event in await events_of(bus)) < 40 + 20


async def test_the_active_scheduler_prunes_the_markers_of_deleted_records_at_its_start_and_daily(
    bus, tmp_path, monkeypatch
):
    async def markers():
        return sum([not entry.payload async for batch in read(bus, RECORDS) for entry in batch])

    async def delete(hours_ago):
        stored = {"KV-Operation": "DEL", names.STORED_HEADER: str(time.time_ns() - hours_ago * 3600 * 10**9)}
        await store(bus, f"$KV.{names.RECORDS_BUCKET}.test.{hours_ago}", b"", stored)

    monkeypatch.setattr(leader, "DAY_S", 0.1)
    await asyncio.gather(delete(0), delete(2))
    async with running(scheduler.run(bus, SCHEDULE, tmp_path)):
        await soon(markers, 1)
        await delete(3)
        await soon(markers, 1)


async def test_a_full_disk_stops_no_probe_and_the_cache_returns_to_it(bus, tmp_path, monkeypatch, caplog):
    def with_no_room_to_grow(path, *more):
        connection = open_writer(path, *more)
        if path:
            connection.execute("PRAGMA max_page_count = 1")
        return connection

    async def probed_ones():
        return len({event.subject for event in await events_of(bus) if isinstance(event, Probed)})

    caplog.set_level("INFO")
    monkeypatch.setattr(projection, "_TRY_DISK_EVERY_S", 0.05)
    monkeypatch.setattr(scheduler, "_ROLL_CALL_S", 0)
    await asyncio.gather(*(append(bus, registered(declaration(f"http://h/{'long' * 100}/{n}"))) for n in range(30)))
    with monkeypatch.context() as full:
        full.setattr(cache, "open_writer", with_no_room_to_grow)
        full.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        async with running(worker(bus, [])), running(scheduler.run(bus, Schedule(deep=False), tmp_path)):
            await soon(probed_ones, 30)
            assert "The scheduler cannot write" in caplog.text
            full.undo()
            await soon(lambda: "is kept in" in caplog.text)
            await append(bus, registered(DUMPS[0]))
            await soon(probed_ones, 31)
    assert sum(isinstance(event, Probed) for event in await events_of(bus)) == 31


async def test_a_worker_runs_a_series_in_turn_and_gives_back_what_follows_trouble(bus):
    async def perform(job):
        told.append(f"{job.id} starts")
        await asyncio.sleep(0.01)
        told.append(f"{job.id} ends")
        return job.id

    async def report(_, result):
        reported.append(result)

    told, reported, heartbeats, about = [], [], [], {"distribution": "-", "declaration": DUMPS[0], "grace_s": 0}
    jobs = [ProbeJob(id=name, follows=name != "a", known=Known(), **about) for name in "abcd"]
    probe = Worker(bus, "probe", PROBE_QUEUE, ProbeJob, slots=4, perform=perform, report=report, ends_series="b".__eq__)
    async with listening(bus, names.HEARTBEAT, lambda one: heartbeats.append(heartbeat_in(one))), running(probe.run()):
        await soon(lambda: bool(heartbeats))
        await store(
            bus, names.PROBE_JOB, encode(JobBatch(start_by={instance_name(): time.monotonic() + 60}, jobs=jobs))
        )
        await soon(lambda: [job for one in heartbeats for job in one.dropped], ["c", "d"])
    assert (told, reported) == (["a starts", "a ends", "b starts", "b ends"], ["a", "b"])
