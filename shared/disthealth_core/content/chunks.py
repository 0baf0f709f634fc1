"""Bytes as they flow: an iterator of chunks, which may end in an exception instead of running out."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO

from disthealth_core.text import tidy

Chunks = Iterator[bytes]
# Those of an archive, each with its name.
Members = Generator[tuple[str, Chunks], None, None]
CHUNK_BYTES = 128 * 1024
_EXCERPT_CHARS = 160
_SPOOLED_IN_MEMORY_BYTES = 8 * 2**20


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


def rechunked(blocks: Iterable[bytes]) -> Chunks:
    return (block[start : start + CHUNK_BYTES] for block in blocks for start in range(0, len(block), CHUNK_BYTES))


def drain(chunks: Chunks) -> None:
    deque(chunks, maxlen=0)


def chunks_of(file: IO[bytes]) -> Chunks:
    return iter(partial(file.read, CHUNK_BYTES), b"")


@contextmanager
def spooled(chunks: Chunks) -> Iterator[IO[bytes]]:
    """All the bytes in a file without a name, for a library that must seek."""
    with SpooledTemporaryFile(_SPOOLED_IN_MEMORY_BYTES) as file:
        for chunk in chunks:
            file.write(chunk)
        file.seek(0)
        yield file


def count_lines(text: bytes) -> int:
    """Line ends as the parsers count them: LF, CRLF, and CR alone."""
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def excerpt_of(line: str, column: int = 0) -> str:
    # Logins go first: one that is cut in two would no longer be recognised.
    column -= len(line) - len(line := tidy(line, len(line)))
    start = max(0, min(column - _EXCERPT_CHARS // 2, len(line) - _EXCERPT_CHARS))
    return ("…" if start else "") + tidy(line[start:], _EXCERPT_CHARS)


class Watched:
    """Chunks that remember what they ended in, to tell that from a reader's own error, and to raise it again."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self.ending: Exception | None = None

    def __iter__(self) -> Chunks:
        return self

    def __next__(self) -> bytes:
        if self.ending:
            raise self.ending
        try:
            return next(self._chunks)
        except StopIteration:
            raise
        except Exception as ending:
            self.ending = ending
            raise


class Tail:
    """Chunks as they pass, with the last `size` bytes of those that have."""

    def __init__(self, chunks: Chunks, size: int) -> None:
        self._chunks, self._size = chunks, size
        self.end, self.length = b"", 0

    def __iter__(self) -> Chunks:
        for chunk in self._chunks:
            self.end, self.length = (self.end + chunk[-self._size :])[-self._size :], self.length + len(chunk)
            yield chunk


class Window:
    """A file for a parser. It remembers its last two chunks, so that an error can quote its line."""

    def __init__(self, chunks: Chunks, first_line: int = 1) -> None:
        self._chunks, self._first_line = chunks, first_line
        self._previous = self._current = b""
        self._reader = BytesIO()

    def read(self, size: int) -> bytes:
        return self._reader.read(size) or self._advance(size)

    def excerpt(self, line: int, column: int = 0) -> str | None:
        lines, index = (self._previous + self._current).splitlines(), line - self._first_line
        return excerpt_of(lines[index].decode(errors="replace"), column) if 0 <= index < len(lines) else None

    def _advance(self, size: int) -> bytes:
        chunk = next(filter(None, self._chunks), b"")
        if chunk:
            splits_crlf = self._previous.endswith(b"\r") and self._current.startswith(b"\n")
            self._first_line += count_lines(self._previous) - splits_crlf
            self._previous, self._current, self._reader = self._current, chunk, BytesIO(chunk)
        return self._reader.read(size)
