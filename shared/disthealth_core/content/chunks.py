"""Bytes as they flow: an iterator of chunks, which may end in an exception instead of running out."""

from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import chain

from disthealth_core.text import tidy

Chunks = Iterator[bytes]
CHUNK_BYTES = 128 * 1024
_EXCERPT_CHARS = 160
_DENSE_BYTES = 16 * 1024


def ending_in(data: bytes, ending: Exception | None) -> Chunks:
    if data:
        yield data
    if ending:
        raise ending


def peek(chunks: Chunks, size: int) -> tuple[bytes, Chunks]:
    """At least `size` bytes if there are that many, and the same flow again from its start."""
    start = b""
    try:
        for chunk in chunks:
            start += chunk
            if len(start) >= size:
                return start, chain([start], chunks)
    except Exception as ending:  # whoever reads on meets it at the same place
        return start, ending_in(start, ending)
    return start, ending_in(start, None)


def count_lines(text: bytes) -> int:
    """Line ends as the parsers count them: LF, CRLF, and CR alone."""
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def excerpt_of(line: str, column: int = 0) -> str:
    # Logins go first: one that is cut in two would no longer be recognised.
    column -= len(line) - len(line := tidy(line, len(line)))
    start = max(0, min(column - _EXCERPT_CHARS // 2, len(line) - _EXCERPT_CHARS))
    return ("…" if start else "") + tidy(line[start:], _EXCERPT_CHARS)


def _lines_mislead(xml: bytes) -> bool:
    """A million blank lines would cost a million calls, and `readline` knows no CR."""
    if b"\n" not in xml:
        return b"\r" in xml
    return len(xml) > _DENSE_BYTES and xml.count(b"\n") > len(xml) // 8


class Window:
    """A file for pyoxigraph that remembers its last two chunks, so that an error can quote its line."""

    def __init__(self, chunks: Chunks, first_line: int = 1, *, by_line: bool = False) -> None:
        self._chunks, self._first_line, self._by_line = chunks, first_line, by_line
        self._previous = self._current = b""
        self._reader = BytesIO()
        self._read: Callable[[int], bytes] = self._reader.read

    def read(self, size: int) -> bytes:
        return self._read(size) or self._advance(size)

    def excerpt(self, line: int, column: int = 0) -> str | None:
        lines, index = (self._previous + self._current).splitlines(), line - self._first_line
        return excerpt_of(lines[index].decode(errors="replace"), column) if 0 <= index < len(lines) else None

    def place(self) -> tuple[int, int]:
        """The line and column of the last byte handed out."""
        given = (self._previous + self._current[: self._reader.tell()]).rstrip(b"\r\n")
        return self._first_line + count_lines(given), len(given) - given.rfind(b"\n")

    def _advance(self, size: int) -> bytes:
        chunk = next(filter(None, self._chunks), b"")
        if chunk:
            splits_crlf = self._previous.endswith(b"\r") and self._current.startswith(b"\n")
            self._first_line += count_lines(self._previous) - splits_crlf
            self._previous, self._current, self._reader = self._current, chunk, BytesIO(chunk)
            self._read = self._reader.readline if self._by_line else self._reader.read
            if self._by_line and _lines_mislead(chunk):
                self._read = self._read_to_tag_end
        return self._read(size)

    def _read_to_tag_end(self, size: int) -> bytes:
        at = self._reader.tell()
        end = self._current.find(b">", at, at + size) + 1
        return self._reader.read(end - at if end else size)
