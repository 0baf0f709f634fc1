"""RDF/XML."""

import re
import time
from typing import IO, cast

import pyoxigraph
from pyoxigraph import RdfFormat

from disthealth_core.content.chunks import Chunks, Window
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.rdf.xml_input import XmlInput

# pyoxigraph's words for valid spellings that XmlInput missed, such as one that falls across two chunks.
_EMPTY_LITERAL = "No value found for rdf:XMLLiteral"
_GAPS = (_EMPTY_LITERAL, "language tag ''")
# The grammar still allows these five attributes without a prefix.
_UNPREFIXED = re.compile(r"\s(?:about|resource|ID|parseType|type)\s*=")
# Real files take a twentieth of this, or less.
_CPU_S_PER_MB, _CPU_ALLOWANCE_S = 2.0, 3.0


def parse(chunks: Chunks, reading: ParseOptions) -> None:
    xml = XmlInput(reading.base)
    # Fed a line at a time, the parser can only be complaining about the last line that it got.
    window = Window(xml.prepared(_at_pace(chunks)), by_line=not reading.lenient)
    quads = pyoxigraph.parse(cast(IO[bytes], window), RdfFormat.RDF_XML, base_iri=reading.base, lenient=reading.lenient)
    try:
        reading.take(quads)
        return
    except InvalidError as error:
        if error is not xml.error:
            raise
        reason, line, column = error.reason, error.line or 1, xml.column
    except SyntaxError as error:
        reason, (line, column) = error.msg, window.place()
        if xml.error and xml.error.line and xml.error.line <= line:
            reason, line, column = xml.error.reason, xml.error.line, xml.column
    excerpt = window.excerpt(line, column)
    if xml.beyond_us:
        raise NotJudgedError(f"It uses {xml.beyond_us}, and the parser stopped on line {line}: {reason}.")
    if xml.has_overloaded_literal and _EMPTY_LITERAL in reason:
        reason = 'an element with rdf:parseType="Literal" can have no rdf:resource or property attribute'
    if any(gap in reason for gap in _GAPS) or ("namespaces are required" in reason and _is_old_style(window, line)):
        raise NotJudgedError(f"The parser does not know a spelling on line {line}: {reason}.")
    raise InvalidError(reason, line, excerpt)


def _at_pace(chunks: Chunks) -> Chunks:
    """The parser's work for an element grows with its depth. Counting the depth would slow every file down."""
    allowed_s = time.process_time() + _CPU_ALLOWANCE_S
    for chunk in chunks:
        if time.process_time() > allowed_s:
            raise NotJudgedError(
                f"It parses slower than the limit of {_CPU_S_PER_MB:g} s a MB: it is nested too deeply."
            )
        allowed_s += _CPU_S_PER_MB * len(chunk) / 1e6
        yield chunk


def _is_old_style(window: Window, line: int) -> bool:
    text = window.excerpt(line) or ""
    return _UNPREFIXED.search(f" {text}") is not None and re.search(r"<[\w.-]+:", text) is not None
