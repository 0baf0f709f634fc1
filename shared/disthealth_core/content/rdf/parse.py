"""One document through the parser for its syntax."""

from itertools import chain

from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, drain, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf import jsonld, rdfxml, turtle
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.signatures import BYTE_ORDER_MARK, is_web_page

_START_BYTES = 4096


def parse(document: Document, reading: ParseOptions) -> None:
    """Raises InvalidError, NotJudgedError, MissingContextError, or what the document's chunks end in."""
    mark, chunks = peek(document.chunks, len(BYTE_ORDER_MARK))
    if mark.startswith(BYTE_ORDER_MARK):
        reading = replace(reading, charset=None)
    start, chunks = without_byte_order_mark(chunks)
    if len(start) < _START_BYTES - len(BYTE_ORDER_MARK) and not start.strip():
        # Nothing at all is an empty file in any syntax, though XML and JSON would call it broken.
        drain(chunks)
        return
    try:
        if document.syntax == formats.RDF_XML:
            rdfxml.parse(chunks, reading)
        elif start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InvalidError("it is saved as UTF-16, and must be UTF-8", 1)
        elif document.syntax == formats.JSON_LD:
            jsonld.parse(chunks, reading)
        else:
            turtle.parse(chunks, document.syntax, reading)
    except (InvalidError, NotJudgedError):
        if is_web_page(start):
            raise InvalidError("this is a web page (HTML)", 1) from None
        raise
    except RecursionError:
        raise NotJudgedError("It is nested deeper than the parser can follow.") from None


def without_byte_order_mark(chunks: Chunks) -> tuple[bytes, Chunks]:
    start, chunks = peek(chunks, _START_BYTES)
    if start.startswith(BYTE_ORDER_MARK):
        start = next(chunks).removeprefix(BYTE_ORDER_MARK)
        chunks = chain([start] if start else [], chunks)
    return start, chunks
