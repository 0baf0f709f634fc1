"""A catalogue in one of the RDF syntaxes, or a data.json. Other kinds of source hand their RDF to this one."""

import logging
import re
from collections.abc import Iterator
from functools import partial

import pyoxigraph
from pyoxigraph import RdfFormat

from disthealth_catalog.iris import is_web_url, lacks_scheme
from disthealth_catalog.pages import PageContent
from disthealth_catalog.settings import SourceLimitError
from disthealth_catalog.sources.syntax_errors import mended, mended_xml, unclosed_iri
from disthealth_catalog.statements import Statements, UnclosedIriError
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.contexts import PROJECT_OPEN_DATA
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.rdf.sniffing import syntax_shown_by
from disthealth_core.content.reader import complaint
from disthealth_core.sandbox import child
from disthealth_core.text import tidy

# rdflib reads 30 times as slowly, and holds every statement.
_SECOND_OPINION_BYTES = 10_000_000
# An API may report its trouble under status 200. On a later page, that must not pass for the end of the catalogue.
_JSON_ERROR = re.compile(rb'\{[^{\[]*"(?:errors?|message|detail)"\s*:\s*(?:["{]|true|\d|\[\s*[^\s\]])')
_JSON_LD = re.compile(r'"@(?:type|id|graph)"\s*:')
_SCHEMA_ORG = re.compile(r'"contentUrl"\s*:|"@type"\s*:\s*"(?:Dataset|DataCatalog|DataDownload)"')
_NOT_TURTLE = (formats.RDF_XML, formats.JSON_LD)


def recognises(content: PageContent) -> bool:
    return True


def read(content: PageContent, statements: Statements) -> None:
    text = content.start.strip().decode(errors="replace")
    if lacks_scheme(text):
        raise NotJudgedError("This is not a description. If it is the URL of one, put https:// before it.")
    if is_web_url(text) and len(text.split()) == 1:
        raise NotJudgedError("This is a URL, and not a description. Give it as the source.")
    syntax = syntax_shown_by(content.start, formats.JSON_LD if content.hint == formats.JSON else content.hint)
    read_as(syntax, content, statements)
    if _JSON_ERROR.match(content.start) and not statements.summary.has_content:
        raise NotJudgedError(f"It is an error message, and not a catalogue: {tidy(text, 300)}")
    if syntax == formats.JSON_LD and not content.page.link_context:
        require_context(text, statements)


def require_context(json: str, statements: Statements) -> None:
    """Without a context it was read as a data.json, which gives nothing, or misses the URLs, when it is not one."""
    if statements.has_urls or statements.summary.next_pages or '"@context"' in json:
        return
    if _SCHEMA_ORG.search(json) or (_JSON_LD.search(json) and not statements.summary.has_content):
        advice = 'Add "@context": "https://schema.org", or the context of the vocabulary that it uses.'
        raise NotJudgedError(f"This JSON-LD has no @context, so its keys mean nothing. {advice}")


def read_as(syntax: str, content: PageContent, statements: Statements) -> None:
    first_line = 1
    page, chunks, is_turtle = content.page, mended(content.chunks), syntax not in _NOT_TURTLE
    if syntax == formats.RDF_XML:
        blank_lines, chunks = mended_xml(chunks)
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


def _forgiven(syntax: str, content: PageContent, statements: Statements) -> bool:
    """rdflib forgives errors that the fast parser will not, such as a node id that is no XML name."""
    # Never JSON-LD: rdflib would fetch its contexts, unguarded, and from local files too.
    if syntax not in (formats.TURTLE, formats.N_TRIPLES, formats.TRIG, formats.RDF_XML):
        return False
    import rdflib  # it takes as long to load as most catalogues take to read

    logging.disable()  # it logs each odd literal
    graph, text = rdflib.Dataset(), bytearray()
    try:
        for chunk in mended(content.reopen()):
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
