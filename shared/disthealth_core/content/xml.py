"""XML and the formats that are built on it. It must be well-formed; nothing that it refers to is fetched."""

import re
from collections.abc import Callable
from xml.parsers import expat

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import CHUNK_BYTES, Window, peek
from disthealth_core.content.findings import EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.rdf.xml_input import in_utf8
from disthealth_core.content.reader import FileReading, Reader, name_of
from disthealth_core.content.signatures import BYTE_ORDER_MARK, text_start

_ROOT = re.compile(
    rb"(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<!DOCTYPE[^>\[]*+(?:\[.*?\]\s*+)?>\s*+)*+<(?:[\w.-]++:)?([\w.-]++)[\s/>]", re.S
)
_FEEDS = {"feed", "entry", "rss", "RDF"}
# The roots that a format may have. Atom and RSS pass for each other, since every feed reader takes both.
_ROOTS = {
    formats.KML: {"kml", "Document", "Folder", "Placemark", "NetworkLink", "GroundOverlay"},
    formats.ATOM: _FEEDS | {"service"},
    formats.RSS: _FEEDS,
}
# The element that is counted as a record, by the root.
_RECORDS = {"kml": "Placemark", "feed": "entry", "rss": "item"}
# What a feature collection may hold beside its features.
_NO_FEATURES = {"boundedBy", "name", "description", "identifier", "metaDataProperty", "featureMembers"}
_GML_NAMESPACE = b"opengis.net/gml"


def read(document: Document, reading: FileReading) -> None:
    syntax = formats.KML if document.syntax == formats.KMZ else document.syntax

    def check_root(root: str) -> None:
        if root not in _ROOTS.get(syntax, {root}):
            raise InvalidError(f"this is XML with the root <{root}>, and not {name_of(syntax)}")

    outline = Outline(check_root)
    try:
        outline.parse(document, reading)
    finally:
        if outline.has_data:
            reading.found(outline.records)
    if syntax == formats.GML and not (outline.mentions_gml or outline.is_collection):
        raise InvalidError(f"this is XML with the root <{outline.root}>, and nothing in it is GML")
    if not outline.has_data:
        raise EmptyError("no features" if outline.is_collection else f"nothing inside its root, <{outline.root}>")


class Outline:
    """Parses a document. It looks at elements only for as long as it must, since that is most of the cost."""

    def __init__(self, check_root: Callable[[str], None]) -> None:
        self._check_root = check_root
        self.root: str | None = None
        self.records = 0
        self.mentions_gml = self._has_content = self._is_xml_1_1 = self._in_members = False
        self._depth = 1
        self._parser = expat.ParserCreate("utf-8")
        self._parser.XmlDeclHandler = self._on_declaration
        self._parser.StartElementHandler = self._on_root

    @property
    def is_collection(self) -> bool:
        return (self.root or "").endswith("FeatureCollection")

    @property
    def has_data(self) -> bool:
        return self.records > 0 if self.is_collection else self._has_content

    def parse(self, document: Document, reading: FileReading) -> None:
        start, chunks = peek(document.chunks, len(BYTE_ORDER_MARK))
        charset = None if document.name or start.startswith(BYTE_ORDER_MARK) else reading.expected.charset
        window, chunk = Window(in_utf8(chunks, charset)), b""
        try:
            while chunk := window.read(8 * CHUNK_BYTES):
                self.mentions_gml = self.mentions_gml or _GML_NAMESPACE in chunk
                self._parser.Parse(chunk, False)
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            if reason == expat.errors.XML_ERROR_NO_MEMORY:
                raise MemoryError from None
            if "amplification" in reason:
                raise NotJudgedError("Its entities expand past the limit of 100 times the file.") from None
            if self.root and not chunk:
                reason = "the file ends before its last element is closed"
            elif self._is_xml_1_1:
                raise NotJudgedError(f"It is XML 1.1, and the parser stopped on line {error.lineno}.") from None
            elif not reason.startswith("not well-formed"):
                reason = f"not well-formed ({reason})"
            raise InvalidError(reason, error.lineno, window.excerpt(error.lineno, error.offset)) from None
        finally:
            # Its handlers refer to us, so its buffer would wait for the garbage collector.
            del self._parser

    def _on_declaration(self, version: str | None, *_: object) -> None:
        self._is_xml_1_1 = version == "1.1"

    def _on_root(self, name: str, attributes: dict[str, str]) -> None:
        self.root = _local(name)
        self._check_root(self.root)
        if self.is_collection:
            self._parser.StartElementHandler, self._parser.EndElementHandler = self._on_in_collection, self._on_end
            return
        self._has_content = any(not key.startswith(("xmlns", "xsi:", "xml:", "version")) for key in attributes)
        self._parser.StartElementHandler, self._parser.CharacterDataHandler = self._on_element, self._on_text
        self._parser.ExternalEntityRefHandler = self._on_external_entity

    def _on_external_entity(self, *_: object) -> int:
        """It is not fetched, so the root cannot be called empty."""
        self._has_content = True
        return 1

    def _on_text(self, text: str) -> None:
        self._has_content = self._has_content or not text.isspace()

    def _on_element(self, name: str, _: object) -> None:
        self._has_content, self._parser.CharacterDataHandler = True, None
        if (record := _RECORDS.get(self.root or "")) is None:
            self._parser.StartElementHandler = None
        elif name.endswith(record) and _local(name) == record:
            self.records += 1

    def _on_in_collection(self, name: str, _: object) -> None:
        self._depth += 1
        if self._depth == 2:
            self._in_members = _local(name) == "featureMembers"
            self.records += _local(name) not in _NO_FEATURES
        elif self._depth == 3 and self._in_members:
            self.records += 1

    def _on_end(self, _: str) -> None:
        self._depth -= 1


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def root_of(start: bytes) -> str | None:
    """The root's name without its prefix, if the bytes start as XML does."""
    found = _ROOT.match(text_start(start))
    return found[1].decode() if found else None


def is_xml_so_far(start: bytes) -> bool:
    text = text_start(start)
    if text.startswith(b"<?xml"):
        return True
    if root_of(text) is None or b"<!ENTITY" in text or (b"</" not in text and b"/>" not in text):
        return False
    try:
        expat.ParserCreate("iso-8859-1").Parse(text, False)
    except expat.ExpatError:
        return False
    return True


def has_no_entities(raw: bytes) -> bool:
    return b"<!ENTITY" not in raw and b"<!ATTLIST" not in raw


def _reader(hint: Callable[[bytes], object] | None, *also: str) -> Reader:
    return Reader(read=read, hint=hint, also=frozenset(also), is_harmless=has_no_entities)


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
