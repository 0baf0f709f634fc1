"""What every syntax's parser is given, and where its statements go."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import count

from msgspec import Struct, field
from pyoxigraph import Quad

# Whether a relative IRI is valid does not depend on its base, and a real URL is not always a valid IRI.
ANY_BASE = "http://base.invalid/"
# A fetched JSON-LD context, or why there is none, by its URL.
Contexts = Mapping[str, bytes | str]


class ParseOptions(Struct, frozen=True, kw_only=True):
    # Where the document is, for the JSON-LD contexts beside it.
    url: str
    # Takes statements, and tells how many there were.
    take: Callable[[Iterator[Quad]], int]
    contexts: Contexts = field(default_factory=dict)
    base: str = ANY_BASE
    # For catalogues: an odd IRI or language tag is let through.
    lenient: bool = False
    # For a JSON document that names no context.
    default_context: object = None
    # The URL of the JSON-LD context that a Link header names.
    link_context: str | None = None
    # From the Content-Type. It counts for RDF/XML that does not name its own encoding.
    charset: str | None = None
    # When the server did not call it RDF, XML must use an RDF term: much XML fits the grammar by chance.
    served_as_rdf: bool = True
    # The number of the first line, when the document is the rest of a longer one.
    first_line: int = 1


class TripleCounter:
    """Counts statements without touching them in Python, and keeps the count when the parser raises."""

    def __init__(self) -> None:
        self._counter, self._offset = count(), 0

    @property
    def total(self) -> int:
        self._offset -= 1
        return next(self._counter) + self._offset + 1

    def add(self, statements: int) -> None:
        self._offset += statements

    def take(self, quads: Iterator[Quad]) -> int:
        before = self.total
        deque(zip(quads, self._counter, strict=False), maxlen=0)
        return self.total - before
