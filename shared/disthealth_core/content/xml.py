"""XML and the formats that are built on it. It must be well-formed; nothing that it refers to is fetched."""

import re
from collections.abc import Callable
from functools import partial

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.findings import CutError, EmptyError, InvalidError
from disthealth_core.content.partial_results import partial_result
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.xml_stream import XmlParser, local_name, root_of

_FEEDS = {"feed", "entry", "rss", "RDF"}
# The roots that a format may have. Atom and RSS pass for each other, since every feed reader takes both.
_ROOTS = {
    formats.KML: {"kml", "Document", "Folder", "Placemark", "NetworkLink", "GroundOverlay"},
    formats.ATOM: _FEEDS | {"service"},
    formats.RSS: _FEEDS,
}
# The element that is counted as a record, by the root.
_RECORDS = {"kml": "Placemark", "feed": "entry", "rss": "item"}
# A map has data only if it has one of these, by the root.
_MAP_CONTENT = {
    "kml": {"Placemark", "NetworkLink", "NetworkLinkControl", "GroundOverlay", "PhotoOverlay", "ScreenOverlay", "Tour"},
    "gpx": {"wpt", "rte", "trk"},
}
# What a feature collection may hold beside its features.
_NO_FEATURES = {"boundedBy", "name", "description", "identifier", "metaDataProperty", "featureMembers"}
# How a WFS ends an answer when it fails halfway. The first is what WFS 2.0 prescribes.
_BREAKS = {"truncatedResponse", "ExceptionReport", "ServiceExceptionReport"}
_GML_NAMESPACE = b"opengis.net/gml"
# The time of the request, in the answer of a WFS and in a feed.
_TIMESTAMP = re.compile(
    rb"""(<[\w.:-]*Collection\s[^<>]*?)timeStamp\s*=\s*["'][^"']*["']|<lastBuildDate>[^<]*</lastBuildDate>"""
)


def read(document: Document, reading: FileReading) -> None:
    syntax = formats.KML if document.syntax == formats.KMZ else document.syntax

    def check_root(root: str) -> None:
        if root not in _ROOTS.get(syntax, {root}):
            raise InvalidError(f"this is XML with the root <{root}>, and not {name_of(syntax)}")

    outline = Outline(check_root)

    def report(records: int | None) -> None:
        if outline.has_data:
            reading.found(outline.records)
        if outline.is_collection and (part := partial_result(outline.attributes, records)):
            reading.warn("partial-result", part, document)

    try:
        outline.parse(document, reading)
    except CutError:
        report(None)
        raise
    if syntax == formats.GML and not (outline.mentions_gml or outline.is_collection):
        raise InvalidError(f"this is XML with the root <{outline.root}>, and nothing in it is GML")
    report(outline.records)
    if not outline.has_data:
        is_map = outline.is_collection or outline.root in _MAP_CONTENT
        raise EmptyError("no features" if is_map else f"nothing inside its root, <{outline.root}>")


class Outline:
    """Parses a document. It looks at elements only for as long as it must, since that is most of the cost."""

    def __init__(self, check_root: Callable[[str], None]) -> None:
        self._check_root = check_root
        self.root: str | None = None
        self.records = 0
        self.mentions_gml = self._has_content = self._in_members = False
        self._depth = 1
        self.attributes: dict[str, str] = {}
        self._parser = XmlParser(self._on_root)

    @property
    def is_collection(self) -> bool:
        return (self.root or "").endswith("FeatureCollection")

    @property
    def has_data(self) -> bool:
        return self.records > 0 if self.is_collection else self._has_content

    def parse(self, document: Document, reading: FileReading) -> None:
        # The headers describe the download, and not the members of an archive.
        for piece in self._parser.parsed(document.chunks, None if document.name else reading.expected.charset):
            self.mentions_gml = self.mentions_gml or _GML_NAMESPACE in piece

    def _on_root(self, name: str, attributes: dict[str, str]) -> None:
        self.root, self.attributes, expat = local_name(name), attributes, self._parser.expat
        self._check_root(self.root)
        if self.is_collection:
            expat.StartElementHandler, expat.EndElementHandler = self._on_in_collection, self._on_end
            return
        expat.StartElementHandler, expat.ExternalEntityRefHandler = self._on_element, self._on_external_entity
        if self.root not in _MAP_CONTENT:
            self._has_content = any(not key.startswith(("xmlns", "xsi:", "xml:", "version")) for key in attributes)
            expat.CharacterDataHandler = self._on_text

    def _on_external_entity(self, *_: object) -> int:
        """It is not fetched, so the root cannot be called empty."""
        self._has_content = True
        return 1

    def _on_text(self, text: str) -> None:
        self._has_content = self._has_content or not text.isspace()

    def _on_element(self, name: str, _: object) -> None:
        root = self.root or ""
        if not self._has_content and (root not in _MAP_CONTENT or local_name(name) in _MAP_CONTENT[root]):
            self._has_content, self._parser.expat.CharacterDataHandler = True, None
        if (record := _RECORDS.get(root)) is None:
            if self._has_content:
                self._parser.expat.StartElementHandler = self._parser.expat.CharacterDataHandler = None
        elif name.endswith(record) and local_name(name) == record:
            self.records += 1

    def _on_in_collection(self, name: str, _: object) -> None:
        self._depth += 1
        if self._depth == 2:
            if (name := local_name(name)) in _BREAKS:
                reason = f"the features break off, and the server's error follows them in <{name}>"
                raise InvalidError(reason, self._parser.expat.CurrentLineNumber)
            self._in_members = name == "featureMembers"
            self.records += name not in _NO_FEATURES
        elif self._depth == 3 and self._in_members:
            self.records += 1

    def _on_end(self, _: str) -> None:
        self._depth -= 1


def has_no_entities(raw: bytes) -> bool:
    return b"<!ENTITY" not in raw and b"<!ATTLIST" not in raw


def _reader(hint: Callable[[bytes], object] | None, *also: str) -> Reader:
    unstamped = partial(_TIMESTAMP.sub, rb"\1")
    return Reader(read=read, hint=hint, also=frozenset(also), without_timestamp=unstamped, is_harmless=has_no_entities)


READERS = {
    formats.KML: _reader(lambda start: root_of(start) == "kml", formats.KMZ),
    # Its zip is opened like any other, and holds KML.
    formats.KMZ: _reader(None, formats.KML),
    formats.ATOM: _reader(lambda start: root_of(start) == "feed", formats.RSS),
    formats.RSS: _reader(lambda start: root_of(start) == "rss", formats.ATOM),
    formats.GML: _reader(
        lambda start: _GML_NAMESPACE in start and root_of(start) not in (None, "schema", "MD_Metadata")
    ),
    formats.XML: _reader(root_of, formats.GML, formats.KML, formats.ATOM, formats.RSS),
}
