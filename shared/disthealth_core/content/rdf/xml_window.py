"""RDF/XML through pyoxigraph, whose errors name no line.

Feeding it line by line would show the line, and halve its speed. So it reads in blocks, and after an
error the last part of the document is parsed again, this time tag by tag.
"""

from collections import deque
from collections.abc import Iterator
from io import BytesIO
from typing import IO, cast

import pyoxigraph
from pyoxigraph import Quad, RdfFormat

from disthealth_core.content.chunks import CHUNK_BYTES, Chunks, count_lines, excerpt_of
from disthealth_core.content.rdf.reading import ParseOptions
from disthealth_core.content.rdf.xml_input import TAG

_NODE = b'<disthealth:Description xmlns:disthealth="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'


class XmlWindow:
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
