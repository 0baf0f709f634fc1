"""What syncing and compressing cost and save on the broker that `up` runs, and how fast the log grows."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.measure import show
from benchmarks.tools import SCRATCH
from disthealth_cli.settings import StorageSettings
from disthealth_cli.up.broker import own_broker, unused_port
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import append, call, stamp
from disthealth_core.messages.events import Probed, ProbeReport
from disthealth_core.messages.observations import Observation

REGISTER = 80_000
_WRITES = 4000


def storing(_runs: int) -> None:
    for sync in (True, False):
        alone, together = asyncio.run(_writes_a_second(sync=sync))
        show(f"events {'with' if sync else 'without'} sync", f"{alone:,.0f}/s one by one", f"{together:,.0f}/s by 64")
    for compression in ("s2", "none"):
        event_bytes, write_s, read_s = asyncio.run(_two_days(compression))
        year = f"{365 * REGISTER * event_bytes / 1e9:.1f} GB a year at {REGISTER:,} distributions"
        speeds = f"written at {2 * REGISTER / write_s:,.0f}/s", f"read at {2 * REGISTER / read_s:,.0f}/s"
        show(f"log with compression {compression}", f"{event_bytes:.0f} bytes an event", year, *speeds)


async def _writes_a_second(*, sync: bool) -> tuple[float, float]:
    async with _broker(sync=sync) as (bus, _):
        return _WRITES / await _write(bus, _WRITES, 1), _WRITES / await _write(bus, _WRITES, 64)


async def _two_days(compression: str) -> tuple[float, float, float]:
    """The second day's growth counts, since the broker compresses a block of the log only when it is full."""
    async with _broker(sync=False) as (bus, folder):
        config = (await call(bus, f"STREAM.INFO.{names.EVENTS}"))["config"]
        # Made anew, since a change of compression takes effect only when the broker starts again.
        await call(bus, f"STREAM.DELETE.{names.EVENTS}")
        await call(bus, f"STREAM.CREATE.{names.EVENTS}", config | {"compression": compression})
        sizes, write_s = [], 0.0
        for _ in range(2):
            write_s += await _write(bus, REGISTER, 500)
            await asyncio.sleep(2)
            *full_blocks, last = sorted(folder.rglob(f"{names.EVENTS}/msgs/*.blk"), key=lambda block: int(block.stem))
            counted = (await call(bus, f"STREAM.INFO.{names.EVENTS}"))["state"]["bytes"]
            sizes.append((sum(block.stat().st_size for block in full_blocks), counted - last.stat().st_size))
        started = time.perf_counter()
        events = sum([len(batch) async for batch in read(bus, names.EVENTS)])
        on_disk, uncompressed = (later - earlier for earlier, later in zip(*sizes, strict=True))
        return counted / events * on_disk / uncompressed, write_s, time.perf_counter() - started


async def _write(bus: Bus, count: int, at_once: int) -> float:
    events = iter(list(islice(_probes(), count)))
    started = time.perf_counter()
    while some := list(islice(events, at_once)):
        await asyncio.gather(*(append(bus, event) for event in some))
    return time.perf_counter() - started


def _probes() -> Iterator[Probed]:
    """Of files that have not changed. Each has its own id, date, size and ETag, which do not compress."""
    random = Random(1)
    while True:
        size, modified = int(random.lognormvariate(11, 2)), datetime.fromtimestamp(random.randrange(2**30, 2**31), UTC)
        observation = Observation(
            outcome="ok",
            status_code=200,
            fingerprint=f"{modified:%Y-%m-%dT%H:%M:%S}.000Z|{size}",
            etag=f'"{random.randbytes(16).hex()}"',
            syntax=random.choice(["text/csv", "text/turtle", "application/json", "application/pdf"]),
            size=size,
        )
        job, took_ms = stamp("scheduler")["id"], random.randrange(20, 900)
        report = ProbeReport(observation=observation, grace_s=604_800, job=job, took_ms=took_ms)
        yield Probed(**stamp("probe"), subject=random.randbytes(10).hex(), data=report)


@asynccontextmanager
async def _broker(*, sync: bool) -> AsyncIterator[tuple[Bus, Path]]:
    # Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=SCRATCH) as path, (folder := DataFolder(Path(path))).locked():
        async with (
            own_broker(folder, unused_port(), StorageSettings(sync=sync)) as address,
            connected(address, patience_s=10) as bus,
        ):
            await streams.declare(bus)
            yield bus, folder.broker_store
