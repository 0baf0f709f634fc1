"""The SQLite file in which a source's statements wait until its last page has been read.

A distribution may be described on any page and in any order, so nothing can be decided sooner. Only the parser's
process opens this file.
"""

import gc
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from disthealth_catalog import vocabulary
from disthealth_catalog.settings import SourceLimitError
from disthealth_catalog.vocabulary import Node, Term, text_of
from disthealth_core.sandbox import child


class Edge(IntEnum):
    """The properties of which one node may have millions. They get a row each, and can be followed backwards."""

    DISTRIBUTION = 1
    SERVICE = 2
    # A dataset of a catalogue.
    MEMBER = 3
    # Anything else that a paged catalogue counts.
    ITEM = 4
    # A part of anything, which matters only when the whole is a catalogue.
    PART = 5
    # A category of high-value data. That of a distribution counts for its dataset.
    HVD_CATEGORY = 6


# A subject has one row in `nodes` for each batch that spoke of it. Indexes are made at the end, which is quicker.
# A record of a harvesting protocol may hold any number of datasets.
_TABLES = """
CREATE TABLE IF NOT EXISTS nodes (subject TEXT, has_url INTEGER, is_dataset INTEGER, described_at TEXT, body BLOB);
CREATE TABLE IF NOT EXISTS edges (kind INTEGER, subject TEXT, target TEXT);
CREATE TABLE IF NOT EXISTS records (catalogue TEXT, identifier TEXT, UNIQUE (catalogue, identifier));
CREATE TABLE IF NOT EXISTS spellings (name TEXT PRIMARY KEY, iri TEXT);
"""
_SETTINGS = "PRAGMA page_size = 16384; PRAGMA cache_size = -12000; PRAGMA synchronous = OFF;"
_OBJECTS_PER_COLLECTION = 200_000
_STEPS_PER_SIGN_OF_LIFE = 100_000


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction, so that a page which fails, or ends the parser's process, leaves nothing behind."""
    # Statements hold no cycles, and looking for some after every 700 objects takes a tenth of the time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.set_progress_handler(child.still_working, _STEPS_PER_SIGN_OF_LIFE)
            database.executescript(f"{_SETTINGS} {_TABLES} BEGIN;")
            yield database
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise no_room(error) from None


def no_room(error: sqlite3.Error) -> SourceLimitError:
    return SourceLimitError(f"Our temporary folder (TMPDIR) cannot hold it: {error}.")


_decode = msgspec.msgpack.Decoder(Node).decode
_decode_names = msgspec.json.Decoder(list[str]).decode
_CACHED_NODES = 4096


class Rows(NamedTuple):
    """How many rows each table had at some moment."""

    nodes: int = 0
    edges: int = 0
    records: int = 0


class Graph:
    """A whole source's statements, looked up in the spool."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._query = database.execute
        self._query("CREATE INDEX IF NOT EXISTS nodes_by_subject ON nodes (subject, has_url)")
        self._query("CREATE INDEX IF NOT EXISTS edges_by_target ON edges (target, kind)")
        self._spellings = dict(self._query("SELECT name, iri FROM spellings").fetchall())
        self._has_links = bool(self._query("SELECT 1 FROM nodes WHERE described_at NOTNULL LIMIT 1").fetchone())
        # Publishers, formats and datasets are looked up again and again.
        self._cached = lru_cache(_CACHED_NODES)(self._node)

    def spelling(self, name: str) -> str:
        """The IRI that this catalogue uses for a URL's property: schema.org has two."""
        return self._spellings.get(name) or next(iter(vocabulary.iris(name)))

    def node(self, term: Term) -> Node:
        """A literal that spells a node's IRI is taken for that node: JSON authors leave out the @id around it."""
        return self._cached(text_of(term))

    def described_at(self, subject: str) -> tuple[str, ...]:
        """The linked descriptions that speak of a node."""
        if not self._has_links:
            return ()
        rows = self._query("SELECT described_at FROM nodes WHERE subject = ? AND described_at NOTNULL", (subject,))
        return tuple(sorted({link for (link,) in rows}))

    def subjects(self, kind: Edge, target: str) -> list[str]:
        rows = self._query("SELECT subject FROM edges WHERE target = ? AND kind = ?", (target, kind.value))
        return [subject for (subject,) in rows]

    def with_urls(self) -> Iterator[tuple[str, Node, list[str]]]:
        """Each node that gives a URL, in the order of the source, with the datasets that it is a distribution of."""
        query = "SELECT subject FROM nodes GROUP BY subject HAVING COUNT(*) > 1 AND MAX(has_url)"
        self._query(f"CREATE TEMP TABLE split AS SELECT * FROM ({query})")
        self._query("CREATE INDEX split_by_subject ON split (subject)")
        for subject, body, is_split, datasets in self._query(
            """SELECT subject, body, subject IN split AS is_split,
                (SELECT json_group_array(e.subject) FROM edges e WHERE e.target = n.subject AND e.kind = ?)
            FROM nodes n WHERE has_url AND NOT (is_split AND EXISTS (
                SELECT 1 FROM nodes o WHERE o.subject = n.subject AND o.rowid < n.rowid AND o.has_url))""",
            (Edge.DISTRIBUTION.value,),
        ):
            yield subject, self._node(subject) if is_split else _decode(body), _decode_names(datasets)

    def distributions_without_urls(self) -> Iterator[tuple[str, Node, list[str]]]:
        for (subject,) in self._query(
            """SELECT target FROM edges WHERE kind = ? GROUP BY target
            HAVING NOT EXISTS (SELECT 1 FROM nodes WHERE subject = target AND has_url) ORDER BY MIN(rowid)""",
            (Edge.DISTRIBUTION.value,),
        ):
            yield subject, self._node(subject), self.subjects(Edge.DISTRIBUTION, subject)

    def members_without_distributions(self) -> Iterator[tuple[str, Node]]:
        for (subject,) in self._query("SELECT DISTINCT target FROM edges WHERE kind = ?", (Edge.MEMBER.value,)):
            if vocabulary.HAS_DISTRIBUTIONS not in (node := self._node(subject)):
                yield subject, node

    def catalogues_without_datasets(self, since: Rows) -> Iterator[str]:
        """The parts of catalogues that lead to no data and have no parts of their own."""
        for whole, part in self._query(
            """SELECT subject, target FROM edges WHERE kind = :part AND rowid > :edges
            AND target NOT IN (SELECT subject FROM edges WHERE kind = :part)
            AND NOT EXISTS (SELECT 1 FROM nodes WHERE subject = target AND (has_url OR is_dataset))
            AND target NOT IN (SELECT target FROM edges WHERE kind = :member)""",
            {"part": Edge.PART.value, "member": Edge.MEMBER.value, "edges": since.edges},
        ):
            if vocabulary.IS_CATALOGUE in self.node(whole) and vocabulary.HAS_MEMBERS not in self.node(part):
                yield part

    def hvd_categories(self) -> dict[str, set[str]]:
        """Of each dataset that has any, with those of its distributions."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for subject, category in self._query(
            "SELECT subject, target FROM edges WHERE kind = ? AND target NOT GLOB '_:*'", (Edge.HVD_CATEGORY.value,)
        ):
            for owner in self.subjects(Edge.DISTRIBUTION, subject) or [subject]:
                found[owner].add(category)
        return found

    def has_dataset(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM nodes WHERE is_dataset) OR EXISTS (SELECT 1 FROM edges WHERE kind = ?)"
        return bool(self._query(query, (Edge.MEMBER.value,)).fetchone()[0])

    def described_datasets(self) -> Iterator[str]:
        """Without those of which it says only that they are datasets, as when it refers to another."""
        for (subject,) in self._query("SELECT DISTINCT subject FROM nodes WHERE is_dataset"):
            if self.node(subject).keys() != {vocabulary.TYPE}:
                yield subject

    def rows(self) -> Rows:
        return Rows(*(self._query(f"SELECT IFNULL(MAX(rowid), 0) FROM {name}").fetchone()[0] for name in Rows._fields))

    def count_items(self, since: Rows) -> int:
        """What a paged catalogue's total may count: its records, or its datasets and services."""
        datasets = "SELECT subject FROM nodes WHERE is_dataset AND rowid > ?"
        listed = "SELECT target FROM edges WHERE kind IN (?, ?) AND rowid > ?"
        arguments = (since.nodes, Edge.MEMBER.value, Edge.ITEM.value, since.edges)
        (count,) = self._query(f"SELECT COUNT(*) FROM ({datasets} UNION {listed})", arguments).fetchone()
        return max(int(count), self.rows().records - since.records)

    def _node(self, subject: str) -> Node:
        rows = self._query("SELECT body FROM nodes WHERE subject = ?", (subject,)).fetchall()
        if len(rows) == 1:
            return _decode(rows[0][0])
        parts: dict[str, dict[Term, None]] = {}
        for (body,) in rows:
            for name, terms in _decode(body).items():
                parts.setdefault(name, {}).update(dict.fromkeys(terms))
        return {name: list(terms) for name, terms in parts.items()}
