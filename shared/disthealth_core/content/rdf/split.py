"""One large document over several processes, in blocks.

The helpers only count. From the first block that one of them cannot count, the document goes through
the ordinary parser, so an error's line and words are the same as without splitting.

A cut is a guess. A block that starts between two statements and parses to its end also ends between
two, so each block that counts proves the next cut right. Its `head` is what it needs of the text before it.
"""

import os
import re
import signal
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, cycle
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

import pyoxigraph
from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.archives import Document
from disthealth_core.content.chunks import Chunks, count_lines, ending_in, peek, rechunked
from disthealth_core.content.rdf import rdfxml, turtle
from disthealth_core.content.rdf.parse import parse
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.rdf.xml_input import TAG
from disthealth_core.content.signatures import BYTE_ORDER_MARK
from disthealth_core.content.xml_stream import encoding_of

BLOCK_BYTES = 2**20
# Below this, starting the helpers costs more than they save.
_WORTH_SPLITTING_BYTES = 4 * BLOCK_BYTES
# A block takes some milliseconds. A helper that is ended leaves its block to the ordinary parser and its limits.
_BLOCK_CPU_S = 5.0
# A cut is looked for in this much of a block's end.
_TAIL_BYTES = 64 * 1024
_STATEMENT_END = re.compile(rb"\.[ \t]*\r?\n")
_BETWEEN_SIBLINGS = re.compile(rb"^([ \t]*)</[^>\n]+>\s*\n(?=\1<[^/])", re.MULTILINE)
_XML_OPENING = re.compile(
    rb"(?:[^<]|<\?.*?\?>|<!--.*?-->|<![^<>]*>?)*+(?=<(\w+:RDF)\s)%b[ \t\r]*\n" % TAG.pattern, re.S
)


class _Counted(NamedTuple):
    triples: int
    # For the blocks after this one.
    head: bytes


class _Blocks(NamedTuple):
    # Where to end a block; 0 when there is no likely place.
    cut: Callable[[bytes], int]
    # Takes the head and the block. It raises, or gives None, for one that the ordinary parser must read.
    parse: Callable[[bytes, bytes, ParseOptions], _Counted | None]


def parse_split(document: Document, reading: ParseOptions, counter: TripleCounter, processes: int) -> None:
    """As `parse`, for any RDF document. `reading.take` must be that of `counter`."""
    start, chunks = peek(document.chunks, _WORTH_SPLITTING_BYTES if processes > 1 else 0)
    if len(start) < _WORTH_SPLITTING_BYTES or processes == 1 or document.syntax not in _BLOCKS:
        parse(document._replace(chunks=rechunked(chunks)), reading)
        return
    if start.startswith(BYTE_ORDER_MARK):
        chunks, reading = chain([next(chunks).removeprefix(BYTE_ORDER_MARK)], chunks), replace(reading, charset=None)
    cutter = _Cutter(chunks, _BLOCKS[document.syntax].cut)
    with _helpers(document.syntax, reading, processes) as helpers:
        counting = _Counting(counter)
        counting.share(iter(cutter), helpers)
    rest = rechunked(chain([counting.head], (one.block for one in counting.given), cutter.rest()))
    reading = replace(reading, first_line=1 + counting.lines - count_lines(counting.head))
    if not counting.lines:
        parse(document._replace(chunks=rest), reading)
    elif document.syntax == formats.RDF_XML:
        rdfxml.parse(rest, reading)
    else:
        turtle.parse(rest, document.syntax, reading)


class _Given(NamedTuple):
    helper: Connection
    head: bytes
    block: bytes


class _Counting:
    def __init__(self, counter: TripleCounter) -> None:
        self._counter = counter
        # After the blocks that were counted.
        self.head, self.lines = b"", 0
        self.given: deque[_Given] = deque()

    def share(self, blocks: Iterator[bytes], helpers: list[Connection]) -> None:
        """Until the blocks end, or one is not counted. `given` then has those that are not."""
        for helper, block in zip(cycle(helpers), blocks):
            all_counted = len(self.given) < len(helpers) or self._collect()
            self.given.append(_Given(helper, self.head, block))
            if not all_counted:
                return
            self._send(helper, block)
        while self.given and self._collect():
            pass

    def _collect(self) -> bool:
        helper, head, block = self.given[0]
        answer = _receive(helper)
        if head != self.head:
            # An earlier block declared prefixes after this one was handed out.
            self._send(helper, block)
            answer = _receive(helper)
        if answer is None:
            return False
        self.given.popleft()
        (triples, self.head), lines = answer
        self._counter.add(triples)
        self.lines += lines
        return True

    def _send(self, helper: Connection, block: bytes) -> None:
        with suppress(OSError):
            helper.send_bytes(self.head)
            helper.send_bytes(block)


def _receive(helper: Connection) -> tuple[_Counted, int] | None:
    answer: tuple[_Counted, int] | None = None
    with suppress(EOFError, OSError):
        answer = helper.recv()
    return answer


class _Cutter:
    """_Blocks for as long as there is a place to cut; then `rest` has what is left."""

    def __init__(self, chunks: Chunks, cut: Callable[[bytes], int]) -> None:
        self._chunks, self._cut, self._held = chunks, cut, bytearray()

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._chunks:
                self._held += chunk
                while len(self._held) >= BLOCK_BYTES:
                    text = bytes(memoryview(self._held)[:BLOCK_BYTES])
                    if not (end := self._cut(text)):
                        return
                    del self._held[:end]
                    yield text[:end]
        except Exception as ending:  # an earlier block may hold an earlier error
            self._chunks = ending_in(b"", ending)

    def rest(self) -> Chunks:
        yield bytes(self._held)
        yield from self._chunks


@contextmanager
def _helpers(syntax: str, reading: ParseOptions, count: int) -> Iterator[list[Connection]]:
    """Each ends when its connection closes, however this process ends."""
    ours: list[Connection] = []
    started = []
    try:
        for _ in range(count):
            near, far = Pipe()
            ours.append(near)
            if (pid := os.fork()) == 0:
                _count_blocks(far, ours, syntax, reading)
            started.append(pid)
            far.close()
        yield ours
    finally:
        for connection in ours:
            connection.close()
        for pid in started:
            os.waitpid(pid, 0)


def _count_blocks(connection: Connection, inherited: list[Connection], syntax: str, reading: ParseOptions) -> None:
    try:
        for other in inherited:
            other.close()
        while True:
            head, block, counted = connection.recv_bytes(), connection.recv_bytes(), None
            signal.setitimer(signal.ITIMER_PROF, _BLOCK_CPU_S)
            with suppress(Exception):  # the ordinary parser will meet it again, and put it in words
                counted = _BLOCKS[syntax].parse(head, block, reading)
            is_usable = counted and len(counted.head) < BLOCK_BYTES
            connection.send((counted, count_lines(block)) if is_usable else None)
    finally:
        os._exit(0)


def _after_line(text: bytes) -> int:
    return text.rfind(b"\n") + 1


def _after_statement(text: bytes) -> int:
    ends = [found.end() for found in _STATEMENT_END.finditer(text, max(len(text) - _TAIL_BYTES, 0))]
    # Sentences in a long literal end in a full stop too.
    quotes, after = text.count(b'"""'), len(text)
    for end in reversed(ends):
        quotes, after = quotes - text.count(b'"""', end, after), end
        if quotes % 2 == 0:
            return end
    return 0


def _after_node(text: bytes) -> int:
    places = _BETWEEN_SIBLINGS.finditer(text, max(len(text) - _TAIL_BYTES, 0))
    return max(((-len(found[1]), found.end()) for found in places), default=(0, 0))[1]


def _count_statements(syntax: str, head: bytes, block: bytes, reading: ParseOptions) -> _Counted:
    parser = pyoxigraph.parse(head + block, turtle.FORMATS[syntax], base_iri=reading.base)
    last = deque(enumerate(parser, 1), maxlen=1)
    if syntax == formats.TURTLE:
        prefixes = "".join(f" @prefix {name}: <{iri}> ." for name, iri in sorted(parser.prefixes.items()))
        head = f"@base <{parser.base_iri}> .{prefixes}\n".encode()
    return _Counted(last[0][0] if last else 0, head)


def _count_nodes(head: bytes, block: bytes, reading: ParseOptions) -> _Counted | None:
    text = head + block
    opening = _XML_OPENING.match(text)
    # No rdf:ID may be used twice, and only one parser can see that.
    if opening is None or b":ID" in block or encoding_of(text, reading.charset).lower() != "utf-8":
        return None
    counter = TripleCounter()
    rdfxml.parse(rechunked([text, b"</%b>" % opening[1]]), replace(reading, take=counter.take))
    return _Counted(counter.total, opening[0])


_BLOCKS: Mapping[str, _Blocks] = {
    formats.N_TRIPLES: _Blocks(_after_line, partial(_count_statements, formats.N_TRIPLES)),
    formats.N_QUADS: _Blocks(_after_line, partial(_count_statements, formats.N_QUADS)),
    formats.TURTLE: _Blocks(_after_statement, partial(_count_statements, formats.TURTLE)),
    formats.RDF_XML: _Blocks(_after_node, _count_nodes),
}
