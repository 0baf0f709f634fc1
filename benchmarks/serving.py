"""The services on a synthetic log: replay, latency, many clients, and a million distributions.

No probe runs here, so the made-up URLs are never requested.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import psutil
import uvloop

from benchmarks import synthetic
from benchmarks.measure import Scales, alternating, median_ms, show, timed
from benchmarks.probing import REGISTER
from benchmarks.tools import DISTHEALTH, HERE
from disthealth.client import connect
from disthealth.documents import ImportOutcome
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.heartbeat import heartbeat_in
from disthealth_core.bus.log import call, entry_at, nanoseconds
from disthealth_core.exports.report import period_start
from disthealth_core.messages.events import Imported, decode_event
from disthealth_core.messages.queries import (
    DEFAULT_PERIOD_DAYS,
    ListDatasets,
    ListNews,
    MeasurePeriod,
    Search,
    StatusPage,
    Summarise,
    TraceTrend,
)
from disthealth_core.settings import Address
from tests.support.broker import Broker
from tests.support.waiting import eventually, free_port

_CLIENTS = 500
_LEGS = ("in all", "matching", "storing the event", "storing the change", "delivery", "a bare request to the broker")


def replay(runs: int) -> None:
    """A month of daily probes."""
    found = {}
    for size in (REGISTER, REGISTER // 10):
        with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
            events = uvloop.run(synthetic.fill(broker.url, size, rounds=30))
            command = [DISTHEALTH, "replay", "--nats", broker.url]
            contenders = {
                "replay": partial(timed, command),
                "one URL": partial(timed, [*command, "--url", synthetic.url_of(0)]),
                "read": partial(timed, [sys.executable, str(HERE / "peers/read.py"), broker.url]),
            }
            found[events] = alternating(contenders, runs)
    (events, full), (_, tenth) = found.items()
    show(
        f"replay of {events:,} events",
        f"{events / full['replay'].seconds:,.0f} events/s",
        f"{full['read'].seconds / full['replay'].seconds:.0%} of the rate of reading and decoding them",
        f"ten times the size takes {full['replay'].seconds / tenth['replay'].seconds:.1f}x the time",
        f"with --url {full['one URL'].seconds:.2f} s",
    )


def live(_: int) -> None:
    with _system(REGISTER) as (broker, port, folder), _service("importer-listener", broker, folder):
        legs = uvloop.run(_to_subscriber(broker.url))
        show("import outcome to a subscriber", *(f"{name} {ms:.1f} ms" for name, ms in legs.items()))
        show(f"import outcome to {_CLIENTS} stream clients", f"{uvloop.run(_to_clients(broker.url, port)):.1f} ms")


def million(_: int) -> None:
    for size in (100_000, 1_000_000):
        with _system(size):
            pass


@contextmanager
def _system(size: int) -> Iterator[tuple[Broker, int, str]]:
    """A rollup, a scheduler and a gateway, with the rollup restarted once. Shows how they do."""
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "nats")) as broker, ExitStack() as running:
        uvloop.run(synthetic.fill(broker.url, size))
        started = time.perf_counter()
        with _service("rollup", broker, folder) as first, Scales(first.pid) as from_log:
            uvloop.run(_until_it_answers(broker.url))
            from_log_s = time.perf_counter() - started
        started = time.perf_counter()
        rollup = running.enter_context(_service("rollup", broker, folder))
        with Scales(rollup.pid) as restarted:
            uvloop.run(_until_it_answers(broker.url))
            restart_s = time.perf_counter() - started
            with _service("scheduler", broker, folder) as scheduler, Scales(scheduler.pid) as scheduling:
                uvloop.run(_until_scheduling(broker.url))
            queries = uvloop.run(_query_times(broker.url))
        gateway = running.enter_context(_service("gateway", broker, folder, "--port", str(port := free_port())))
        times = _answer_times(broker, port, size)
        weights = {
            "rollup": max(from_log.total_mb, restarted.total_mb),
            "scheduler": scheduling.total_mb,
            "gateway": psutil.Process(gateway.pid).memory_info().rss / 1e6,
            "broker": psutil.Process(broker.process.pid).memory_info().rss / 1e6,
        }
        memory = ", ".join(f"{name} {mb:.0f} MB" for name, mb in weights.items())
        disk = f"database {Path(folder, 'state/rollup.sqlite').stat().st_size / 1e6:.0f} MB"
        restart = f"restart {restart_s:.1f} s ({from_log_s:.1f} s with no database)"
        show(f"{size:,} distributions", memory, disk, restart, times, queries)
        yield broker, port, folder


@contextmanager
def _service(name: str, broker: Broker, folder: str, *options: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [DISTHEALTH, "run", name, "--nats", broker.url, "--data-dir", folder, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


async def _until_it_answers(url: str) -> None:
    async with connected(Address(url=url)) as bus:
        await asking.ask(bus, Search(limit=1), StatusPage, patience_s=1800)


async def _until_scheduling(url: str) -> None:
    """Until the scheduler has read the whole log, and has handed out work for a few seconds."""
    async with connected(Address(url=url)) as bus:
        heartbeats, working = await bus.nats.subscribe(names.HEARTBEAT), 0
        while working < 3:
            heard = heartbeat_in(await heartbeats.next_msg(timeout=60))
            working += heard.service == "scheduler" and heard.backlog is not None


async def _query_times(url: str) -> str:
    """Each is asked once, since the rollup would reuse the answer to a slow one."""
    queries = {
        "latest first": Search(sort="-since"),
        "worst first": Search(sort="label"),
        "one publisher": Search(publisher="Museum 7"),
        "a rare phrase": Search(q='"part 777"'),
        "a common word": Search(q="maps"),
        "summary": Summarise(),
        "datasets": ListDatasets(),
        "news": ListNews(),
        "trend": TraceTrend(),
        "report": MeasurePeriod(start=period_start(datetime.now(UTC), DEFAULT_PERIOD_DAYS)),
    }
    times = []
    async with connected(Address(url=url)) as bus:
        for name, query in queries.items():
            started = time.perf_counter()
            await asking.ask_json(bus, query, patience_s=60)
            times.append(f"{name} {1000 * (time.perf_counter() - started):.0f} ms")
    return ", ".join(times)


def _answer_times(broker: Broker, port: int, size: int) -> str:
    connection, url = HTTPConnection("127.0.0.1", port), synthetic.url_of(size // 2)

    def get(path: str) -> bool:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return bool(response.read()) and response.status == 200
        except ConnectionError:
            connection.close()
            return False

    paths = {
        "list page": "/api/distributions?state=unusable&limit=100",
        "badge": f"/badge.svg?url={quote(url, safe='')}",
    }
    for path in paths.values():
        eventually(partial(get, path))
    times = [f"{name} {median_ms(partial(get, path), 200):.1f} ms" for name, path in paths.items()]
    connection.close()
    status = median_ms(lambda: timed([DISTHEALTH, "status", url, "--nats", broker.url]), 5)
    return ", ".join([*times, f"status URL {status:.0f} ms"])


def _failure(number: int) -> ImportOutcome:
    url, fingerprint = synthetic.url_of(number), synthetic.fingerprint_of(number)
    return ImportOutcome(url=url, fingerprint=fingerprint, outcome="failed", error="Broken on line 9.")


async def _to_subscriber(url: str) -> dict[str, float]:
    """The whole way and each of its legs, by the times that the listener and the broker give their messages."""
    async with connect(url) as client, aclosing(client.changes()) as changes, connected(Address(url=url)) as bus:
        took = []
        for number in range(0, 400, 2):
            heard = asyncio.ensure_future(anext(changes))
            await asyncio.sleep(0.02 if took else 0.5)
            started = time.time_ns()
            await client.report_import(_failure(number))
            change, ended = (await heard).data, time.time_ns()
            cause = await entry_at(bus, names.EVENTS, change.caused_by)
            stored = await entry_at(bus, names.CHANGES, change.sequence)
            event = decode_event(cause.payload) if cause else None
            if not (cause and stored and isinstance(event, Imported)):
                raise RuntimeError(f"Change {change.sequence} does not come from the outcome.")
            times = (started, nanoseconds(event.time), cause.stored_ns, stored.stored_ns, ended)
            legs = (later - earlier for earlier, later in pairwise(times))
            took.append((ended - started, *legs, await _round_trip_ns(bus)))
    return {leg: statistics.median(ns) / 1e6 for leg, ns in zip(_LEGS, zip(*took, strict=True), strict=True)}


async def _round_trip_ns(bus: Bus) -> int:
    """The least that one pass through the broker costs when both sides have been idle."""
    await asyncio.sleep(0.02)
    started = time.time_ns()
    await call(bus, "INFO")
    return time.time_ns() - started


async def _to_clients(url: str, port: int) -> float:
    """Until the last of them has it."""
    streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(_CLIENTS)]
    for reader, writer in streams:
        writer.write(b"GET /api/changes/stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
    took = []
    async with connect(url) as client:
        for number in range(1000, 1060, 2):
            await asyncio.sleep(0.1)
            started = time.perf_counter()
            await client.report_import(_failure(number))
            for reader, _ in streams:
                await reader.readuntil(synthetic.url_of(number).encode())
            took.append(time.perf_counter() - started)
    for _, writer in streams:
        writer.close()
    return 1000 * statistics.median(took)
