"""The distributions of one or more sources, on disk, so that any number of them fits in memory.

The parser's process fills the table once a source's pages are all in the spool, and the reader's process takes from it.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from disthealth.documents import Notice
from disthealth_catalog import spool, vocabulary
from disthealth_catalog.datasets import Datasets
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.distributions import Distribution, as_one, disclosed, distributions_in
from disthealth_catalog.downloads import Snapshot
from disthealth_catalog.iris import is_web_url
from disthealth_catalog.settings import SourceLimits
from disthealth_catalog.spool import Graph, Rows
from disthealth_catalog.vocabulary import Node, is_blank, text_of
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.filters import dataset_key
from disthealth_core.sandbox import child

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Distribution).decode
_decode_declaration = msgspec.msgpack.Decoder(Declaration).decode
# All that a catalogue says of a dataset that it only links to.
_LINK_ONLY = frozenset(
    {vocabulary.TYPE, vocabulary.IS_CATALOGUE, vocabulary.IDENTIFIER, vocabulary.PLAIN_URL, *vocabulary.TITLE}
)
_BATCH = 200


class DistributionTable:
    """Nothing in it outlives a reading."""

    def __init__(self, path: Path) -> None:
        self.path, self._database = path, sqlite3.connect(path, isolation_level=None)
        self._database.executescript(
            """PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS distributions (id TEXT, body BLOB);
            CREATE TABLE IF NOT EXISTS contacts (id TEXT, address TEXT, tag TEXT);
            CREATE TABLE IF NOT EXISTS missing (body BLOB); CREATE TABLE IF NOT EXISTS moved (body BLOB);"""
        )

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return int(self._database.execute("SELECT COUNT(*) FROM distributions").fetchone()[0])

    def __iter__(self) -> Iterator[Distribution]:
        """In the order in which they were declared."""
        return (_decode(body) for (body,) in self._database.execute("SELECT body FROM distributions ORDER BY rowid"))

    def last_place(self) -> int:
        return int(self._database.execute("SELECT MAX(rowid) FROM distributions").fetchone()[0] or 0)

    def digest(self, on_progress: Callable[[], None]) -> int:
        """The same for the same distributions in any order."""
        rows, total = self._database.execute("SELECT body FROM distributions"), 0
        while some := rows.fetchmany(_BATCH):
            on_progress()
            total += sum(int.from_bytes(sha256(body).digest()) for (body,) in some)
        return total

    def find(self, distribution_id: str) -> tuple[int, Distribution] | None:
        """A distribution with its place in the table."""
        row = self._database.execute(
            "SELECT rowid, body FROM distributions WHERE id = ?", (distribution_id,)
        ).fetchone()
        return (row[0], _decode(row[1])) if row else None

    def at(self, places: Iterable[int]) -> Iterator[Distribution]:
        for place in places:
            for (body,) in self._database.execute("SELECT body FROM distributions WHERE rowid = ?", (place,)):
                yield _decode(body)

    def contacts(self) -> Iterator[tuple[str, str, str]]:
        """Each distribution's id with each of its addresses and that dataset's tag, by id."""
        return self._database.execute("SELECT DISTINCT * FROM contacts ORDER BY id, address, tag")

    def missing(self) -> Iterator[Declaration]:
        """What the log holds and the reading lacks."""
        return (_decode_declaration(body) for (body,) in self._database.execute("SELECT body FROM missing"))

    def moved(self) -> Iterator[Declaration]:
        """Those that the log holds already, and that may have taken the place of a missing one."""
        return (_decode_declaration(body) for (body,) in self._database.execute("SELECT body FROM moved"))

    def add(self, distributions: Iterable[Distribution]) -> None:
        by_id = [(one.declaration.id, one) for one in distributions]
        self._insert("distributions VALUES (?, ?)", [(key, _encode(one)) for key, one in by_id])
        self.add_contacts((key, *address) for key, one in by_id for address in one.addresses)

    def add_contacts(self, rows: Iterable[tuple[str, str, str]]) -> None:
        self._insert("contacts VALUES (?, ?, ?)", rows)

    def set_aside(self, missing: Iterable[Declaration], moved: Iterable[Declaration]) -> None:
        self._insert("missing VALUES (?)", ((_encode(one),) for one in missing))
        self._insert("moved VALUES (?)", ((_encode(one),) for one in moved))

    def drop_contacts(self, distributions: Iterable[str]) -> None:
        self._database.executemany("DELETE FROM contacts WHERE id = ?", ((one,) for one in distributions))

    def finish(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Index the table. A distribution that was added several times becomes one, at the place of the first."""
        query = self._database.execute
        self._database.set_progress_handler(on_progress, 100_000)
        query("BEGIN")
        query("CREATE INDEX IF NOT EXISTS by_id ON distributions (id)")
        query("CREATE INDEX IF NOT EXISTS contacts_by_id ON contacts (id, address, tag)")
        query("CREATE TEMP TABLE repeats AS SELECT id, MIN(rowid) FROM distributions GROUP BY id HAVING COUNT(*) > 1")
        for key, first in query("SELECT * FROM repeats"):
            on_progress()
            group = [_decode(body) for (body,) in query("SELECT body FROM distributions WHERE id = ?", (key,))]
            query("DELETE FROM distributions WHERE id = ? AND rowid != ?", (key, first))
            query("UPDATE distributions SET body = ? WHERE rowid = ?", (_encode(as_one(group)), first))
        query("COMMIT")

    def _insert(self, into: str, rows: Iterable[tuple[str | bytes, ...]]) -> None:
        self._database.execute("BEGIN")
        self._database.executemany(f"INSERT INTO {into}", rows)
        self._database.execute("COMMIT")


class Catalogue(DistributionTable):
    """What the reader gives: iterate over it for the distributions."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # About a source as a whole.
        self.warnings: list[Notice] = []
        # The links that could not be read this time. When a catalogue is among them, also those that could.
        self.failed_links: set[str] = set()
        self.read_links: set[str] | None = None
        # What the relative IRIs of its first page resolve against, and whether it needed a login or a key.
        self.base, self.is_private = "", False
        # The keys of the datasets that a push describes, with or without distributions.
        self.datasets: frozenset[str] = frozenset()
        self.snapshot: Snapshot | None = None
        self.is_unchanged = False

    def could_not_see(self, declared: Declaration) -> bool:
        """Whether it lies behind a link that failed, or that only a catalogue which failed leads to."""
        is_behind_catalogue = self.read_links is not None and not self.read_links.issuperset(declared.described_at)
        return is_behind_catalogue or not self.failed_links.isdisjoint(declared.described_at)


# The rest runs in the parser's process.


class Survey(NamedTuple):
    # As many as `Graph.count_items` finds, when a total was stated.
    items: int
    # The URLs of the catalogues that it names as its parts, without their datasets.
    subcatalogues: list[str]
    rows: Rows


class Wanted(NamedTuple):
    source: str
    limits: SourceLimits
    disclosure: Disclosure
    with_mentions: bool
    with_datasets: bool
    with_digest: bool


class Outcome(NamedTuple):
    distributions: int
    # It has a dataset or a data service, with or without distributions.
    is_catalogue: bool
    datasets: frozenset[str]
    digest: int | None


def survey(path: Path, since: Rows, counts_items: bool, most_links: int) -> Survey:
    """Of the catalogue whose pages came after `since`."""
    with spool.opened(path) as database:
        graph = Graph(database)
        parts = (_url_of(part, graph.node(part)) for part in graph.catalogues_without_datasets(since))
        subcatalogues = sorted(set(islice(filter(None, parts), most_links + 1)))
        return Survey(graph.count_items(since) if counts_items else 0, subcatalogues, graph.rows())


def unread_datasets(path: Path, most_links: int) -> Counter[str]:
    """How many of the datasets that the source only names are to be found at each URL. "" counts those without one."""
    links = Counter[str]()
    with spool.opened(path) as database:
        for subject, node in Graph(database).members_without_distributions():
            child.still_working()
            if node.keys() <= _LINK_ONLY and (vocabulary.PLAIN_URL in node or not is_blank(subject)):
                link = _url_of(subject, node)
                if link or not node or vocabulary.PLAIN_URL in node:
                    # A few more than the limit are enough to refuse the source.
                    links[link if len(links) <= most_links + 1 else ""] += 1
    return links


def _url_of(subject: str, node: Node) -> str:
    places = [subject, *map(text_of, node.get(vocabulary.PLAIN_URL, ()))]
    return next(filter(is_web_url, places), "").partition("#")[0]


def conclude(path: Path, output: Path, wanted: Wanted) -> Outcome:
    """Add the source's distributions to those in `output`."""
    count, has_service, disclosure = 0, False, wanted.disclosure
    with spool.opened(path) as database, closing(DistributionTable(output)) as table:
        graph = Graph(database)
        datasets = Datasets(graph, wanted.limits.languages, disclosure)
        found = distributions_in(graph, datasets, wanted.source, with_mentions=wanted.with_mentions)
        found = disclosed(found, disclosure) if disclosure.is_private or disclosure.erased else found
        while batch := list(islice(found, _BATCH)):
            child.still_working()
            count += len(batch)
            # An accessURL beside each downloadURL makes two URLs of one declared distribution.
            wanted.limits.require_distributions(count // 2)
            has_service = has_service or any(one.declaration.via == "dcat:endpointURL" for one in batch)
            table.add(batch)
        table.finish(child.still_working)
        subjects = graph.described_datasets() if wanted.with_datasets else ()
        keys = (dataset_key(one) or "" for subject in subjects for one in datasets.owners((subject,)).datasets)
        digest = table.digest(child.still_working) if wanted.with_digest else None
        return Outcome(count, has_service or graph.has_dataset(), frozenset(keys), digest)
