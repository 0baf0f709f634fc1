"""A whole source's statements, looked up in the spool."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from disthealth_catalog import vocabulary
from disthealth_catalog.spool import Edge
from disthealth_catalog.vocabulary import Node, Term, text_of

_decode = msgspec.msgpack.Decoder(Node).decode
_CACHED_NODES = 4096


class Graph:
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
        for subject, body, is_split, datasets in self._query(
            """SELECT subject, body, EXISTS (SELECT 1 FROM nodes o WHERE o.subject = n.subject AND o.rowid != n.rowid),
                (SELECT json_group_array(e.subject) FROM edges e WHERE e.target = n.subject AND e.kind = ?)
            FROM nodes n WHERE has_url
            AND NOT EXISTS (SELECT 1 FROM nodes o WHERE o.subject = n.subject AND o.rowid < n.rowid AND o.has_url)""",
            (Edge.DISTRIBUTION.value,),
        ):
            yield subject, self._node(subject) if is_split else _decode(body), msgspec.json.decode(datasets)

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

    def catalogues_without_datasets(self) -> Iterator[str]:
        """The parts of catalogues that lead to no data and have no parts of their own."""
        for whole, part in self._query(
            """SELECT subject, target FROM edges WHERE kind = :part
            AND target NOT IN (SELECT subject FROM edges WHERE kind = :part)
            AND NOT EXISTS (SELECT 1 FROM nodes WHERE subject = target AND (has_url OR is_dataset))
            AND target NOT IN (SELECT target FROM edges WHERE kind = :member)""",
            {"part": Edge.PART.value, "member": Edge.MEMBER.value},
        ):
            if vocabulary.IS_CATALOGUE in self.node(whole) and vocabulary.HAS_MEMBERS not in self.node(part):
                yield part

    def hvd_categories(self) -> dict[str, set[str]]:
        """Of each dataset that has any, with those of its distributions."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for subject, category in self._query(
            "SELECT subject, target FROM edges WHERE kind = ?", (Edge.HVD_CATEGORY.value,)
        ):
            for owner in self.subjects(Edge.DISTRIBUTION, subject) or [subject]:
                found[owner].add(category)
        return found

    def has_dataset(self) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM nodes WHERE is_dataset) OR EXISTS (SELECT 1 FROM edges WHERE kind = ?)"
        return bool(self._query(query, (Edge.MEMBER.value,)).fetchone()[0])

    def count_items(self) -> int:
        """What a paged source's total may count: its records, or its datasets and services."""
        datasets = "SELECT subject FROM nodes WHERE is_dataset UNION SELECT target FROM edges WHERE kind = :member"
        records = "SELECT DISTINCT target FROM edges WHERE kind = :record"
        query = f"""SELECT (SELECT COUNT(*) FROM ({records})),
            (SELECT COUNT(*) FROM ({datasets} UNION SELECT target FROM edges WHERE kind = :item))"""
        kinds = {"member": Edge.MEMBER.value, "item": Edge.ITEM.value, "record": Edge.RECORD.value}
        return int(max(self._query(query, kinds).fetchone()))

    def _node(self, subject: str) -> Node:
        rows = self._query("SELECT body FROM nodes WHERE subject = ?", (subject,)).fetchall()
        if len(rows) == 1:
            return _decode(rows[0][0])
        parts: dict[str, dict[Term, None]] = {}
        for (body,) in rows:
            for name, terms in _decode(body).items():
                parts.setdefault(name, {}).update(dict.fromkeys(terms))
        return {name: list(terms) for name, terms in parts.items()}
