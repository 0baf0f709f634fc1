"""N-Triples and N-Quads over several processes, in blocks of whole lines.

The helpers only count. From the first block that one of them cannot count, the file goes through the
ordinary parser, so an error's line and words are the same as without splitting.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, cycle
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import pyoxigraph

from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import CHUNK_BYTES, Chunks, count_lines, ending_in, peek
from disthealth_core.content.rdf import turtle
from disthealth_core.content.rdf.parse import parse, without_byte_order_mark
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter

BLOCK_BYTES = 2**20
# Below this, starting the helpers costs more than they save.
_WORTH_SPLITTING_BYTES = 4 * BLOCK_BYTES


def parse_split(document: Document, reading: ParseOptions, counter: TripleCounter, processes: int) -> None:
    start, chunks = peek(document.chunks, _WORTH_SPLITTING_BYTES)
    if len(start) < _WORTH_SPLITTING_BYTES:
        parse(document._replace(chunks=chunks), reading)
        return
    blocks, line = _Blocks(without_byte_order_mark(chunks)[1]), 1
    given: deque[tuple[Connection, bytes]] = deque()

    def collect() -> bool:
        nonlocal line
        counts: tuple[int, int] | None = None
        with suppress(EOFError, OSError):
            counts = given[0][0].recv()
        if counts is not None:
            given.popleft()
            counter.add(counts[0])
            line += counts[1]
        return counts is not None

    with _helpers(document.syntax, processes) as helpers:
        for helper, block in zip(cycle(helpers), blocks):
            all_counted = len(given) < processes or collect()
            given.append((helper, block))
            if not all_counted:
                break
            with suppress(OSError):
                helper.send_bytes(block)
        else:
            while given and collect():
                pass
    rest = _rechunked(chain((block for _, block in given), blocks.rest()))
    if line == 1:
        parse(document._replace(chunks=rest), reading)
    else:
        turtle.parse(rest, document.syntax, reading, line)


class _Blocks:
    """Blocks that end in a line feed, for as long as there are such; then `rest` has what is left."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self._held = chunks, bytearray()

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._chunks:
                self._held += chunk
                while len(self._held) >= BLOCK_BYTES:
                    if not (end := self._held.rfind(b"\n", 0, BLOCK_BYTES) + 1):
                        return
                    block = bytes(memoryview(self._held)[:end])
                    del self._held[:end]
                    yield block
        except Exception as ending:  # an earlier block may hold an earlier error
            self._chunks = ending_in(b"", ending)

    def rest(self) -> Chunks:
        yield bytes(self._held)
        yield from self._chunks


def _rechunked(blocks: Chunks) -> Chunks:
    return (block[start : start + CHUNK_BYTES] for block in blocks for start in range(0, len(block), CHUNK_BYTES))


@contextmanager
def _helpers(syntax: str, count: int) -> Iterator[list[Connection]]:
    """Each ends when its connection closes, however this process ends."""
    ours: list[Connection] = []
    started = []
    try:
        for _ in range(count):
            near, far = Pipe()
            ours.append(near)
            if (pid := os.fork()) == 0:
                _count_blocks(far, ours, syntax)
            started.append(pid)
            far.close()
        yield ours
    finally:
        for connection in ours:
            connection.close()
        for pid in started:
            os.waitpid(pid, 0)


def _count_blocks(connection: Connection, inherited: list[Connection], syntax: str) -> None:
    try:
        for other in inherited:
            other.close()
        while True:
            block = connection.recv_bytes()
            last = deque(enumerate(pyoxigraph.parse(block, turtle.FORMATS[syntax]), 1), maxlen=1)
            connection.send((last[0][0] if last else 0, count_lines(block)))
    finally:
        # A syntax error ends the helper too: its silence is the signal.
        os._exit(0)
