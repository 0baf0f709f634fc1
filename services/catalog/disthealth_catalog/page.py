"""One page of a catalogue as the statements that we need. This runs in the parser's process."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from pyoxigraph import BlankNode, Literal, NamedNode, Quad

from disthealth_catalog.iris import joined
from disthealth_catalog.vocabulary import CLASSES, PROPERTIES, SPELLING, TYPE, URLS, Statement, Term, Text
from disthealth_catalog.web_page import embedded_json_ld
from disthealth_core import formats
from disthealth_core.content.archives import Document, Unpacker
from disthealth_core.content.chunks import CHUNK_BYTES, Chunks
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.contexts import PROJECT_OPEN_DATA
from disthealth_core.content.rdf.parse import complaint, parse, without_byte_order_mark
from disthealth_core.content.rdf.reading import Contexts, ParseOptions
from disthealth_core.content.signatures import BYTE_ORDER_MARK, is_web_page
from disthealth_core.sandbox import child
from disthealth_core.text import in_bytes

# rdflib reads 30 times as slowly, and holds every statement.
_SECOND_OPINION_BYTES = 10_000_000
_JSON = re.compile(rb'\{\s*["}]|\[\s*(?:\{|\]\s*$)')
_XML = re.compile(rb"<[?!]|<[\w:.-]+\s|\xff\xfe<|\xfe\xff\0<")
_NODE = rb"(?:<[^>]*>|_:[^\s,;]+)"
_LITERAL = rb'"(?:[^"\\]|\\.)*"(?:@[\w-]+|\^\^<[^>]*>)?'
_QUAD_LINE = re.compile(rb"^%b\s+<[^>]*>\s+(?:%b|%b)\s+%b\s*\.\s*$" % (_NODE, _NODE, _LITERAL, _NODE), re.M)
# Part of a page, as people paste it. An IRI opens with "<" too, and a description may well quote a script.
_MARKUP = re.compile(rb"<(?:[!?]|[A-Za-z][A-Za-z0-9]*[\s>])")
_TURTLE_FAMILY = (formats.TRIG, formats.N_QUADS, formats.N3)


class SourcePage(Struct, frozen=True, kw_only=True):
    path: Path
    # What relative IRIs resolve against.
    base: str
    # The served type, or the one that the extension names.
    hint: str | None
    # Keeps its blank nodes apart from those of other pages.
    number: int
    max_bytes: int


def statements_in(page: SourcePage, contexts: Contexts) -> list[Statement]:
    """Raises NotJudgedError, with the cause and the place, for a page that cannot be read."""
    found = _Collector(page.number)
    reading = ParseOptions(
        url=page.base,
        base=page.base,
        contexts=contexts,
        take=found.take,
        lenient=True,
        default_context=PROJECT_OPEN_DATA,
    )
    current: Document | None = None
    try:
        for current in _documents(page):
            if current.syntax != formats.HTML:
                parse(current, reading)
                continue
            base, scripts = embedded_json_ld(b"".join(current.chunks), page.base)
            if not scripts and page.number > 1:
                raise NotJudgedError("It is a web page that describes no data, such as a login or error page.")
            found.base = base
            for script in scripts:
                current = Document(None, formats.JSON_LD, iter([script]))  # noqa: PLW2901
                parse(current, replace(reading, url=base, base=base))
    except InvalidError as error:
        if current and (forgiven := _second_opinion(page, current.syntax)) is not None:
            return forgiven
        raise NotJudgedError(complaint(error, current)) from None
    return list(found.statements)


def _documents(page: SourcePage) -> Iterator[Document]:
    size = 0

    def count(more: int) -> None:
        nonlocal size
        child.still_working()
        if (size := size + more) > page.max_bytes:
            raise NotJudgedError(f"It expands past the limit of {in_bytes(page.max_bytes)} (--max-source-size).")

    def counted(chunks: Chunks) -> Chunks:
        for chunk in chunks:
            count(len(chunk))
            yield chunk

    with page.path.open("rb") as file:
        chunks = iter(partial(file.read, CHUNK_BYTES), b"")
        for document in Unpacker(count, spool=True).documents(chunks, page.hint or formats.TURTLE):
            start, text = without_byte_order_mark(counted(document.chunks))
            syntax = _syntax(start, document.syntax)
            yield Document(document.name, syntax, _without_blank_start(text) if syntax == formats.RDF_XML else text)


def _syntax(start: bytes, hint: str) -> str:
    """The bytes decide: servers call a catalogue anything, and a pasted one has no name."""
    start = start.removeprefix(BYTE_ORDER_MARK).lstrip()
    if _JSON.match(start):
        return formats.JSON_LD
    if is_web_page(start) or (_MARKUP.match(start) and re.search(rb"<script[\s>]", start) and b"rdf:RDF" not in start):
        return formats.HTML
    if _XML.match(start):
        return formats.HTML if hint == formats.HTML and b"rdf:RDF" not in start else formats.RDF_XML
    if hint in _TURTLE_FAMILY or (hint == formats.JSON_LD and start.startswith((b"{", b"["))):
        return hint
    if _QUAD_LINE.search(start[:4096]):
        return formats.N_QUADS
    return formats.TRIG if re.search(rb"(?:>|:\w*)\s*\{|^\{", start, re.M) else formats.TURTLE


def _without_blank_start(chunks: Chunks) -> Chunks:
    """Templates often leave a blank line before the XML declaration."""
    yield next(chunks, b"").lstrip() or b" "
    yield from chunks


class _Collector:
    def __init__(self, page_number: int) -> None:
        self.statements: dict[Statement, None] = {}
        # Of a web page, whose base element counts for URLs that are written as text too.
        self.base: str | None = None
        self._blank = f"_:{page_number}."
        # One string for each node, which also keeps the pickle small.
        self._nodes: dict[str, str] = {}

    def take(self, quads: Iterator[Quad]) -> int:
        for quad in quads:
            if name := PROPERTIES.get(predicate := quad.predicate.value):
                if name in URLS:
                    self.statements[name, SPELLING, predicate] = None
                self.add(self._term(quad.subject), name, self._term(quad.object))
        return 0

    def add(self, subject: Term | None, name: str, value: Term | None) -> None:
        if name == TYPE:
            value = CLASSES.get(value) if isinstance(value, str) else None
        elif self.base and name in URLS and isinstance(value, Text) and value.value.strip():
            value = joined(self.base, value.value)
        if isinstance(subject, str) and value is not None:
            self.statements[subject, name, value] = None

    def node(self, name: str, *, is_blank: bool) -> str:
        name = self._blank + name if is_blank else name
        return self._nodes.setdefault(name, name)

    def _term(self, term: object) -> Term | None:
        if isinstance(term, Literal):
            return Text(term.value, term.language or "")
        if isinstance(term, NamedNode | BlankNode):
            return self.node(term.value, is_blank=isinstance(term, BlankNode))
        return None


def _second_opinion(page: SourcePage, syntax: str) -> list[Statement] | None:
    """rdflib forgives slips that the fast parser will not, such as a node id that is no XML name."""
    if syntax not in (formats.TURTLE, formats.TRIG, formats.RDF_XML):
        return None
    import rdflib  # it takes as long to load as most catalogues take to read

    logging.disable()  # it logs each odd literal
    found, graph = _Collector(page.number), rdflib.Dataset()
    try:
        for document in _documents(replace(page, max_bytes=_SECOND_OPINION_BYTES)):
            # Never JSON-LD: rdflib would fetch its contexts, unguarded, and from local files too.
            name = "xml" if syntax == formats.RDF_XML else "trig"
            graph.parse(data=b"".join(document.chunks), format=name, publicID=page.base)
    except Exception:  # its parsers raise all sorts, and the first opinion has the better message
        return None

    def term(node: rdflib.term.Node) -> Term:
        if isinstance(node, rdflib.Literal):
            return Text(str(node), node.language or "")
        return found.node(str(node), is_blank=isinstance(node, rdflib.BNode))

    for subject, predicate, value, _ in graph.quads():
        if known := PROPERTIES.get(str(predicate)):
            found.add(term(subject), known, term(value))
    return list(found.statements)
