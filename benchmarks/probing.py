"""`check` and `up` beside the TypeScript original."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import corpus, nginx
from benchmarks.measure import Run, Scales, alternating, show, timed
from benchmarks.release import released_command
from benchmarks.tools import DISTHEALTH, HERE, node_peer
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import last_position
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.settings import Address
from tests.support.waiting import free_port

REGISTER = 17_800
CONCURRENCY = "20"


def shallow(runs: int) -> None:
    """The catalogue of a national register, by `check` and by `up`."""
    with nginx.serving() as port:
        found = {}
        for size in (REGISTER, REGISTER // 10):
            dcat, bare = corpus.catalogue(size, port)
            contenders = {"check": partial(_check, dcat, size), "up": partial(_up, dcat, size)}
            peers = {"original": partial(_original, bare, size), "aiohttp": partial(_fetch_only, bare, size)}
            found[size] = alternating(contenders | peers, runs)
    full, tenth = found.values()
    for name in ("check", "up"):
        show(f"{name} of {REGISTER:,}", *_compared(full[name], full["original"]), _growth(full[name], tenth[name]))
    show(f"bare aiohttp on {REGISTER:,}", *_compared(full["aiohttp"], full["original"]))


def latency(runs: int) -> None:
    with nginx.serving() as port:
        found = {}
        for size in (2000, 200):
            dcat, bare = corpus.catalogue(size, port, "slow")
            found[size] = alternating(
                {"us": partial(_check, dcat, size), "original": partial(_original, bare, size)}, runs
            )
    full, tenth = found.values()
    show("check of 2,000 at 100 ms", *_compared(full["us"], full["original"]), _growth(full["us"], tenth["us"]))


def start_up(runs: int) -> None:
    commands = {"now": DISTHEALTH, "1.1.0": released_command()}
    found = alternating({name: partial(timed, [one, "--help"]) for name, one in commands.items()}, 5 * runs)
    show("disthealth --help", *(f"{name} {1000 * run.seconds:.0f} ms" for name, run in found.items()))


def _compared(us: Run, original: Run) -> tuple[object, ...]:
    ratios = f"{original.seconds / us.seconds:.2f}x the speed, {us.total_mb / original.total_mb:.2f}x the memory"
    return us, f"original {original}", ratios


def _growth(full: Run, tenth: Run) -> str:
    return f"ten times the size takes {full.seconds / tenth.seconds:.1f}x the time"


def _check(dcat: Path, size: int) -> Run:
    command = [DISTHEALTH, "check", str(dcat), "--allow-private", "--concurrency", CONCURRENCY, "--format", "json"]
    return timed(command, lambda output: json.loads(output)["summary"]["states"]["usable"] == size)


def _original(bare: Path, size: int) -> Run:
    return timed([*node_peer("probe.mjs"), str(bare), CONCURRENCY], lambda output: int(output) == size)


def _fetch_only(bare: Path, size: int) -> Run:
    """The ceiling for any probe that is built on aiohttp."""
    return timed([sys.executable, str(HERE / "peers/fetch.py"), str(bare), CONCURRENCY], lambda out: int(out) == size)


def _up(dcat: Path, size: int) -> Run:
    """With its defaults, so deep parses run meanwhile."""
    nats_port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        ports = ["--nats-port", str(nats_port), "--port", str(free_port())]
        command = [DISTHEALTH, "up", str(dcat), "--allow-private", "--data-dir", folder, *ports]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                with Scales(process.pid) as scales:
                    asyncio.run(_until_all_usable(nats_port, size))
                    return Run(time.perf_counter() - started, scales.total_mb, scales.largest_mb)
            finally:
                process.terminate()


async def _until_all_usable(nats_port: int, size: int) -> None:
    async with asyncio.timeout(300), connected(Address(url=f"nats://127.0.0.1:{nats_port}"), patience_s=30) as bus:
        while await last_position(bus.patient, names.CHANGES) < size:
            await asyncio.sleep(0.1)
        while (await asking.ask(bus, Summarise(), Overview)).summary.states["usable"] < size:
            await asyncio.sleep(0.05)
