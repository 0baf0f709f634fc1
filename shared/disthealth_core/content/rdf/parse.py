"""One document through the parser for its syntax."""

from collections import deque
from itertools import chain

from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf import jsonld, rdfxml, turtle
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.signatures import BYTE_ORDER_MARK, is_web_page
from disthealth_core.text import tidy

_START_BYTES = 4096


def parse(document: Document, reading: ParseOptions) -> None:
    """Raises InvalidError, NotJudgedError, MissingContextError, or what the document's chunks end in."""
    mark, chunks = peek(document.chunks, len(BYTE_ORDER_MARK))
    if mark.startswith(BYTE_ORDER_MARK):
        reading = replace(reading, charset=None)
    start, chunks = without_byte_order_mark(chunks)
    if len(start) < _START_BYTES - len(BYTE_ORDER_MARK) and not start.strip():
        # Nothing at all is an empty file in any syntax, though XML and JSON would call it broken.
        deque(chunks, maxlen=0)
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


def complaint(error: InvalidError, document: Document | None) -> str:
    """The message of a parse-error: the syntax, the member, the line, the reason, the text."""
    if document is None or error.line is None:
        sentence = str(error)
        member = f"In {document.name}: " if document and document.name else ""
        return tidy(member + sentence[0].upper() + sentence[1:])
    member = f" in {document.name}" if document.name else ""
    reason = tidy(error.reason, 300)
    return tidy(f"Invalid {formats.NAMES[document.syntax]}{member} {InvalidError(reason, error.line, error.excerpt)}")
