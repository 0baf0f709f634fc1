"""Map services (WMS, WFS, WCS and WMTS), which are judged by their answer to GetCapabilities."""

from urllib.parse import parse_qsl, urlsplit

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.xml import Outline, has_no_entities

_SERVICES_BY_ROOT = {
    "WMS_Capabilities": {formats.WMS},
    "WMT_MS_Capabilities": {formats.WMS},
    "WFS_Capabilities": {formats.WFS},
    "WCS_Capabilities": {formats.WCS},
    "Capabilities": {formats.WCS, formats.WMTS},
}


def asked_of(url: str) -> str | None:
    """The operation that the URL already names, in lower case."""
    return _parameters(url).get("request", "").lower() or None


def capabilities_url(url: str, service: str) -> str:
    """The URL with its own parameters, such as the name of a map file, and those that it lacks."""
    own = _parameters(url)
    if own.get("request"):
        return url
    added = "request=GetCapabilities" if own.get("service") else f"service={name_of(service)}&request=GetCapabilities"
    address, _, query = url.partition("#")[0].partition("?")
    kept = [pair for pair in query.split("&") if pair and pair.lower().rstrip("=") not in ("request", "service")]
    return f"{address}?{'&'.join([*kept, added])}"


def read(document: Document, reading: FileReading) -> None:
    def check_root(root: str) -> None:
        if root not in _SERVICES_BY_ROOT:
            raise InvalidError(f"the answer to GetCapabilities is XML with the root <{root}>, and no capabilities")
        if document.syntax not in _SERVICES_BY_ROOT[root]:
            message = f"It answers with <{root}>, so it is no {name_of(document.syntax)}. Correct the declared format."
            reading.warn("other-format", message)
        reading.found()

    Outline(check_root).parse(document, reading)


def _parameters(url: str) -> dict[str, str]:
    return {name.lower(): value for name, value in parse_qsl(urlsplit(url).query)}


READERS = dict.fromkeys(sorted(formats.MAP_SERVICES), Reader(read=read, is_harmless=has_no_entities))
