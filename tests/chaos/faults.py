"""The faults. Each holds its target until it has healed, so faults on different targets overlap."""

import asyncio
import shutil
import signal
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import NamedTuple

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Address, connected, persistently
from disthealth_core.bus.log import call, last_position
from tests.chaos.model import step_of
from tests.chaos.witness import BrokenPromiseError, payloads
from tests.support.broker import Broker

BROKER, BUS = "broker", "bus"
# Either side of a scheduler's lease (3 s), a worker's fence (5 s) and a job's deadline (9 s).
_FREEZES_S = (0.5, 2, 4, 6, 11)
_MALFORMED = (b"", b"\xff\xfe", b"[]", b'{"url": 7}', b'{"type": "disthealth.reachability.observed.v1"', b"null")


class Fault(NamedTuple):
    strike: Callable
    target: str
    seed: int


def plan(stage, count, random):
    """Rounds in a seeded order. A round strikes each process in each way."""
    one_round = [(strike, name) for name in stage.services for strike in (kill, freeze)]
    one_round += [
        (delete_snapshot, name) for name, one in stage.services.items() if one.kind in ("rollup", "scheduler")
    ]
    one_round += [(strike, BUS) for strike in (duplicate, late, malformed) * 2]
    if len(stage.brokers) > 1:
        silence = freeze_leader if stage.setup.wake_frozen_leader else hang_leader
        one_round += [(strike, BROKER) for strike in (kill_leader, kill_leader, silence) * 2]
    else:
        one_round += [(strike, BROKER) for strike in (kill_broker, kill_broker, freeze_broker, truncate_and_repair)]
        one_round += [(fill_disk, BROKER)] * stage.disk.can_fill
    faults = []
    while len(faults) < count:
        faults += random.sample(one_round, len(one_round))
    return [Fault(strike, target, random.getrandbits(32)) for strike, target in faults[:count]]


async def kill(stage, name, random: Random):
    service = stage.services[name]
    service.stop()
    if service.kind == "importer-listener":
        await stage.load.send_outcome()
    await asyncio.sleep(random.uniform(0, 2))
    service.start()


async def freeze(stage, name, random):
    await _frozen(stage.services[name].process, random.choice(_FREEZES_S))


async def delete_snapshot(stage, name, random):
    service = stage.services[name]
    service.stop()
    for snapshot in service.data.glob("snapshots/*"):
        if random.random() < 0.3:
            snapshot.write_bytes(snapshot.read_bytes()[:-20])
        else:
            snapshot.unlink()
    service.start()


async def duplicate(stage, _, random):
    """Under a new message id, so that the broker does not catch it."""
    events = [payload for payload in stage.witness.events.values() if b"log.repaired" not in payload]
    for payload in random.choices(events[-200:], k=5):
        await stage.witness.send(f"{names.EVENT}.again.x", payload)


async def late(stage, _, random):
    await stage.load.send_probe(late_s=random.choice([2, 60, 30 * 86_400]))
    await stage.load.send_outcome(fingerprint="old")


async def malformed(stage, _, random):
    for subject in (f"{names.EVENT}.reachability.x", names.IMPORT_OUTCOME, names.PROBE_JOB, names.IMPORT_JOB):
        await stage.witness.send(subject, random.choice(_MALFORMED))


async def kill_broker(stage, _, random):
    await _killed(stage.brokers["node1"], random.uniform(0, 2))


async def freeze_broker(stage, _, random):
    await _frozen(stage.brokers["node1"].process, random.choice(_FREEZES_S[:-1]))


async def kill_leader(stage, _, random):
    await _killed(await _leader(stage, random), random.uniform(1, 8))


async def hang_leader(stage, _, random):
    """It falls silent and closes no socket, until it is killed and started again."""
    leader = await _leader(stage, random)
    leader.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(random.choice(_FREEZES_S[1:]))
    await _killed(leader, 0)


async def freeze_leader(stage, _, random):
    """nats-server 2.9.10 does not always survive this: the leader that wakes may go on with a log of its own."""
    await _frozen((await _leader(stage, random)).process, random.choice(_FREEZES_S[1:]))


async def fill_disk(stage, _, random):
    broker = stage.brokers["node1"]
    with stage.disk.full(broker):
        await asyncio.sleep(random.uniform(2, 4))
    # After a failed write, nats-server may take no more messages until it is restarted.
    await _killed(broker, 0)


async def truncate_and_repair(stage, *_):
    """As a power cut would leave it: the events as they were a while ago, and the changes as they are."""
    broker, witness = stage.brokers["node1"], stage.witness
    files, copy = broker.folder / "jetstream/$G/streams" / names.EVENTS, stage.folder / "older"
    broker.process.send_signal(signal.SIGSTOP)
    shutil.copytree(files, copy)
    broker.process.send_signal(signal.SIGCONT)
    copied = await persistently("read the log", lambda: last_position(stage.bus, names.EVENTS))
    await stage.until(
        "the rollups publish a change",
        lambda: witness.changes and step_of(witness.changes[max(witness.changes)]).caused_by > copied,
    )
    async with witness.looking:
        broker.stop()
        whole = await _events_in(broker.folder)
        shutil.rmtree(files)
        shutil.move(copy, files)
        witness.note_cut(whole, max(await _events_in(broker.folder)))
        await asyncio.to_thread(broker.start)
    repair = await stage.command("repair")
    if "Gap recorded" not in repair.stdout:
        raise BrokenPromiseError(f"repair recorded no gap: {repair.stdout}{repair.stderr}")


async def _events_in(store):
    """On another port, where no service finds it."""
    with Broker(store) as private:
        async with connected(Address(url=private.url), patience_s=10) as bus:
            return await payloads(bus, names.EVENTS)


async def _leader(stage, random):
    """Once every node has caught up: three nodes promise to survive the loss of one."""
    stream, found = random.choice([names.EVENTS, names.CHANGES]), []

    async def is_whole():
        with suppress(*BUS_ERRORS):
            cluster = (await call(stage.bus, f"STREAM.INFO.{stream}"))["cluster"]
            found.append(cluster.get("leader"))
            return found[-1] and [one["current"] for one in cluster.get("replicas", ())] == [True, True]

    # For a moment, a node that was just started again still counts as current.
    await asyncio.sleep(2)
    await stage.until(f"{stream} has a leader and two followers", is_whole)
    return stage.brokers[found[-1]]


async def _killed(broker, down_s):
    broker.stop()
    await asyncio.sleep(down_s)
    await asyncio.to_thread(broker.start)


async def _frozen(process, seconds):
    process.send_signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        process.send_signal(signal.SIGCONT)
