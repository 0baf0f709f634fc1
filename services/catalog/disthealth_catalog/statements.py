"""Sorting out the statements of one page as they are parsed, and writing those that matter to the spool."""

import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import count

import msgspec
from pyoxigraph import BlankNode, Literal, NamedNode, Quad

from disthealth_catalog import vocabulary
from disthealth_catalog.iris import HAS_SCHEME, joined
from disthealth_catalog.pages import PageSummary, SourcePage
from disthealth_catalog.spool import Edge
from disthealth_catalog.vocabulary import CLASSES, PROPERTIES, TYPE, Node, Term, Text, text_of

_NODES_PER_BATCH = 5000
_STATEMENTS_PER_BATCH = 50_000
_URLS = frozenset(vocabulary.URLS)
_VOID_URLS = frozenset({"void:dataDump", "void:sparqlEndpoint"})
_DATASET_SIGNS = frozenset({TYPE, vocabulary.HAS_DISTRIBUTIONS, *_VOID_URLS})
_EDGES = {
    **dict.fromkeys(vocabulary.DISTRIBUTION, Edge.DISTRIBUTION.value),
    **dict.fromkeys(vocabulary.MEMBER, Edge.MEMBER.value),
    **dict.fromkeys(vocabulary.ITEM, Edge.ITEM.value),
    **dict.fromkeys(vocabulary.SUBCATALOGUE, Edge.PART.value),
    vocabulary.SERVICE: Edge.SERVICE.value,
    vocabulary.HVD_CATEGORY: Edge.HVD_CATEGORY.value,
}
# What each of these properties tells of its subject.
_NOTES = {
    **dict.fromkeys(vocabulary.DISTRIBUTION, vocabulary.HAS_DISTRIBUTIONS),
    **dict.fromkeys(vocabulary.MEMBER, vocabulary.HAS_MEMBERS),
    "dcat:catalog": vocabulary.IS_CATALOGUE,
}
_LISTINGS = frozenset({*vocabulary.MEMBER, *vocabulary.ITEM})
_URL_KEYS = {name.partition(":")[2].lower(): name for name in vocabulary.URLS}
# The lenient parser reads an IRI that lacks its ">" up to the end of the next one.
_RUN_ON = re.compile(r"\s.*<|[\r\n]\s*\S+\s+\S", re.DOTALL)
_Kept = tuple[str, Term] | None


class UnclosedIriError(Exception):
    """An IRI has swallowed the statements that follow it."""


class Statements:
    def __init__(self, database: sqlite3.Connection, page: SourcePage) -> None:
        self._database, self._page = database, page
        self.summary = PageSummary()
        # What URLs that are written as text resolve against. A web page may name another base than its address.
        self.base = page.base
        self._documents, self._blank = count(), ""
        self._names = _Names()
        self._spellings: dict[str, str] = {}
        self._forget_batch()

    def _forget_batch(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._edges: list[tuple[int, str, str]] = []
        self._subject: str | None = None
        self._node: Node = {}
        self._waiting = 0

    @contextmanager
    def document(self) -> Iterator[None]:
        """One RDF document of the page. Its blank nodes are its own, and if it fails nothing of it is kept."""
        self._blank = f"_:{self._page.number}.{next(self._documents)}."
        self.flush()
        before = msgspec.structs.replace(self.summary, next_pages=list(self.summary.next_pages))
        self._database.execute("SAVEPOINT document")
        try:
            yield
            self.flush()
        except Exception:
            self.summary = before
            self._forget_batch()
            if self._database.in_transaction:
                self._database.execute("ROLLBACK TO document")
            raise
        self._database.execute("RELEASE document")

    def take(self, quads: Iterator[Quad], *, may_run_on: bool = False) -> int:
        """The parser's hot loop. `may_run_on` is for the syntaxes in which an IRI stands between < and >."""
        names, add, blank, parsed = self._names, self.add, self._blank, 0
        # The subject of the last statement that was kept, and what has been said about it.
        last, said = None, Node()
        value: Term
        for parsed, quad in enumerate(quads, 1):  # noqa: B007
            name = names[predicate := quad.predicate.value]
            if not (name or may_run_on):
                continue
            term = quad.object
            if type(term) is NamedNode:
                value = term.value
                if may_run_on and ("<" in value or "\n" in value) and _RUN_ON.search(value):
                    raise UnclosedIriError(value)
                if not name or (name == TYPE and value not in CLASSES):
                    continue
            elif name and type(term) is Literal:
                value = Text(term.value, term.language or "")
            elif name and type(term) is BlankNode:
                value = blank + term.value
            else:
                continue
            node = quad.subject
            if type(node) is NamedNode:
                subject = node.value
            elif type(node) is BlankNode:
                subject = blank + node.value
            else:
                continue
            # The commonest case of `add`, without the cost of a call.
            if subject == last and name not in said and name not in _SPECIAL:
                said[name] = [value]
            else:
                add(subject, name, value, predicate)
                last, said = self._subject, self._node
        self.summary.statements += parsed
        return parsed

    def add(self, subject: str, name: str, value: Term, predicate: str = "") -> None:
        """`name` is the property's short name, and `predicate` the IRI that the page used for it."""
        if name in _SPECIAL:
            if not (kept := _SPECIAL[name](self, subject, name, value, predicate)):
                return
            name, value = kept
        if subject != self._subject:
            # Between subjects, so that a node's statements mostly stay in one row.
            if len(self._nodes) >= _NODES_PER_BATCH:
                self.flush()
            self._subject, self._node = subject, self._nodes.setdefault(subject, {})
        if name in self._node:
            self._node[name].append(value)
            self._waiting += 1
            if self._waiting > _STATEMENTS_PER_BATCH:
                self.flush()
        else:
            self._node[name] = [value]

    @property
    def has_urls(self) -> bool:
        return bool(self._spellings)

    def add_record(self, identifier: str) -> bool:
        """Count a record of a harvesting protocol towards the total that its pages state. False when it came before."""
        self._note_content(identifier)
        row = (self._page.described_at or "", identifier)
        return self._database.execute("INSERT OR IGNORE INTO records VALUES (?, ?)", row).rowcount > 0

    def flush(self) -> None:
        self._page.limits.require_distributions(self._page.distributions_before + self.summary.distributions)
        encode, described_at = msgspec.msgpack.Encoder().encode, self._page.described_at
        rows = [
            (subject, not _URLS.isdisjoint(node), not _DATASET_SIGNS.isdisjoint(node), described_at, encode(node))
            for subject, node in self._nodes.items()
        ]
        self._database.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?)", rows)
        self._database.executemany("INSERT INTO edges VALUES (?, ?, ?)", self._edges)
        self._database.executemany("INSERT OR REPLACE INTO spellings VALUES (?, ?)", self._spellings.items())
        if not self.summary.has_blank_nodes:
            self.summary.has_blank_nodes = any(subject.startswith("_:") for subject in self._nodes)
        self._forget_batch()

    def _note_content(self, text: str) -> None:
        self.summary.has_content = True
        self.summary.digest += zlib.crc32(text.encode())

    # Each of the following deals with properties that are not kept as they come, and tells what the node should hold.

    def _type(self, subject: str, name: str, value: Term, predicate: str) -> _Kept:
        if value not in CLASSES:
            return None
        if value in vocabulary.CATALOGUE_CLASSES:
            return vocabulary.IS_CATALOGUE, ""
        self._note_content("" if subject.startswith("_:") else subject)
        return name, ""

    def _reference(self, subject: str, name: str, value: Term, predicate: str) -> _Kept:
        url = value if isinstance(value, str) else value.value
        if vocabulary.REDACTED in url:
            return vocabulary.REDACTED_URL, name
        # A relative URL comes as text, or as an IRI from the parser of N-Triples, which resolves none.
        if url is not value or not (url.startswith(("https:", "http:", "_:")) or HAS_SCHEME.match(url)):
            url = url.strip() and joined(self.base, url)
        if not url or url == vocabulary.EMPTY_IRI or url.startswith("_:"):
            if name in _VOID_URLS:
                # VoID gives a distribution no node of its own, and the dataset's other URLs would hide this one.
                self.add(subject, "dcat:distribution", distribution := f"_:{name} of {subject}")
                self.add(distribution, vocabulary.EMPTY_URL, name)
                return None
            return (vocabulary.EMPTY_URL, name) if name != vocabulary.ENDPOINT_DESCRIPTION else None
        if name in _URLS:
            self._note_content(url)
            self._spellings[name] = predicate
            self.summary.distributions += name in _VOID_URLS
        return name, url

    def _misspelling(self, subject: str, name: str, value: Term, predicate: str) -> _Kept:
        return name, predicate

    def _edge(self, subject: str, name: str, value: Term, predicate: str) -> _Kept:
        kind, target = _EDGES[name], text_of(value)
        if not target.strip():
            return None
        if name in _LISTINGS and not target.startswith("_:"):
            self._note_content(target := joined(self.base, target))
        self._edges.append((kind, "" if name in _LISTINGS else subject, target))
        if len(self._edges) > _STATEMENTS_PER_BATCH:
            self.flush()
        if name in vocabulary.DISTRIBUTION:
            self.summary.distributions += 1
            self.summary.has_content = True
        if note := _NOTES.get(name):
            return None if note in self._nodes.get(subject, ()) else (note, "")
        return (name, target) if name == vocabulary.SERVICE else None

    def _paging(self, subject: str, name: str, value: Term, predicate: str) -> _Kept:
        text = text_of(value).strip()
        if name == vocabulary.TOTAL:
            if (total := vocabulary.whole_number(text)) is not None:
                self.summary.total = max(self.summary.total or 0, total)
        elif text and not text.startswith("_:"):
            if name in vocabulary.PREVIOUS_PAGE:
                self.summary.items_before = None
            else:
                self.summary.next_pages.append(joined(self.base, text))
        return None


_SPECIAL = {
    TYPE: Statements._type,
    vocabulary.MISSPELT_URL: Statements._misspelling,
    **dict.fromkeys((*_URLS, vocabulary.PLAIN_URL, vocabulary.ENDPOINT_DESCRIPTION), Statements._reference),
    **dict.fromkeys(_EDGES, Statements._edge),
    **dict.fromkeys((*vocabulary.NEXT_PAGE, *vocabulary.PREVIOUS_PAGE, vocabulary.TOTAL), Statements._paging),
}


class _Names(dict[str, str]):
    """The short name of each predicate, and "" for those that we drop."""

    def __missing__(self, predicate: str) -> str:
        name = PROPERTIES.get(predicate) or (vocabulary.MISSPELT_URL if probably_meant_key(predicate) else "")
        if len(self) < _NODES_PER_BATCH:
            self[predicate] = name
        return name


def probably_meant_key(predicate: str) -> str | None:
    """The URL's property that this one nearly is, such as schema:contentUrl for contentURL."""
    key = re.sub("[^a-z]", "", re.split("[/#:]", predicate[-100:])[-1].lower())
    if not key.startswith(("ac", "con", "da", "do", "end", "spa")):
        return None
    close = get_close_matches(key, _URL_KEYS, n=1, cutoff=0.88)
    return _URL_KEYS[close[0]] if close else None
