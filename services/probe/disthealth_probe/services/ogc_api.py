"""OGC API Features. Many a web site has /collections/ in its URLs too, so only the answer tells."""

import re
from typing import Any
from urllib.parse import urljoin

from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError, Parsed
from disthealth_core.content.reader import Expected
from disthealth_core.content.signatures import SLICE_BYTES
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_probe.probing import Probing, report_on_service
from disthealth_probe.services import api, map_service
from disthealth_probe.services.asking import address, fetch, fetch_object, parameters_of

# A collection with or without its items, the list of collections, or where servers usually have their landing page.
_PATH = re.compile(
    r"([^?]*?/collections/[^/?]+)(/items)?/?(?:\?|$)"
    r"|([^?]*?/(?:collections|ogc/(?:features(?:/v\d+)?|v\d[\d_]*)|ogc[_-]?api(?:/[\w-]+)??|ogcfeatureserver|wfs3))/?(?:\?|$)",
    re.I,
)
# Catalogues also call it WFS, whose successor it is.
_TYPES = (None, formats.JSON, formats.GEOJSON, formats.WFS)
_OF_ITEMS = ("f", "limit", "offset", "startindex", "bbox", "bbox-crs", "crs", "datetime", "filter", "filter-lang")
_ACCEPT = {"Accept": f"{formats.GEOJSON}, {formats.JSON};q=0.9, */*;q=0.1"}


def recognises(declared: Declaration) -> bool:
    found = declared.declared_type in _TYPES and _PATH.match(declared.url)
    if not found or (found[1] and formats.guessed_format(found[1]).media_type and not found[2]):
        return False
    # Items that are asked for in some format are a file like any other.
    is_stated = declared.declared_type in (formats.JSON, formats.GEOJSON) or "f" in parameters_of(declared.url)
    return not (found[2] and is_stated)


async def probe(probing: Probing) -> ProbeReport:
    found = _PATH.match(probing.declared.url)
    assert found
    path = found[1] or found[3]
    try:
        about = await _description(probing, path)
        parsed = await (_collection if found[1] else _service)(probing, path, about)
    except NotJudgedError as error:
        parsed = Parsed("not-judged", str(error), syntax=formats.GEOJSON)
    if parsed:
        return report_on_service(probing, parsed)
    return await (map_service.probe if map_service.recognises(probing.declared) else api.probe)(probing)


async def _description(probing: Probing, path: str) -> dict[str, Any]:
    """Empty for what may be no such service. Its failure is left for the ordinary request to find."""
    try:
        # A server must refuse the parameters of items anywhere else.
        return await fetch_object(probing, address(probing.declared.url, path=path, drops=_OF_ITEMS.__contains__)) or {}
    except RequestFailedError as failure:
        if failure.status is None or failure.reason:
            raise
        return {}


async def _service(probing: Probing, path: str, about: dict[str, Any]) -> Parsed | None:
    if "collections" not in about and _link(about, "data") is not None and _link(about, "conformance") is not None:
        url = address(probing.declared.url, path=f"{path}/collections", drops=_OF_ITEMS.__contains__)
        about = await fetch_object(probing, url) or {}
    if not (isinstance(about.get("collections"), list) and isinstance(about.get("links"), list)):
        return None
    lack = None if about["collections"] else "The service has no collections."
    return Parsed("empty" if lack else "data", lack, syntax=formats.JSON)


async def _collection(probing: Probing, path: str, about: dict[str, Any]) -> Parsed | None:
    link = _link(about, "items")
    if link is None and about.get("itemType") != "feature":
        return None
    # The standard fixes the path. Links often name a host behind a proxy, so only one to this very site is followed.
    site = "/".join(path.split("/")[:3]) + "/"
    linked = urljoin(path, link) if link and "[" not in link else ""
    items = linked.partition("?")[0] if linked.startswith(site) else f"{path}/items"
    output = [pair for pair in linked.partition("?")[2].split("&") if pair.startswith("f=")]
    url = address(probing.declared.url, *output, "limit=1", path=items, drops=lambda name: name == "f")
    try:
        answer, sample = await fetch(probing, url, _ACCEPT, SLICE_BYTES)
    except RequestFailedError as failure:
        if failure.timed_out or failure.status in (400, 406):
            raise NotJudgedError(f"The collection is there, and did not give us one item. {failure}") from None
        raise
    if answer.served.media_type in (formats.HTML, formats.GML, formats.XML) and b"Exception" not in answer.start:
        raise NotJudgedError(f"The collection gives its items as {answer.served}, though GeoJSON was asked for.")
    parsed = await probing.sampler.judge(sample, Expected(media_type=formats.GEOJSON, url=answer.url), answer.headers)
    message = "The collection has no features." if parsed.finding == "empty" else parsed.message
    # We asked for only a part ourselves, so that is nothing to warn of.
    return replace(parsed, message=message, warnings=())


def _link(about: dict[str, Any], rel: str) -> str | None:
    """Its URL, for JSON if there is a choice. Newer parts of the standard spell a relation as an IRI."""
    listed = about.get("links") if isinstance(about.get("links"), list) else None
    links = [one for one in listed or () if isinstance(one, dict) and str(one.get("rel")).rpartition("/")[2] == rel]
    in_json = (one for one in links if str(one.get("type")).startswith((formats.GEOJSON, formats.JSON)))
    return str(next(in_json, {}).get("href", "")) if links else None
