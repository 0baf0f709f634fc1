"""How each syntax is cut into blocks of whole lines that can be parsed apart.

A cut is a guess. A block that starts between two statements and parses to its end also ends between
two, so each block that counts proves the next cut right. Its `head` is what it needs of the text before it.
"""

import re
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import pyoxigraph
from msgspec.structs import replace

from disthealth_core import formats
from disthealth_core.content.chunks import rechunked
from disthealth_core.content.rdf import rdfxml, turtle
from disthealth_core.content.rdf.reading import ParseOptions, TripleCounter
from disthealth_core.content.rdf.xml_input import TAG
from disthealth_core.content.xml_stream import encoding_of

# A cut is looked for in this much of a block's end.
_TAIL_BYTES = 64 * 1024
_STATEMENT_END = re.compile(rb"\.[ \t]*\r?\n")
_BETWEEN_SIBLINGS = re.compile(rb"^([ \t]*)</[^>\n]+>\s*\n(?=\1<[^/])", re.MULTILINE)
_XML_OPENING = re.compile(
    rb"(?:[^<]|<\?.*?\?>|<!--.*?-->|<![^<>]*>?)*+(?=<(\w+:RDF)\s)%b[ \t\r]*\n" % TAG.pattern, re.S
)


class Counted(NamedTuple):
    triples: int
    # For the blocks after this one.
    head: bytes


class Blocks(NamedTuple):
    # Where to end a block; 0 when there is no likely place.
    cut: Callable[[bytes], int]
    # Takes the head and the block. It raises, or gives None, for one that the ordinary parser must read.
    parse: Callable[[bytes, bytes, ParseOptions], Counted | None]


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


def _count_statements(syntax: str, head: bytes, block: bytes, reading: ParseOptions) -> Counted:
    parser = pyoxigraph.parse(head + block, turtle.FORMATS[syntax], base_iri=reading.base)
    last = deque(enumerate(parser, 1), maxlen=1)
    if syntax == formats.TURTLE:
        prefixes = "".join(f" @prefix {name}: <{iri}> ." for name, iri in sorted(parser.prefixes.items()))
        head = f"@base <{parser.base_iri}> .{prefixes}\n".encode()
    return Counted(last[0][0] if last else 0, head)


def _count_nodes(head: bytes, block: bytes, reading: ParseOptions) -> Counted | None:
    text = head + block
    opening = _XML_OPENING.match(text)
    # No rdf:ID may be used twice, and only one parser can see that.
    if opening is None or b":ID" in block or encoding_of(text, reading.charset).lower() != "utf-8":
        return None
    counter = TripleCounter()
    rdfxml.parse(rechunked([text, b"</%b>" % opening[1]]), replace(reading, take=counter.take))
    return Counted(counter.total, opening[0])


BLOCKS: Mapping[str, Blocks] = {
    formats.N_TRIPLES: Blocks(_after_line, partial(_count_statements, formats.N_TRIPLES)),
    formats.N_QUADS: Blocks(_after_line, partial(_count_statements, formats.N_QUADS)),
    formats.TURTLE: Blocks(_after_statement, partial(_count_statements, formats.TURTLE)),
    formats.RDF_XML: Blocks(_after_node, _count_nodes),
}
