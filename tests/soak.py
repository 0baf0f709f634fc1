"""`make soak`: one `up` under steady load at short intervals. Exits 1 unless every process stays level in memory."""

import argparse
import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from random import Random

import httpx
import psutil

from disthealth_cli.up.broker import with_credentials
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import last_position
from disthealth_core.settings import Address
from tests.chaos.load import GRACE_S, Load
from tests.chaos.witness import Witness
from tests.support.events import NT
from tests.support.services import running
from tests.support.site import Page, Site
from tests.support.system import TOKEN, System

_STEADY_FILES = 80
_SAMPLE_S = 5
# A process is level when the second half of the run adds less than this. Caches fill during the first half.
_LEVEL_MB, _LEVEL_FILES = 5, 10
_CHILDREN = {"nats-server": "broker", "run rollup": "rollup", "run probe": "probe", "run importer": "importer"}
_PAGES = ("/api/summary", "/api/distributions", "/api/incidents", "/feed.atom", "/metrics", "/")


async def soak(folder, seconds):
    """Samples of (minutes, MB, open files) by process, and the counts of what happened."""
    samples, counts = defaultdict(list), Counter()
    async with AsyncExitStack() as stack:
        steady = stack.enter_context(Site({"*": Page(b"<urn:s> <urn:p> <urn:o> .\n", NT)}))
        receiver, *sites = (stack.enter_context(Site({"*": Page()})) for _ in range(5))
        settings = {"interval": "2s", "grace": GRACE_S, "deep": "true", "deep_cooldown": "10s", "digest_interval": "1m"}
        entries = [(f"{steady.url}/{number}.nt", NT) for number in range(_STEADY_FILES)]
        system = stack.enter_context(System(folder, *entries, notify=receiver.url.replace("http", "json"), **settings))
        address = with_credentials(Address(url=system.nats), DataFolder(system.data))
        bus = await stack.enter_async_context(connected(address, patience_s=10))
        http = await stack.enter_async_context(httpx.AsyncClient(base_url=system.url, trust_env=False))
        load = Load(sites, folder / "changing.ttl", Witness(bus), Random(1))
        assert system.command("add", folder / "changing.ttl").returncode == 0
        hook = {"json": {"url": receiver.url}, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        (await http.post("/api/webhooks", **hook)).raise_for_status()
        for work in (load.keep_changing(), load.keep_producing(), _keep_visiting(http, counts), _keep_failing(load)):
            await stack.enter_async_context(running(work))
        started = time.monotonic()
        while (elapsed_s := time.monotonic() - started) < seconds:
            for name, (size, files) in _weigh(psutil.Process(system.process.pid)).items():
                samples[name].append((elapsed_s / 60, size, files))
            for site in (steady, receiver, *sites):
                site.asked.clear()
            await asyncio.sleep(_SAMPLE_S)
        counts["events"] = await last_position(bus, names.EVENTS)
        counts["changes"] = await last_position(bus, names.CHANGES)
    counts["restarts"] = system.log.read_text().count("Restarting the")
    return samples, counts


async def _keep_visiting(http, counts):
    while True:
        with suppress(httpx.HTTPError):
            async with http.stream("GET", "/api/changes/stream"):
                for page in _PAGES:
                    counts["pages served"] += (await http.get(page)).is_success
                counts["unhealthy answers"] += not (await http.get("/healthz")).is_success
                await asyncio.sleep(1)
        await asyncio.sleep(0.1)


async def _keep_failing(load):
    random = Random(1)
    while True:
        await asyncio.sleep(45)
        with load.outage(random):
            await asyncio.sleep(15)


def _weigh(up):
    """Memory of its own, without the files that a process maps. Parsers come and go, so the largest stands for all."""
    found = defaultdict(lambda: (0.0, 0))
    for process in (up, *up.children(recursive=True)):
        with suppress(psutil.Error):
            command, memory = " ".join(process.cmdline()), process.memory_info()
            name = next((name for words, name in _CHILDREN.items() if words in command), "parsers")
            name = "up" if process == up else name
            if not command.startswith("/bin/sh"):
                found[name] = max(found[name], ((memory.rss - getattr(memory, "shared", 0)) / 1e6, process.num_fds()))
    return found


def report(samples):
    """Prints each process's medians by quarter of the run, and gives the names of those that are not level."""
    print(f"{'Process':10}{'MB in each quarter':>28}{'MB an hour, second half':>26}{'Open files, last half':>24}")
    growing = []
    for name, series in samples.items():
        quarters = [series[len(series) * part // 4 : len(series) * (part + 1) // 4] for part in range(4)]
        sizes, files = ([statistics.median(one[field] for one in quarter) for quarter in quarters] for field in (1, 2))
        minutes, later_sizes, _ = zip(*quarters[2], *quarters[3], strict=True)
        per_minute = statistics.linear_regression(minutes, later_sizes).slope
        is_level = per_minute * (minutes[-1] - minutes[0]) < _LEVEL_MB and files[3] - files[2] < _LEVEL_FILES
        growing += [name] * (not is_level)
        figures = "".join(f"{size:7.1f}" for size in sizes)
        figures += f"{60 * per_minute:+26.1f}{files[2]:18.0f}{files[3]:6.0f}"
        print(f"{name:10}{figures}  {'level' if is_level else 'GROWS'}")
    return growing


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    minutes, folder = max(parser.parse_args().minutes, 1), Path(tempfile.mkdtemp(prefix="disthealth-soak-"))
    samples, counts = asyncio.run(soak(folder, 60 * minutes))
    print(f"{minutes:g} minutes:", ", ".join(f"{name} {count:,}" for name, count in counts.items()))
    if report(samples) or counts["restarts"]:
        sys.exit(f"A process grew or was restarted. The log is in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
