"""The seven RDF syntaxes as readers."""

from msgspec.structs import replace

from disthealth.verdicts import RDF_TYPES
from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, peek
from disthealth_core.content.digests import without_dated_comments
from disthealth_core.content.findings import CutError, EmptyError, InvalidError, NotJudgedError
from disthealth_core.content.json_stream import closed
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.rdf.sniffing import HINTS, is_unread_syntax
from disthealth_core.content.reader import FileReading, Reader
from disthealth_core.content.signatures import BYTE_ORDER_MARK, START_BYTES

RDF = RDF_TYPES | {formats.ANY_RDF}


def read(document: Document, reading: FileReading) -> None:
    expected, counter, before = reading.expected, reading.triples, reading.triples.total
    start, chunks = peek(document.chunks, START_BYTES)
    if expected.certainty != "stated" and is_unread_syntax(start[:START_BYTES]):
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


_IS_HARMLESS = {
    formats.N_QUADS: _is_plain_line,
    formats.N_TRIPLES: _is_plain_line,
    formats.TRIG: _is_plain_turtle,
    formats.TURTLE: _is_plain_turtle,
}
READERS = {
    syntax: Reader(
        read=read,
        hint=HINTS.get(syntax),
        also=RDF_TYPES,
        without_timestamp=without_dated_comments,
        is_harmless=_IS_HARMLESS.get(syntax),
    )
    for syntax in (*HINTS, formats.N3, formats.ANY_RDF)
}
