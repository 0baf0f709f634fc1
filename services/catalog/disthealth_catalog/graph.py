"""A catalogue's statements, by subject."""

from collections.abc import Iterable, Iterator

from disthealth_catalog.iris import joined
from disthealth_catalog.vocabulary import SPELLING, URLS, Statement, Term, Text, iris

Node = dict[str, list[Term]]
_NOTHING: Node = {}


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._spellings: dict[str, str] = {}

    def spelling(self, name: str) -> str:
        """The IRI that this catalogue uses for a URL's property: schema.org has two."""
        return self._spellings.get(name) or next(iter(iris(name)))

    def add(self, statements: Iterable[Statement], base: str) -> None:
        """A URL that is written as a literal is resolved here, while its page is known."""
        for subject, name, value in statements:
            if name == SPELLING:
                self._spellings[subject] = text_of(value)
            elif name in URLS and isinstance(value, Text):
                if not value.value.strip():
                    continue
                self.nodes.setdefault(subject, {}).setdefault(name, []).append(joined(base, value.value))
            else:
                self.nodes.setdefault(subject, {}).setdefault(name, []).append(value)

    def node(self, term: Term) -> Node:
        """A literal that spells a node's IRI is taken for that node: JSON authors leave out the @id around it."""
        return self.nodes.get(text_of(term), _NOTHING)


def values(node: Node, names: Iterable[str]) -> Iterator[Term]:
    for name in names:
        if name in node:
            yield from node[name]


def text_of(term: Term) -> str:
    return term if isinstance(term, str) else term.value


def is_blank(term: Term) -> bool:
    return isinstance(term, str) and term.startswith("_:")


def best_text(node: Node, names: Iterable[str]) -> str | None:
    """English, else text without a language, else the first in order: the same choice on every reading."""
    for name in names:
        if texts := [term for term in node.get(name, ()) if isinstance(term, Text) and term.value.strip()]:
            return min(texts, key=lambda text: (text.language[:2] != "en", text.language, text.value)).value
    return None
