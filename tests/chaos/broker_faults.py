"""Faults of a broker that stands alone, and of one node of three."""

import asyncio
import shutil
import signal
import time

import psutil

from disthealth_core.bus import names
from disthealth_core.bus.connection import connected, persistently
from disthealth_core.bus.log import call, last_position
from disthealth_core.bus.streams import own_streams
from disthealth_core.settings import Address
from tests.chaos.faults import SILENCES_S, frozen, partitioned
from tests.chaos.model import step_of
from tests.chaos.witness import BrokenPromiseError, payloads
from tests.support.broker import Broker


async def kill_broker(stage, _, random):
    await _killed(stage.brokers["node1"], random.uniform(0, 2))


async def freeze_broker(stage, _, random):
    await frozen(stage.brokers["node1"].process, random.choice(SILENCES_S[:-1]))


async def fill_disk(stage, _, random):
    broker = stage.brokers["node1"]
    with stage.disk.full(broker.process.pid):
        await asyncio.sleep(random.uniform(2, 4))
    # After a failed write, nats-server may take no more messages until it is restarted. `up` does that by itself.
    await _killed(broker, 0)


async def lose_event_tail(stage, *_):
    """As a power cut leaves a broker that does not sync: the events as they were a while ago, the changes as now."""
    broker, witness = stage.brokers["node1"], stage.witness
    put_back = _copied(stage, broker, broker.folder / "jetstream/$G/streams" / names.EVENTS)
    copied = await persistently("read the log", lambda: last_position(stage.bus, names.EVENTS))
    # A change from before an earlier cut may name a cause beyond the end of the log.
    old = await persistently("read the changes", lambda: last_position(stage.bus, names.CHANGES))
    await stage.until(
        "the rollups publish a change",
        lambda: (last := max(witness.changes)) > old and step_of(witness.changes[last]).caused_by > copied,
    )
    async with witness.looking:
        broker.stop()
        whole = await _events_in(broker.folder)
        put_back()
        witness.note_cut(whole, max(await _events_in(broker.folder)))
        await asyncio.to_thread(broker.start)
    repair = await stage.command("repair")
    if "Gap recorded" not in repair.stdout:
        raise BrokenPromiseError(f"repair recorded no gap: {repair.stdout}{repair.stderr}")


async def lose_change_tail(stage, _, random):
    """The other way round. The rollups must store the same changes again, under the same numbers."""
    broker, witness = stage.brokers["node1"], stage.witness
    put_back = _copied(stage, broker, broker.folder / "jetstream/$G/streams" / names.CHANGES)
    await asyncio.sleep(random.uniform(1, 3))
    broker.stop()
    witness.lost_changes = True
    put_back()
    await asyncio.to_thread(broker.start)
    seen = len(witness.changes)
    # Both tails lost at once is another fault, after which numbers are used again and nothing is promised.
    await stage.until("the changes are stored again", lambda: len(witness.changes) > seen)


async def kill_leader(stage, _, random):
    await _killed(await _leader(stage, random), random.uniform(1, 8))


async def hang_leader(stage, _, random):
    """It falls silent and closes no socket, until it is killed and started again."""
    leader = await _leader(stage, random)
    leader.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(random.choice(SILENCES_S[1:]))
    await _killed(leader, 0)


async def freeze_leader(stage, _, random):
    await frozen((await _leader(stage, random)).process, random.choice(SILENCES_S[1:]))


async def partition(stage, _, random):
    """The leader loses the other nodes, and keeps its clients."""
    await partitioned((await _leader(stage, random)).links, random.choice(SILENCES_S[1:]))


async def lose_follower_tail(stage, _, random):
    """A power cut on one node that does not sync: its whole store is as it was a moment before."""
    leader = await _leader(stage, random)
    follower = random.choice([one for one in stage.brokers.values() if one is not leader])
    put_back = _copied(stage, follower, follower.folder)
    await asyncio.sleep(random.uniform(1, 3))
    follower.stop()
    put_back()
    await asyncio.to_thread(follower.start)


def _copied(stage, broker, files):
    """Gives the function that puts the copy in the place of the files."""
    copy = stage.folder / "older"
    broker.process.send_signal(signal.SIGSTOP)
    try:
        while psutil.Process(broker.process.pid).status() != psutil.STATUS_STOPPED:
            time.sleep(0.001)
        shutil.copytree(files, copy)
    finally:
        broker.process.send_signal(signal.SIGCONT)

    def put_back():
        shutil.rmtree(files)
        shutil.move(copy, files)

    return put_back


async def _events_in(store):
    """On another port, where no service finds it."""
    with Broker(store) as private:
        async with connected(Address(url=private.url), patience_s=10) as bus:
            return await payloads(bus, names.EVENTS)


async def _leader(stage, random):
    """Once every node has caught up: three nodes promise to survive the loss of one."""
    leaders = {}

    async def is_whole():
        for stream in await own_streams(stage.bus):
            cluster = (await call(stage.bus, f"STREAM.INFO.{stream}"))["cluster"]
            leaders[stream] = cluster.get("leader")
            if not leaders[stream] or [one["current"] for one in cluster.get("replicas", ())] != [True, True]:
                return False
        return names.EVENTS in leaders

    # For a moment, a node that was just started again still counts as current.
    await asyncio.sleep(2)
    await stage.until("each stream has a leader and two followers", is_whole)
    return stage.brokers[leaders[random.choice([names.EVENTS, names.CHANGES])]]


async def _killed(broker, down_s):
    broker.stop()
    await asyncio.sleep(down_s)
    await asyncio.to_thread(broker.start)
