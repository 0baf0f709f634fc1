"""Requests to the other addresses of a service than the declared one."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from disthealth_core.content.findings import NotJudgedError
from disthealth_core.content.signatures import text_start, without_gzip
from disthealth_core.formats import GEOJSON, JSON
from disthealth_core.http.requestable import requestable
from disthealth_core.http.samples import Sample, sample_of
from disthealth_core.http.web import Answer
from disthealth_core.text import in_bytes
from disthealth_probe.probing import Probing

ACCEPT_JSON = {"Accept": f"{JSON}, {GEOJSON};q=0.9, */*;q=0.1"}
# A list of some thousand layers or collections fits in this.
_JSON_BYTES = 4_000_000


def parameters_of(url: str) -> dict[str, str]:
    """Those that have a value, by their names in lower case."""
    return {name.lower().removeprefix("amp;"): value for name, value in parse_qsl(url.partition("?")[2])}


def address(url: str, *added: str, path: str | None = None, drops: Callable[[str], bool] = lambda _: False) -> str:
    """The URL's own parameters stay as they are written, since they may name a map file or hold a key."""
    own_path, _, query = url.partition("?")
    names = {pair.partition("=")[0].lower() for pair in added}
    pairs = ((pair, unquote_plus(pair.partition("=")[0]).lower().removeprefix("amp;")) for pair in query.split("&"))
    query = "&".join([*(pair for pair, name in pairs if pair and name not in names and not drops(name)), *added])
    return (path or own_path) + (f"?{query}" if query else "")


async def fetch(
    probing: Probing, url: str, headers: dict[str, str], size: int, timeout_s: float | None = None
) -> tuple[Answer, Sample]:
    """Raises RequestFailedError."""

    async def use(answer: Answer) -> tuple[Answer, Sample]:
        answer.require_success()
        return answer, await sample_of(answer.read, size)

    visit, declared_url = probing.visit, probing.visit.url
    visit.url = requestable(url)
    try:
        return await visit.request("GET", use, headers, timeout_s=timeout_s)
    finally:
        visit.url = declared_url


async def fetch_object(probing: Probing, url: str) -> dict[str, Any] | None:
    """None for an answer that is no JSON object. Raises RequestFailedError or NotJudgedError."""
    _, sample = await fetch(probing, url, ACCEPT_JSON, _JSON_BYTES)
    body = without_gzip(sample.raw, _JSON_BYTES)
    if sample.timed_out and text_start(body)[:1] in (b"", b"{"):
        raise NotJudgedError("The service's answer did not arrive in time.")
    if len(body) >= _JSON_BYTES and text_start(body).startswith(b"{"):
        raise NotJudgedError(f"The service's answer is over the limit of {in_bytes(_JSON_BYTES)}.")
    return object_in(body)


def object_in(body: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(body.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
