"""Turtle and its family: N-Triples, N-Quads, TriG and N3."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, cast

import pyoxigraph
from pyoxigraph import NamedNode, Quad, RdfFormat

from disthealth_core import formats
from disthealth_core.content.chunks import Chunks, Window
from disthealth_core.content.findings import InvalidError, NotJudgedError
from disthealth_core.content.rdf.reading import ParseOptions

FORMATS = {
    formats.TURTLE: RdfFormat.TURTLE,
    formats.N_TRIPLES: RdfFormat.N_TRIPLES,
    formats.N_QUADS: RdfFormat.N_QUADS,
    formats.TRIG: RdfFormat.TRIG,
    formats.N3: RdfFormat.N3,
}
_PLACE = re.compile(r"^Parser error [^:]*: ")
# The older N3 that pyoxigraph does not know.
_OLDER_N3 = re.compile(r"@(?:forAll|forSome|keywords|is|of|has|a|true|false)\b")
_N3_STATEMENT = Quad(NamedNode("urn:n3:subject"), NamedNode("urn:n3:predicate"), NamedNode("urn:n3:object"))


def parse(chunks: Chunks, syntax: str, reading: ParseOptions) -> None:
    is_n3, first_line = syntax == formats.N3, reading.first_line
    window = Window(chunks, first_line)
    source = _Prefixed(window) if is_n3 else window
    quads = pyoxigraph.parse(cast(IO[bytes], source), FORMATS[syntax], base_iri=reading.base, lenient=reading.lenient)
    try:
        reading.take(_beyond_rdf(quads) if is_n3 else quads)
    except SyntaxError as error:
        reason = _PLACE.sub("", error.msg)
        if is_n3 and (keyword := _OLDER_N3.search(reason)):
            raise NotJudgedError(f"The parser does not know the N3 keyword {keyword[0]}.") from None
        line = error.lineno and error.lineno + first_line - 1
        raise InvalidError(reason, line, window.excerpt(line, error.offset or 0) if line else None) from None


class _Prefixed:
    """N3 has a default for the empty prefix, and pyoxigraph does not."""

    def __init__(self, window: Window) -> None:
        self._parts = chain([b"@prefix : <#> . "], iter(lambda: window.read(512), b""))

    def read(self, _: int) -> bytes:
        return next(self._parts, b"")


def _beyond_rdf(quads: Iterator[Quad]) -> Iterator[Quad]:
    """A statement with a variable or a literal subject parses, and then fails, with no line, to become a quad."""
    while True:
        try:
            yield from quads
            return
        except SyntaxError as error:
            if error.lineno is not None:
                raise
            yield _N3_STATEMENT
