"""What a portal pays for being monitored, when it makes each of a dataset's 14 formats on request.

The monitor's interval and its cooldown are equal, as they are by default. The count starts when every export has had
its first probe and parse.
"""

import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import show
from benchmarks.release import released_command
from benchmarks.tools import DISTHEALTH
from tests.support import files
from tests.support.samples import zipped
from tests.support.site import Page, Site
from tests.support.waiting import free_port

# Most of a portal's datasets are small.
ROWS = (50, 150, 400, 1000, 3000, 8000)
INTERVALS, INTERVAL_S = 10, 6
# An export is sent as it is made, at 16 MB/s, so a client that hangs up spares the host the rest.
_CHUNK_BYTES, _CHUNK_S = 16_384, 0.001
_TYPES = {
    "csv": "text/csv",
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "geojson": "application/geo+json",
    "jsonld": "application/ld+json",
    "rdf": "application/rdf+xml",
    "ttl": "text/turtle",
    "n3": "text/n3",
    "kml": "application/vnd.google-earth.kml+xml",
    "gpx": "application/gpx+xml",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "zip": "application/zip",
    "parquet": "application/vnd.apache.parquet",
    "fgb": "application/octet-stream",
}
_URLS = len(ROWS) * len(_TYPES)


class _Load(NamedTuple):
    first_requests: int
    requests: int
    megabytes: float

    def __str__(self) -> str:
        each, first = self.requests / _URLS / INTERVALS, self.first_requests / _URLS
        return (
            f"{each:.2f} requests for each URL in an interval (after {first:.1f} at the start), {self.megabytes:.1f} MB"
        )


def load_on_host(_: int) -> None:
    now, then = _load(DISTHEALTH), _load(released_command())
    work = f"{len(ROWS)} datasets in {len(_TYPES)} formats, over {INTERVALS} intervals"
    show(work, now, f"1.1.0 {then}", f"{now.megabytes / then.megabytes:.0%} of its bytes")


def _load(command: str) -> _Load:
    pages = {f"/{rows}/exports/{name}": partial(_made, rows, name) for rows in ROWS for name in _TYPES}
    for rows in ROWS:
        _exports(rows)
    with tempfile.TemporaryDirectory() as folder, Site(pages) as site:
        Path(folder, "catalog.ttl").write_text("".join(_dataset(site.url, rows) for rows in ROWS))
        options = [
            *("--data-dir", f"{folder}/data", "--nats-port", str(free_port()), "--port", str(free_port())),
            *("--interval", f"{INTERVAL_S}s", "--deep-cooldown", f"{INTERVAL_S}s", "--allow-private"),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([command, "up", f"{folder}/catalog.ttl", *options], **quiet) as process:
            try:
                _until_parsed(command, options[3], site)
                first_requests, first_bytes = len(site.asked), site.bytes_sent
                time.sleep(INTERVALS * INTERVAL_S)
                unseen = pages.keys() - {asked.path for asked in site.asked[first_requests:]}
                load = _Load(first_requests, len(site.asked) - first_requests, (site.bytes_sent - first_bytes) / 1e6)
            finally:
                process.terminate()
    if unseen:
        raise RuntimeError(f"{command} never came back to {min(unseen)}.")
    return load


def _until_parsed(command: str, nats_port: str, site: Site) -> None:
    """All but the format that has no reader. A verdict on an earlier fingerprint counts too."""
    status = [command, "status", "--format", "json", "--nats", f"nats://127.0.0.1:{nats_port}"]
    for _ in range(300):
        listed = subprocess.run(status, capture_output=True, text=True).stdout if len(site.asked) > _URLS else ""
        verdicts = [one["verdicts"] for one in json.loads(listed)["distributions"]] if listed else []
        if sum(any(one["depth"] == "deep" and one["valid"] for one in some) for some in verdicts) >= _URLS - len(ROWS):
            return
        time.sleep(0.2)
    raise RuntimeError(f"{command} did not find every export valid.")


def _dataset(url: str, rows: int) -> str:
    dcat = "http://www.w3.org/ns/dcat#"
    links = (
        f'[ <{dcat}downloadURL> <{url}/{rows}/exports/{name}>; <{dcat}mediaType> "{_TYPES[name]}" ]' for name in _TYPES
    )
    return f"<urn:dataset:{rows}> a <{dcat}Dataset>; <{dcat}distribution> {', '.join(links)} .\n"


def _made(rows: int, name: str, _: object) -> Page:
    """With no date, length or ETag. An archive holds the time at which it was made."""
    body = _exports(rows)[name]
    if name in ("xlsx", "zip"):
        body = files.rezipped(body, time.gmtime()[:6])

    def chunks() -> Iterator[bytes]:
        for start in range(0, len(body), _CHUNK_BYTES):
            yield body[start : start + _CHUNK_BYTES]
            time.sleep(_CHUNK_S)

    return Page(type=_TYPES[name], modified=None, stream=chunks)


@cache
def _exports(rows: int) -> dict[str, bytes]:
    def each(line: str) -> str:
        return "".join(line.format(**ship) for ship in ships)

    ships = [{"id": number, "port": f"Dock {number * 7919 % 10007}", "tons": number % 900} for number in range(rows)]
    turtle = each('<urn:ship:{id}> <urn:v:port> "{port}"; <urn:v:tons> {tons} .\n')
    graph = [{"@id": f"urn:ship:{ship['id']}", "port": ship["port"], "tons": ship["tons"]} for ship in ships]
    described = each('<r:Description r:about="urn:ship:{id}"><port>{port}</port><tons>{tons}</tons></r:Description>\n')
    places = each("<Placemark><name>{port}</name><Point><coordinates>4.3,50.8</coordinates></Point></Placemark>\n")
    points = each('<wpt lat="50.8" lon="4.3"><name>{port}</name></wpt>\n')
    texts = {
        "json": json.dumps(ships),
        "jsonl": "".join(f"{json.dumps(ship)}\n" for ship in ships),
        "jsonld": json.dumps({"@context": {"@vocab": "urn:v:"}, "@graph": graph}),
        "rdf": f'<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="urn:v:">{described}</r:RDF>',
        "ttl": turtle,
        "n3": turtle,
        "kml": f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{places}</Document></kml>',
        "gpx": f'<gpx xmlns="http://www.topografix.com/GPX/1/1" version="1.1">{points}</gpx>',
    }
    return {name: text.encode() for name, text in texts.items()} | {
        "csv": files.table(rows),
        "geojson": files.features(rows),
        "xlsx": files.xlsx(tuple(ships[0]), *(tuple(ship.values()) for ship in ships)),
        "zip": zipped(files.shapefile(rows)),
        "parquet": files.parquet(rows),
        "fgb": b"fgb\x03fgb\x00" + random.Random(rows).randbytes(60 * rows),
    }
