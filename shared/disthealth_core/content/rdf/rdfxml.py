"""RDF/XML."""

import re
import time

from disthealth_core.content.chunks import Chunks, count_lines, excerpt_of, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.rdf.xml_input import XmlInput
from disthealth_core.content.rdf.xml_window import XmlWindow

# pyoxigraph's words for valid spellings that XmlInput missed, such as one that falls across two chunks.
_EMPTY_LITERAL = "No value found for rdf:XMLLiteral"
_GAPS = (_EMPTY_LITERAL, "language tag ''")
# The grammar still allows these five attributes without a prefix.
_UNPREFIXED = re.compile(r"\s(?:about|resource|ID|parseType|type)\s*=")
_TELLING_BYTES = 64 * 1024
_RDF_NAMESPACE = b"22-rdf-syntax-ns#"
_OWL_XML = re.compile(rb"\sontologyIRI\s*=|<(?:\w+:)?(?:Prefix|Declaration|Import)[\s>]")
# Real files take a twentieth of this, or less.
_CPU_S_PER_MB, _CPU_ALLOWANCE_S = 2.0, 3.0


def parse(chunks: Chunks, reading: ParseOptions) -> None:
    xml = XmlInput(reading.base, reading.charset)
    start, prepared = peek(xml.prepared(_at_pace(chunks)), _TELLING_BYTES)
    _require_rdf(xml.root, start[:_TELLING_BYTES], reading, is_sound=xml.error is None)
    window = XmlWindow(prepared)
    try:
        reading.take(window.quads(reading))
        return
    except InvalidError as error:
        if error is not xml.error:
            raise
        reason, line, column = error.reason, error.line or 1, xml.column
    except SyntaxError as error:
        reason, (line, column) = error.msg, window.place_of(error.msg, xml.opening, reading)
        if xml.error and xml.error.line and xml.error.line <= line:
            reason, line, column = xml.error.reason, xml.error.line, xml.column
    excerpt, is_old_style = window.excerpt(line, column), _is_old_style(window.excerpt(line) or "")
    line += reading.first_line - 1
    if xml.beyond_us:
        raise NotJudgedError(f"It uses {xml.beyond_us}, and the parser stopped on line {line}: {reason}.")
    if xml.has_overloaded_literal and _EMPTY_LITERAL in reason:
        reason = 'an element with rdf:parseType="Literal" can have no rdf:resource or property attribute'
    if any(gap in reason for gap in _GAPS) or ("namespaces are required" in reason and is_old_style):
        raise NotJudgedError(f"The parser does not know a spelling on line {line}: {reason}.")
    raise InvalidError(reason, line, excerpt)


def _require_rdf(root: str, start: bytes, reading: ParseOptions, *, is_sound: bool) -> None:
    name = root.rpartition(":")[2]
    if name == "Ontology" and _OWL_XML.search(start):
        raise NotJudgedError("It is OWL/XML, which is another format than RDF/XML.")
    if root and is_sound and not reading.served_as_rdf and _RDF_NAMESPACE not in start:
        words = b" ".join(re.sub(rb"<[^>]*>?", b" ", start).split()).decode(errors="replace")
        line = count_lines(start[: start.find(f"<{root}".encode())]) + 1
        raise InvalidError(f"this is XML that uses no RDF term, with the root <{root}>", line, excerpt_of(words))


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


def _is_old_style(line: str) -> bool:
    return _UNPREFIXED.search(f" {line}") is not None and re.search(r"<[\w.-]+:", line) is not None
