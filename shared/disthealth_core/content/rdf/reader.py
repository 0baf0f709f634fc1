"""The seven RDF syntaxes as readers, and how to tell them apart by their first bytes."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, peek
from disthealth_core.content.findings import CutError, EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.rdf.json_stream import closed
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import BYTE_ORDER_MARK, START_BYTES, text_start
from disthealth_core.content.xml import root_of

RDF = RDF_TYPES | {formats.ANY_RDF}

_COMMENTS = rb"(?:#[^\n\r]*+\s*+)*+"
_NODE = rb"(?:<[A-Za-z][^<>\s:]*+:[^<>\s]*+>|_:[^\s<]++)"
_TERM = rb'(?:%b|"(?:[^"\\\n]|\\.)*+"(?:@[\w-]++|\^\^<[^<>\s]*+>)?)' % _NODE
_STATEMENT = rb"%b%b[ \t]*+%b[ \t]*+%b[ \t]*+" % (_COMMENTS, _NODE, _NODE, _TERM)
_TRIPLE = re.compile(_STATEMENT + rb"\.").match
_QUAD = re.compile(_STATEMENT + _NODE + rb"[ \t]*+\.").match
_TURTLE = re.compile(_COMMENTS + rb"(?:@prefix\s|@base\s|(?i:prefix\s+[\w.-]*+:\s*<|base\s+<)|%b\s+\S)" % _NODE).match
_DIRECTIVE = re.compile(_COMMENTS + rb"@(?:prefix\s+[\w.-]*+:|base)\s*<").match
_GRAPH = re.compile(rb"(?im)^[ \t]*+(?:graph\s+\S++\s*|(?:<[^<>\s]*+>|[\w-]*+:[\w.-]*+)\s*)?\{(?!\|)").search
_XML = re.compile(rb"<(?:[?!]|[\w.:-]++\s++[\w.:-]++\s*=)").match
_JSON = re.compile(rb'\{\s*["}]|\[\s*\{').match
_ABOUT_IN_FIRST_TAG = re.compile(rb"(?:<[?!][^>]*+>\s*+)*+<[^<>]*?\srdf:about\s*=").match
_JSON_LD_KEY = re.compile(rb'"@(?:context|graph|id)"\s*:').search
# Other ways to write OWL and RDF, which share these extensions and the declared format "RDF".
_UNREAD = re.compile(_COMMENTS + rb"(?:Prefix|Ontology)\s*[(:]|\$HDT|(?:<\?xml[^>]*+>\s*+)?<(?i:trix)\b").match


def syntax_shown_by(start: bytes, named: str) -> str:
    """The syntax to read a file as, when only its name or a plain "RDF" says what it is."""
    text = text_start(start)
    if _XML(text):
        return formats.RDF_XML
    if _JSON(text):
        return formats.JSON_LD
    if _QUAD(text):
        return formats.N_QUADS
    if named in (formats.N3, formats.TRIG) or (named != formats.ANY_RDF and not _TURTLE(text)):
        return named
    if _TRIPLE(text) and named in (formats.N_TRIPLES, formats.N_QUADS, formats.TURTLE):
        return named
    if named in (formats.N_TRIPLES, formats.N_QUADS) and b"prefix" not in text.lower():
        return named
    return formats.TRIG if named != formats.TURTLE and _GRAPH(text) else formats.TURTLE


def is_plainly_rdf(start: bytes) -> bool:
    text = text_start(start)
    return bool(_DIRECTIVE(text) or _TRIPLE(text) or _QUAD(text))


def read(document: Document, reading: FileReading) -> None:
    expected, counter, before = reading.expected, reading.triples, reading.triples.total
    start, chunks = peek(document.chunks, START_BYTES)
    if expected.certainty != "stated" and _UNREAD(text_start(start[:START_BYTES])):
        raise NotJudgedError("It is in a syntax that is not parsed: HDT, TriX, or one of OWL's own.")
    # The headers describe the download, and not the members of an archive.
    is_download = document.name is None
    options = ParseOptions(
        url=expected.url,
        contexts=reading.contexts,
        take=counter.take,
        charset=expected.charset if is_download else None,
        link_context=expected.link_context if is_download else None,
        served_as_rdf=expected.served_as_rdf,
    )
    seen: list[bytes] = []
    if reading.is_shallow and document.syntax == formats.JSON_LD:
        chunks = _noting(chunks, seen)
    document = document._replace(chunks=chunks)
    try:
        if reading.processes > 1:
            from disthealth_core.content.rdf.split import parse_split  # only a deep parse needs multiprocessing

            parse_split(document, options, counter, reading.processes)
        else:
            parse(document, options)
    except CutError:
        if seen and counter.total == before:
            counter.add(_count_as_if_ended(document, b"".join(seen), options))
        raise
    finally:
        if counter.total > before:
            reading.found()
    if counter.total == before:
        raise EmptyError("no triples")


def _noting(chunks: Chunks, seen: list[bytes]) -> Chunks:
    for chunk in chunks:
        seen.append(chunk)
        yield chunk


def _count_as_if_ended(document: Document, text: bytes, options: ParseOptions) -> int:
    """A JSON-LD node gives its triples only when it ends. An error now may be the cut's, so it does not count."""
    counter, whole = TripleCounter(), closed(text.removeprefix(BYTE_ORDER_MARK))
    try:
        parse(document._replace(chunks=iter([whole])), replace(options, take=counter.take))
    except (InvalidError, NotJudgedError):
        return 0
    return counter.total


def _is_plain_line(raw: bytes) -> bool:
    """Only triple terms make the parsers of the Turtle family recurse."""
    return b"<<" not in raw


def _is_plain_turtle(raw: bytes) -> bool:
    return b"<<" not in raw and b"{|" not in raw


def _reader(
    hint: Callable[[bytes], object] | None = None, is_harmless: Callable[[bytes], bool] | None = None
) -> Reader:
    test = hint and (lambda start: hint(text_start(start)))
    return Reader(read=read, hint=test, also=RDF_TYPES, is_harmless=is_harmless)


READERS = {
    formats.RDF_XML: _reader(lambda text: root_of(text) == "RDF" or _ABOUT_IN_FIRST_TAG(text)),
    formats.JSON_LD: _reader(lambda text: _JSON(text) and _JSON_LD_KEY(text)),
    formats.N_QUADS: _reader(_QUAD, _is_plain_line),
    formats.TRIG: _reader(lambda text: _TURTLE(text) and _GRAPH(text), _is_plain_turtle),
    formats.TURTLE: _reader(_TURTLE, _is_plain_turtle),
    formats.N_TRIPLES: _reader(_TRIPLE, _is_plain_line),
    formats.N3: _reader(),
    formats.ANY_RDF: _reader(),
}
