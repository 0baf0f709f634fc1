"""RDF/XML through pyoxigraph, whose errors name no line.

Feeding it line by line would show the line, and halve its speed. So it reads in blocks, and after an
error the last part of the document is parsed again, this time tag by tag.
"""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from typing import IO, cast

import pyoxigraph
from pyoxigraph import Quad, RdfFormat

from disthealth_core.content.chunks import CHUNK_BYTES, Chunks, count_lines, excerpt_of, peek
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.rdf.xml_input import TAG, XmlInput
from disthealth_core.content.xml_stream import XmlError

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
_NODE = b'<disthealth:Description xmlns:disthealth="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'


def parse(chunks: Chunks, reading: ParseOptions) -> None:
    with closing(XmlInput(reading.base, reading.charset)) as xml:
        _parse(xml, chunks, reading)


def _parse(xml: XmlInput, chunks: Chunks, reading: ParseOptions) -> None:
    start, prepared = peek(xml.prepared(_at_pace(chunks)), _TELLING_BYTES)
    _require_rdf(xml.root, start[:_TELLING_BYTES], reading, is_sound=xml.error is None)
    window = _XmlWindow(prepared)
    try:
        reading.take(window.quads(reading))
        return
    except XmlError as error:
        reason, line, column = error.reason, error.line or 1, error.column
    except SyntaxError as error:
        reason, (line, column) = error.msg, window.place_of(error.msg, xml.opening, reading)
        if xml.error and xml.error.line and xml.error.line <= line:
            reason, line, column = xml.error.reason, xml.error.line, xml.error.column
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


class _XmlWindow:
    """A file for pyoxigraph that keeps what it last handed out. Its chunks come from `XmlInput`."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._kept: deque[bytes] = deque()
        self._dropped_bytes = self._dropped_lines = 0
        self._reader, self._last_size = BytesIO(), 0

    def quads(self, reading: ParseOptions) -> Iterator[Quad]:
        return _quads(self, reading)

    def read(self, size: int) -> bytes:
        block = self._reader.read(size) or self._advance(size)
        self._last_size = len(block)
        return block

    def excerpt(self, line: int, column: int = 0) -> str | None:
        lines, index = b"".join(self._kept).splitlines(), line - self._dropped_lines - 1
        return excerpt_of(lines[index].decode(errors="replace"), column) if 0 <= index < len(lines) else None

    def place_of(self, complaint: str, opening: bytes, reading: ParseOptions) -> tuple[int, int]:
        """The line and column of the parser's error. If it does not recur, the end of the block that holds it."""
        text = b"".join(self._kept)
        end = len(text) - len(self._reader.read())
        block_start = end - self._last_size
        if self._dropped_bytes:
            # Nodes and properties alternate, and we cannot tell with which of them the kept text goes on.
            start, openings = _shallowest(text, block_start), [opening, opening + _NODE]
        else:
            start, openings = 0, [b""]
        for one in openings:
            replay = _TagByTag(one + text[start:block_start], text[block_start:end])
            if _complaint_about(replay, reading) == complaint and replay.given:
                end = block_start + replay.given
                break
        given = text[:end].rstrip(b"\r\n")
        return self._dropped_lines + count_lines(given) + 1, len(given) - given.rfind(b"\n")

    def _advance(self, size: int) -> bytes:
        chunk = next(filter(None, self._chunks), b"")
        if chunk:
            while len(self._kept) > 1 and sum(map(len, self._kept)) - len(self._kept[0]) >= CHUNK_BYTES:
                dropped = self._kept.popleft()
                splits_crlf = dropped.endswith(b"\r") and self._kept[0].startswith(b"\n")
                self._dropped_bytes += len(dropped)
                self._dropped_lines += count_lines(dropped) - splits_crlf
            self._kept.append(chunk)
            self._reader = BytesIO(chunk)
        return self._reader.read(size)


class _TagByTag:
    """A file that gives its sound part in blocks, and counts how much of the suspect part was asked for."""

    def __init__(self, sound: bytes, suspect: bytes) -> None:
        self._sound, self._suspect = BytesIO(sound), suspect
        self.given = 0

    def read(self, size: int) -> bytes:
        if block := self._sound.read(size):
            return block
        start = self.given
        self.given = self._suspect.find(b">", start) + 1 or len(self._suspect)
        return self._suspect[start : self.given]


def _shallowest(text: bytes, before: int) -> int:
    """The first place between two tags that lies in no more elements than any later one up to `before` does."""
    depth, lowest, place = 0, None, 0
    for tag in TAG.finditer(text, 0, before):
        depth += -1 if tag[0].startswith(b"</") else not tag[0].endswith(b"/>")
        if lowest is None or depth < lowest:
            lowest, place = depth, tag.end()
    return place


def _complaint_about(file: _TagByTag, reading: ParseOptions) -> str | None:
    try:
        deque(_quads(file, reading), maxlen=0)
    except SyntaxError as error:
        return error.msg
    return None


def _quads(file: object, reading: ParseOptions) -> Iterator[Quad]:
    return pyoxigraph.parse(cast(IO[bytes], file), RdfFormat.RDF_XML, base_iri=reading.base, lenient=reading.lenient)
