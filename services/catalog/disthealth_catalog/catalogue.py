"""The distributions of one or more sources, on disk, so that any number of them fits in memory."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from disthealth.documents import Notice
from disthealth_catalog.distributions import Distribution, as_one

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Distribution).decode


class DistributionTable:
    """The parser's process fills it, and the reader's process takes from it. Nothing in it outlives a reading."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(
            """PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS distributions (id TEXT, body BLOB);
            CREATE TABLE IF NOT EXISTS contacts (id TEXT, address TEXT, tag TEXT, PRIMARY KEY (id, address, tag))
            WITHOUT ROWID;"""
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

    def find(self, distribution_id: str) -> tuple[int, Distribution] | None:
        """A distribution with its place in the table."""
        row = self._database.execute(
            "SELECT rowid, body FROM distributions WHERE id = ?", (distribution_id,)
        ).fetchone()
        return (row[0], _decode(row[1])) if row else None

    def in_batches(self, size: int, skipping: bytearray) -> Iterator[list[Distribution]]:
        """Without those whose place is set in `skipping`. A batch may be empty, so that none takes long to make."""
        rows = self._database.execute("SELECT rowid, body FROM distributions ORDER BY rowid")
        while batch := rows.fetchmany(size):
            yield [_decode(body) for place, body in batch if not skipping[place]]

    def contacts(self) -> Iterator[tuple[str, str, str]]:
        """Each distribution's id with each of its addresses and that dataset's tag, by id."""
        return self._database.execute("SELECT id, address, tag FROM contacts ORDER BY id, address, tag")

    def add(self, distributions: Iterable[Distribution]) -> None:
        by_id = [(one.declaration.id, one) for one in distributions]
        self._database.executemany(
            "INSERT INTO distributions VALUES (?, ?)", ((key, _encode(one)) for key, one in by_id)
        )
        self.add_contacts((key, *address) for key, one in by_id for address in one.addresses)

    def add_contacts(self, rows: Iterable[tuple[str, str, str]]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO contacts VALUES (?, ?, ?)", rows)

    def merge_repeats(self, on_progress: Callable[[], None]) -> None:
        """Make one of each distribution that was added several times, at the place of the first."""
        query = self._database.execute
        self._database.set_progress_handler(on_progress, 100_000)
        query("CREATE INDEX IF NOT EXISTS by_id ON distributions (id)")
        query("CREATE TEMP TABLE repeats AS SELECT id, MIN(rowid) FROM distributions GROUP BY id HAVING COUNT(*) > 1")
        for key, first in query("SELECT * FROM repeats"):
            on_progress()
            group = [_decode(body) for (body,) in query("SELECT body FROM distributions WHERE id = ?", (key,))]
            query("DELETE FROM distributions WHERE id = ? AND rowid != ?", (key, first))
            query("UPDATE distributions SET body = ? WHERE rowid = ?", (_encode(as_one(group)), first))
        self._database.commit()


class Catalogue(DistributionTable):
    """What the reader gives: iterate over it for the distributions."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # About a source as a whole.
        self.warnings: list[Notice] = []
        # The linked descriptions that could not be read this time.
        self.failed_links: set[str] = set()
