"""Faults of the services, their clocks and their messages."""

import asyncio
import signal
import sqlite3
import time
from contextlib import ExitStack, closing, suppress

from disthealth_core.bus import names
from disthealth_core.bus.heartbeat import listening

# Either side of a scheduler's lease (3 s), a worker's fence (5 s) and a job's deadline (9 s).
SILENCES_S = (0.5, 2, 4, 6, 11)
CLOCK_JUMPS_S = (-3600, 8 * 86_400, -10, 10)
_MALFORMED = (b"", b"\xff\xfe", b"[]", b'{"url": 7}', b'{"type": "disthealth.reachability.observed.v1"', b"null")


async def kill(stage, name, random):
    service = stage.services[name]
    service.stop()
    if service.kind == "importer-listener":
        await stage.load.send_outcome()
    await asyncio.sleep(random.uniform(0, 2))
    service.start()


async def freeze(stage, name, random):
    await frozen(stage.services[name].process, random.choice(SILENCES_S))


async def cut_off(stage, name, random):
    await partitioned(stage.services[name].links, random.choice(SILENCES_S))


async def spoil_cache(stage, name, random):
    """Each of its files is deleted, cut short or overwritten at its start."""
    service = stage.services[name]
    service.stop()
    for file in sorted(one for one in service.data.glob("*/*.sqlite*")):
        with suppress(OSError):
            content = file.read_bytes()
            if spoilt := random.choice([b"", b"", content[: len(content) // 2], bytes(100) + content[100:]]):
                file.write_bytes(spoilt)
            else:
                file.unlink()
    service.start()


async def kill_in_transaction(stage, name, _):
    """It is paused again and again, until it is found holding its database's write lock."""
    service, deadline = stage.services[name], time.monotonic() + 5
    while time.monotonic() < deadline:
        service.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(0.002)
        if any(map(_is_being_written, service.data.glob("**/*.sqlite"))):
            stage.measured["kills inside a transaction"] += 1
            break
        service.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(0.001)
    service.stop()
    service.start()


async def host_outage(stage, _, random):
    with stage.load.outage(random):
        await asyncio.sleep(random.uniform(3, 8))


async def kill_announcing_notifier(stage, _, random):
    """In the moment between storing an incident and telling of it."""
    announced = asyncio.Event()
    async with listening(stage.bus, f"{names.INCIDENT}.>", lambda _: announced.set()):
        with stage.load.outage(random), suppress(TimeoutError):
            await asyncio.wait_for(announced.wait(), 10)
            stage.measured["kills at an incident"] += 1
    for name, service in stage.services.items():
        if service.kind == "notifier" and not stage.held[name].locked():
            service.stop()
            service.start()


async def move_all_clocks(stage, _, random):
    await shifted([service.clock for service in stage.services.values()], random)


async def move_one_clock(stage, _, random):
    await shifted([random.choice(list(stage.services.values())).clock], random)


async def duplicate(stage, _, random):
    """Under a new message id, so that the broker does not catch it."""
    events = [payload for payload in list(stage.witness.events.values())[-200:] if b"log.repaired" not in payload]
    for payload in random.choices(events, k=5):
        await stage.witness.send(f"{names.EVENT}.again.x", payload)


async def late(stage, _, random):
    await stage.load.send_probe(late_s=random.choice([2, 60, 30 * 86_400]))
    await stage.load.send_outcome(fingerprint="old")


async def malformed(stage, _, random):
    for subject in (f"{names.EVENT}.reachability.x", names.IMPORT_OUTCOME, names.PROBE_JOB, names.IMPORT_JOB):
        await stage.witness.send(subject, random.choice(_MALFORMED))


async def frozen(process, seconds):
    process.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        process.send_signal(signal.SIGCONT)


async def partitioned(links, seconds):
    with ExitStack() as stack:
        for link in links:
            stack.enter_context(link.cut())
        await asyncio.sleep(seconds)


async def shifted(clocks, random):
    """Away from the true time, and back to it."""
    for shift_s in (random.choice(CLOCK_JUMPS_S), 0):
        for clock in clocks:
            clock.shift(shift_s)
        await asyncio.sleep(random.uniform(3, 6))


def _is_being_written(database):
    try:
        with closing(sqlite3.connect(f"file:{database}?mode=rw", uri=True, timeout=0)) as connection:
            connection.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_BUSY"
    return False
