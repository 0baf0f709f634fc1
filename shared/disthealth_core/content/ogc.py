"""Map services (WMS, WFS, WCS and WMTS), which are judged by their answer to GetCapabilities."""

from urllib.parse import parse_qsl

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import drain
from disthealth_core.content.findings import InvalidError
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.signatures import without_gzip
from disthealth_core.content.xml import Outline, has_no_entities
from disthealth_core.content.xml_stream import XmlParser, local_name

_SERVICES_BY_ROOT = {
    "WMS_Capabilities": {formats.WMS},
    "WMT_MS_Capabilities": {formats.WMS},
    "WFS_Capabilities": {formats.WFS},
    "WCS_Capabilities": {formats.WCS},
    "Capabilities": {formats.WCS, formats.WMTS},
}
# An element and the one that it stands in, for WMS, WFS and WMTS. A style has a name too.
_NAMES_OF_LAYERS = {("layer", "name"), ("featuretype", "name"), ("layer", "identifier")}


def asked_of(url: str) -> str | None:
    """The operation that the URL already names, in lower case."""
    asked = (value for name, value in parse_qsl(url.partition("?")[2]) if name.lower() == "request")
    return next(asked, "").lower() or None


def layers_in(raw: bytes, charset: str | None, limit: int) -> tuple[list[str], bool]:
    """The names of the layers or feature types in capabilities, and whether those were read to their end."""
    names: list[str] = []
    path, text = ["", ""], list[str]()

    def on_start(name: str, _: object) -> None:
        path.append(local_name(name).lower())
        text.clear()
        parser.expat.CharacterDataHandler = text.append if (path[-2], path[-1]) in _NAMES_OF_LAYERS else None

    def on_end(_: str) -> None:
        if name := "".join(text).strip():
            names.append(name)
        path.pop()
        text.clear()
        parser.expat.CharacterDataHandler = None

    def on_root(*_: object) -> None:
        parser.expat.StartElementHandler, parser.expat.EndElementHandler = on_start, on_end

    parser = XmlParser(on_root)
    try:
        drain(parser.parsed(iter([without_gzip(raw, limit)]), charset))
    except InvalidError:
        return names, False
    return names, True


def read(document: Document, reading: FileReading) -> None:
    def check_root(root: str) -> None:
        if root not in _SERVICES_BY_ROOT:
            raise InvalidError(f"the answer to GetCapabilities is XML with the root <{root}>, and no capabilities")
        if document.syntax not in _SERVICES_BY_ROOT[root]:
            message = f"It answers with <{root}>, so it is no {name_of(document.syntax)}. Correct the declared format."
            reading.warn("other-format", message)
        reading.found()

    Outline(check_root).parse(document, reading)


READERS = dict.fromkeys(sorted(formats.MAP_SERVICES), Reader(read=read, is_harmless=has_no_entities))
