"""A catalogue in one of the RDF syntaxes, or a data.json. Other kinds of source hand their RDF to this one."""

import logging
import re
from collections.abc import Iterator
from functools import partial

import pyoxigraph
from pyoxigraph import RdfFormat

from disthealth_catalog.iris import WITHOUT_SCHEME, is_web_url
from disthealth_catalog.settings import SourceLimitError
from disthealth_catalog.sources.kind import PageContent
from disthealth_catalog.sources.slips import unclosed_iri, without_forbidden_characters, without_slips
from disthealth_catalog.statements import Statements, UnclosedIriError
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, count_lines
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.contexts import PROJECT_OPEN_DATA
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.reader import complaint
from disthealth_core.sandbox import child
from disthealth_core.text import tidy

# rdflib reads 30 times as slowly, and holds every statement.
_SECOND_OPINION_BYTES = 10_000_000
# A TriG graph may open a file too, but no key or closing bracket follows its brace.
_JSON = re.compile(rb"""\{\s*(?:["'}\xe2]|/[/*]|[@\w]+:\s|$)|\[\s*(?:[{"\[](?!\s*\])|\{|\]\s*$)""")
# An API may report its trouble under status 200. On a later page, that must not pass for the end of the catalogue.
_JSON_ERROR = re.compile(rb'\{[^{\[]*"(?:errors?|message|detail)"\s*:\s*(?:["{]|true|\d|\[\s*[^\s\]])')
_XML = re.compile(rb"<[?!]|<[\w:.-]+\s(?![^<>=]*>\s*<)|\xff\xfe<|\xfe\xff\0<")
_NODE = rb"(?:<[^>]*>|_:[^\s,;]+)"
_LITERAL = rb'"(?:[^"\\]|\\.)*"(?:@[\w-]+|\^\^<[^>]*>)?'
_QUAD_LINE = re.compile(rb"^%b\s+<[^>]*>\s+(?:%b|%b)\s+%b\s*\.\s*$" % (_NODE, _NODE, _LITERAL, _NODE), re.M)
_TRIPLE_LINE = re.compile(rb"%b\s+<[^>]*>\s+(?:%b|%b)\s*\.\s*$" % (_NODE, _NODE, _LITERAL), re.M)
# A directive, a relative IRI, or a statement that goes on in the next line.
_TURTLE_ONLY = re.compile(rb"^\s*(?:@|prefix|base)|<[^:<>]*>|[;,{]\s*$", re.M | re.I)
_GRAPH = re.compile(rb"(?:>|:\w*)\s*\{|^\{", re.M)
_NOT_TURTLE = (formats.RDF_XML, formats.JSON_LD)


def recognises(content: PageContent) -> bool:
    return True


def read(content: PageContent, statements: Statements) -> None:
    text = content.start.strip().decode(errors="replace")
    if WITHOUT_SCHEME.fullmatch(text):
        raise NotJudgedError("This is not a description. If it is the URL of one, put https:// before it.")
    if is_web_url(text) and len(text.split()) == 1:
        raise NotJudgedError("This is a URL, and not a description. Give it as the source.")
    read_as(_syntax(content.start, content.hint), content, statements)
    if _JSON_ERROR.match(content.start) and not statements.summary.has_content:
        raise NotJudgedError(f"It is an error message, and not a catalogue: {tidy(text, 300)}")


def read_as(syntax: str, content: PageContent, statements: Statements, first_line: int = 1) -> None:
    """`first_line` is where the document starts, when it is part of a larger one."""
    page, chunks, is_turtle = content.page, without_slips(content.chunks), syntax not in _NOT_TURTLE
    if syntax == formats.RDF_XML:
        blank_lines, chunks = _without_blank_start(without_forbidden_characters(chunks))
        first_line += blank_lines
    options = ParseOptions(
        url=statements.base,
        base=statements.base,
        contexts=content.contexts,
        take=partial(statements.take, may_run_on=is_turtle),
        lenient=True,
        default_context=PROJECT_OPEN_DATA,
        charset=page.charset,
        link_context=page.link_context,
        first_line=first_line,
    )
    document = Document(content.name, syntax, chunks)
    try:
        with statements.document():
            parse(document, options)
    except UnclosedIriError as error:
        fault = unclosed_iri(content.reopen(), swallowing=str(error)) or InvalidError('an IRI lacks its closing ">"')
        raise NotJudgedError(complaint(fault, document)) from None
    except InvalidError as error:
        unclosed = is_turtle and error.line and unclosed_iri(content.reopen(), near_line=error.line)
        if unclosed or not _forgiven(syntax, content, statements):
            raise NotJudgedError(complaint(unclosed or error, document)) from None


def _syntax(start: bytes, hint: str | None) -> str:
    if _JSON.match(start) or start.startswith((b"//", b"/*", b"```json")):
        return formats.JSON_LD
    if _XML.match(start):
        return formats.RDF_XML
    if hint in (formats.TRIG, formats.N_QUADS, formats.N3):
        return hint
    if hint in (formats.JSON_LD, formats.JSON) and start.startswith((b"{", b"[", b"`")):
        return formats.JSON_LD
    if _QUAD_LINE.search(start[:4096]):
        return formats.N_QUADS
    # Its own parser is twice as fast as Turtle's, but Turtle is often called N-Triples.
    if hint == formats.N_TRIPLES and _TRIPLE_LINE.match(start) and not _TURTLE_ONLY.search(start):
        return hint
    return formats.TRIG if _GRAPH.search(start) else formats.TURTLE


def _without_blank_start(chunks: Chunks) -> tuple[int, Chunks]:
    """Templates often leave blank lines before the XML declaration. They still count, for the line of an error."""

    def rest() -> Chunks:
        yield first.lstrip() or b" "
        yield from chunks

    first = next(chunks, b"")
    return count_lines(first[: len(first) - len(first.lstrip())]), rest()


def _forgiven(syntax: str, content: PageContent, statements: Statements) -> bool:
    """rdflib forgives slips that the fast parser will not, such as a node id that is no XML name."""
    # Never JSON-LD: rdflib would fetch its contexts, unguarded, and from local files too.
    if syntax not in (formats.TURTLE, formats.N_TRIPLES, formats.TRIG, formats.RDF_XML):
        return False
    import rdflib  # it takes as long to load as most catalogues take to read

    logging.disable()  # it logs each odd literal
    graph, text = rdflib.Dataset(), bytearray()
    try:
        for chunk in without_slips(content.reopen()):
            text += chunk
            if len(text) > _SECOND_OPINION_BYTES:
                return False
        is_xml = syntax == formats.RDF_XML
        graph.parse(data=bytes(text.lstrip()), format="xml" if is_xml else "trig", publicID=statements.base)
        with statements.document():
            statements.take(quads_of(quad[:3] for quad in graph.quads()), may_run_on=not is_xml)
    except SourceLimitError:
        raise
    except Exception:  # its parsers raise all sorts, and the first opinion has the better message
        return False
    return True


def quads_of(triples: Iterator[tuple[object, ...]]) -> Iterator[pyoxigraph.Quad]:
    """rdflib's triples as pyoxigraph's. Only its lenient parser makes terms of IRIs that are not valid."""
    import rdflib

    def written(term: object) -> str:
        if isinstance(term, rdflib.BNode):
            return f"_:b{term.encode().hex()}"
        text = re.sub(r'[\\">\r\n]', lambda found: f"\\u{ord(found[0]):04X}", str(term))
        if isinstance(term, rdflib.Literal):
            return f'"{text}"@{term.language}' if term.language else f'"{text}"'
        return f"<{text}>"

    lines = (f"{' '.join(map(written, triple))} .\n" for triple in triples if not isinstance(triple[0], rdflib.Literal))
    text = "".join(lines).encode(errors="replace")
    child.still_working()
    return pyoxigraph.parse(text, RdfFormat.N_TRIPLES, lenient=True)
