"""Large catalogues: `list` beside a bare parse, ten times the size, the catalog service, and a first sweep.

NATIONAL_CATALOGUE names a real catalogue in gzipped N-Triples, such as Belgium's. Without it a made-up one is used.
Its URLs are never requested: for `up`, each host is replaced by a loopback address first.
"""

import asyncio
import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.measure import Run, Scales, alternating, show, timed
from benchmarks.tools import DISTHEALTH, HERE, SCRATCH
from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.commands.monitored import next_reading
from disthealth_core import formats
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.log import last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.messages.sources import Source
from disthealth_core.records.sources import add_source
from disthealth_core.settings import Address, WebSettings
from tests.support.broker import Broker
from tests.support.waiting import free_port

_MILLION = int(os.environ.get("CATALOGUE_SIZE", "1000000"))
_DCAT, _DCT = "http://www.w3.org/ns/dcat#", "http://purl.org/dc/terms/"
_URL_STATEMENT = re.compile(
    rb'^(\S+ <[^>]*(?:URL|contentUrl|/url|dataDump|sparqlEndpoint|endpointDescription)> [<"])\s*https?://([^/>"?#]*)',
    re.IGNORECASE,
)
_TRIPLE = b"<urn:a> <urn:b> <urn:c> .\n"
_BODIES = {
    formats.CSV: b"ship,tons\n" + b"Alba,120\n" * 2000,
    formats.JSON: b'[{"ship": "Alba"}]',
    formats.JSON_LD: b'{"@id": "urn:a", "urn:b": "c"}',
    formats.XML: b"<ships><ship>Alba</ship></ships>",
    formats.KML: b'<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark/></kml>',
    **dict.fromkeys((formats.TURTLE, formats.N_TRIPLES, formats.N3), _TRIPLE * 500),
}


def listing(runs: int) -> None:
    path = _national()
    bare = [sys.executable, str(HERE / "peers/bare.py"), str(path), formats.N_TRIPLES, "lenient"]
    found = alternating({"list": partial(_list, path), "bare": partial(timed, bare)}, runs)
    ratio = found["list"].seconds / found["bare"].seconds
    show(
        f"list of {path.name}",
        found["list"],
        f"{ratio:.1f}x a bare, lenient pyoxigraph parse ({found['bare'].seconds:.2f} s)",
    )


def scaling(runs: int) -> None:
    found = alternating({str(size): partial(_list, _made_up(size), size) for size in (_MILLION, _MILLION // 10)}, runs)
    full, tenth = found.values()
    show(
        f"list of {_MILLION:,} distributions",
        full,
        f"ten times the size takes {full.seconds / tenth.seconds:.1f}x the time",
    )


def service(_: int) -> None:
    """With a rollup to compare against. No probe runs, so nothing is requested."""

    async def read(url: str, path: Path) -> float:
        source = Source(location=str(path))
        async with connected(Address(url=url), patience_s=30) as bus:
            # The rollup has caught up with the reading before.
            await asking.ask(bus, Summarise(at_least=await last_position(bus.patient, names.EVENTS)), Overview, 1800)
            started = time.perf_counter()
            await add_source(bus, source)
            result = await next_reading(bus, source)
        if result.distributions != _MILLION:
            raise RuntimeError(f"The catalog service went wrong: {result}")
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "nats")) as broker:
        options, path = ("--nats", broker.url, "--data-dir", folder), Path(shutil.copy(_made_up(_MILLION), folder))
        with _started("run", "rollup", *options), _started("run", "catalog", *options) as pid, Scales(pid) as scales:
            first_s, same_s = uvloop.run(read(broker.url, path)), uvloop.run(read(broker.url, path))
            with gzip.open(path, "ab") as file:
                file.write(b"# Exported again.\n")
            other_s = uvloop.run(read(broker.url, path))
    times = f"first reading {first_s:.0f} s, of the same bytes {same_s:.1f} s, of other bytes {other_s:.0f} s"
    show(f"the catalog service at {_MILLION:,} distributions", f"{scales.total_mb:.0f} MB with its parser", times)


def national(_: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(_first_sweep(Path(folder)))


async def _first_sweep(folder: Path) -> None:
    port, nats_port, path = free_port(), free_port(), folder / "catalogue.nt"
    addresses = _with_loopback_hosts(_national(), path, port)
    total = await _count_loopback_only(path, {f"http://{address}:{port}" for address in addresses})
    list_s = _list(path).seconds
    options = ("--data-dir", str(folder / "data"), "--nats-port", str(nats_port), "--port", str(free_port()))
    async with await asyncio.start_server(_answer, addresses, port):
        started, first_s, listed_s = time.perf_counter(), 0.0, 0.0
        with _started("up", str(path), "--allow-private", "--no-deep", *options) as pid, Scales(pid) as scales:
            async with connected(Address(url=f"nats://127.0.0.1:{nats_port}"), patience_s=60) as bus:
                while True:
                    summary = (await asking.ask(bus, Summarise(), Overview, patience_s=60)).summary
                    first_s = first_s or bool(summary.outcomes) * (time.perf_counter() - started)
                    listed_s = listed_s or (summary.total == total) * (time.perf_counter() - started)
                    if sum(summary.outcomes.values()) == total:
                        break
                    await asyncio.sleep(1)
            swept_s = time.perf_counter() - started
    show(
        f"up on {total:,} distributions at {len(addresses)} hosts",
        f"first results after {first_s:.0f} s, all probed after {swept_s:.0f} s",
        f"all listed after {listed_s:.0f} s, which is {listed_s / list_s:.1f}x the time of list",
        f"{scales.total_mb:.0f} MB with the broker, largest process {scales.largest_mb:.0f} MB",
        summary.outcomes,
    )


def _with_loopback_hosts(original: Path, copy: Path, port: int) -> list[str]:
    addresses: dict[bytes, str] = {}

    def moved(found: re.Match[bytes]) -> bytes:
        high, low = divmod(len(addresses), 250)
        return (
            found[1] + f"http://{addresses.setdefault(found[2].lower(), f'127.0.{high + 1}.{low + 1}')}:{port}".encode()
        )

    with gzip.open(original) as lines, copy.open("wb") as output:
        output.writelines(_URL_STATEMENT.sub(moved, line) for line in lines)
    return list(addresses.values())


async def _count_loopback_only(path: Path, origins: set[str]) -> int:
    """Read the copy as `up` will, and stop if anything that it would request is not our own server."""
    async with Web(WebSettings()) as web, reading(web, [Source(location=str(path))], SourceLimits()) as catalogue:
        for one in catalogue:
            for url in (one.declaration.url, one.declaration.description_url or ""):
                if (origin := re.match("https?:/*[^/?#]*", url)) and origin[0] not in origins:
                    sys.exit(f"{url} was not moved to a loopback address.")
        return len(catalogue)


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """A small file of the type that is asked for, where we have one."""
    try:
        while request := await reader.readuntil(b"\r\n\r\n"):
            if length := re.search(rb"(?im)^content-length: *(\d+)", request):
                await reader.readexactly(int(length[1]))
            accepted = re.search(rb"(?im)^accept: *([^,;\r]+)", request)
            served = asked if accepted and (asked := accepted[1].decode()) in _BODIES else formats.BINARY
            body = _BODIES.get(served, bytes(4096))
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {served}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + (b"" if request.startswith(b"HEAD") else body))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


@contextmanager
def _started(*arguments: str) -> Iterator[int]:
    with subprocess.Popen([DISTHEALTH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def _list(path: Path, size: int | None = None) -> Run:
    def is_whole(output: str) -> bool:
        return f'"summary":{{"total":{size or ""}' in output[output.rfind("\n],\n") :]

    return timed([DISTHEALTH, "list", str(path), "--format", "json"], is_whole)


def _national() -> Path:
    return Path(named).resolve() if (named := os.environ.get("NATIONAL_CATALOGUE")) else _made_up(78_000)


def _made_up(size: int) -> Path:
    """Four distributions to a dataset, with about as much prose as a real catalogue has."""
    path = SCRATCH / f"catalogue-{size}.nt.gz"
    if not path.exists():
        with gzip.open(draft := path.with_suffix(".draft"), "wt", compresslevel=1) as file:
            file.writelines(map(_statements, range(size)))
        draft.replace(path)
    return path


def _statements(number: int) -> str:
    # Real IRIs are hashes, which come in no order.
    dataset, distribution = (
        f"<urn:{kind}:{n * 2654435761 % 2**32:08x}>" for kind, n in (("set", number // 4), ("file", number))
    )
    about_dataset = (
        f"{dataset} <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <{_DCAT}Dataset> .\n"
        f'{dataset} <{_DCT}title> "Ships of port {number}"@en .\n'
        f'{dataset} <{_DCT}description> "{"The arrivals and departures of each year. " * 12}"@en .\n'
        f"{dataset} <{_DCT}publisher> <urn:publisher:{number % 499}> .\n"
        f"{dataset} <{_DCAT}contactPoint> <mailto:data@port{number % 499}.example> .\n"
    )
    return about_dataset * (number % 4 == 0) + (
        f"{dataset} <{_DCAT}distribution> {distribution} .\n"
        f"{distribution} <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <{_DCAT}Distribution> .\n"
        f"{distribution} <{_DCAT}downloadURL> <https://port{number % 250}.example/files/{number}> .\n"
        f'{distribution} <{_DCAT}mediaType> "{list(_BODIES)[number % len(_BODIES)]}" .\n'
        f'{distribution} <{_DCT}title> "File {number}"@en .\n'
        f'{distribution} <{_DCT}description> "{"One row for each ship. " * 8}"@en .\n'
        f"{distribution} <{_DCT}license> <https://creativecommons.org/publicdomain/zero/1.0/> .\n"
    )
