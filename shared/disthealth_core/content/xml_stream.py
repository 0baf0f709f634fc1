"""XML as it flows by. Every reader of XML goes through `XmlParser`, which fetches nothing that a document refers to."""

import codecs
import re
from collections.abc import Callable, Container, Iterator
from contextlib import closing
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from disthealth_core.content.chunks import CHUNK_BYTES, Chunks, Window, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.signatures import text_start
from disthealth_core.text import tidy

_ROOT = re.compile(
    rb"(?:<\?[^>]*+>\s*+|<!--.*?-->\s*+|<!DOCTYPE[^>\[]*+(?:\[.*?\]\s*+)?>\s*+)*+<(?:[\w.-]++:)?([\w.-]++)[\s/>]", re.S
)
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*?\sencoding\s*=\s*[\"']([A-Za-z][\w.-]*)")
_WIDE = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
# A tree takes ten times the memory of its text, and is built no further ahead of its reader than this.
_TREE_BYTES = 4096

# An element, after those that it stands in, from the root down.
Placed = tuple[tuple[Element, ...], Element]


class XmlError(InvalidError):
    column = 0


class XmlParser:
    """expat for a document in UTF-8, with its errors in our terms. Names keep their prefixes.

    Set handlers on `expat` only for what must be seen, since calling them is most of the cost.
    """

    def __init__(self, on_root: Callable[[str, dict[str, str]], object] = lambda *_: None) -> None:
        self.expat = expat.ParserCreate("utf-8")
        self.root: str | None = None
        self.is_version_1_1 = False
        self._on_root = on_root
        self.expat.XmlDeclHandler, self.expat.StartElementHandler = self._on_declaration, self._on_first_element

    def feed(self, chunk: bytes, *, final: bool = False) -> None:
        """Raises XmlError or NotJudgedError."""
        try:
            self.expat.Parse(chunk, final)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            if reason == expat.errors.XML_ERROR_NO_MEMORY:
                raise MemoryError from None
            if "amplification" in reason:
                raise NotJudgedError("Its entities expand past the limit of 100 times the file.") from None
            if final and self.root:
                reason = "the file ends before its last element is closed"
            elif self.is_version_1_1:
                raise NotJudgedError(f"It is XML 1.1, and the parser stopped on line {error.lineno}.") from None
            elif not reason.startswith("not well-formed"):
                reason = f"not well-formed ({reason})"
            fault = XmlError(reason, error.lineno)
            fault.column = error.offset
            raise fault from None

    def parsed(self, chunks: Chunks, charset: str | None = None, size: int = 8 * CHUNK_BYTES) -> Chunks:
        """A whole document in any encoding. Each piece is yielded once it is parsed, and an error quotes its line."""
        window = Window(in_utf8(chunks, charset))
        try:
            with closing(self):
                while piece := window.read(size):
                    self.feed(piece)
                    yield piece
                self.feed(b"", final=True)
        except XmlError as error:
            raise InvalidError(error.reason, error.line, window.excerpt(error.line or 1, error.column)) from None

    def close(self) -> None:
        """The handlers refer to their owner, so the parser's buffer would wait for the garbage collector."""
        del self.expat, self._on_root

    def _on_declaration(self, version: str | None, *_: object) -> None:
        self.is_version_1_1 = version == "1.1"

    def _on_first_element(self, name: str, attributes: dict[str, str]) -> None:
        self.root, self.expat.StartElementHandler = name, None
        self._on_root(name, attributes)


def elements(chunks: Chunks, names: Container[str], charset: str | None = None) -> Iterator[Placed]:
    """The outermost elements with these local names, each whole. All that is passed is dropped from memory.

    Declarations of namespaces are attributes like any other, of the element or of those that it stands in.
    """
    parser, document = _building()
    try:
        for _ in parser.parsed(chunks, charset, _TREE_BYTES):
            yield from _finished(document, (), names, is_open=True)
        yield from _finished(document, (), names, is_open=False)
    except RecursionError:
        raise NotJudgedError("Its XML is nested deeper than the limit of about 900 levels.") from None


def tree_of(start: bytes) -> Element | None:
    """The root with as much as the start of a document holds. None for what is not sound so far, or has entities."""
    parser, document = _building()
    try:
        with closing(parser):
            parser.feed(b"" if b"<!ENTITY" in start else start.decode(errors="replace").encode())
    except (InvalidError, NotJudgedError):
        return None
    return document[0] if len(document) else None


def _building() -> tuple[XmlParser, Element]:
    """The builder's methods are written in C, so no Python runs for an element."""

    def on_root(name: str, attributes: dict[str, str]) -> None:
        builder.start(name, attributes)
        parser.expat.StartElementHandler, parser.expat.EndElementHandler = builder.start, builder.end
        parser.expat.CharacterDataHandler = builder.data

    builder, parser = TreeBuilder(), XmlParser(on_root)
    return parser, builder.start("", {})


def _finished(parent: Element, path: tuple[Element, ...], names: Container[str], *, is_open: bool) -> Iterator[Placed]:
    """Of an element that is still open, every child but the last is finished."""
    children = list(parent)
    last = children[-1] if is_open and children else None
    del parent[: len(children) - (last is not None)]
    for child in children:
        if local_name(child.tag) not in names:
            yield from _finished(child, (*path, child), names, is_open=child is last)
        elif child is not last:
            yield path, child


def local_name(name: str) -> str:
    return name.rpartition(":")[2]


def root_of(start: bytes) -> str | None:
    """The root's name without its prefix, if the bytes start as XML does."""
    found = _ROOT.match(text_start(start))
    return found[1].decode() if found else None


def encoding_of(start: bytes, charset: str | None) -> str:
    """The document's own word goes before the header's, which is often only the server's default for all files."""
    declared = _DECLARED_ENCODING.match(start)
    is_believed = charset and not re.search("(?i)ascii|binary|utf-?16|utf-?32", charset)
    served = charset if charset and is_believed and not start.startswith(codecs.BOM_UTF8) else "utf-8"
    return _WIDE.get(start[:2]) or (declared[1].decode() if declared else served)


def in_utf8(chunks: Chunks, charset: str | None) -> Chunks:
    start, chunks = peek(chunks, 200)
    name = encoding_of(start, charset)
    try:
        b"x".decode(name, errors="ignore")
    except (LookupError, ValueError):
        raise NotJudgedError(f"Its encoding, {tidy(name, 50)}, is unknown.") from None
    if codecs.lookup(name).name == "utf-8":
        yield from chunks
        return
    decoder, line = codecs.getincrementaldecoder(name)(), 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk).encode()
            line += text.count(b"\n")
            yield text
    except UnicodeError as error:
        line += error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        raise InvalidError(f"the bytes are not in the declared encoding, {name}", line) from None
