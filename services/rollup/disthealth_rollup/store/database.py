"""The rollup's database: one connection that writes, and a few that answer queries."""

import asyncio
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from disthealth_core import caches
from disthealth_core.caches import STORAGE_ERRORS, CacheFile, DamagedError, Layout, is_damage
from disthealth_core.messages.queries import News
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.state import Bookmark, State

T = TypeVar("T")
_LAYOUT = Layout(
    schema=files(__package__).joinpath("schema.sql").read_text(),
    shapes=tuple[Record, Bookmark, News],
    meaning=1,
    # Checkpoints wait for the disk, so they are left to a thread.
    pragmas="PRAGMA cache_size = -96000; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 0;",
)
_READERS = 3
_CHECKPOINT_AT_BYTES = 32 * 2**20


class Database:
    """Slow queries run in threads, so that they never hold up the fold."""

    def __init__(self, path: Path | None, copy_of: sqlite3.Connection | None = None) -> None:
        self.path = path
        self._remembered: dict[Hashable, tuple[float, Any]] = {}
        with ExitStack() as stack:
            self.writer = stack.enter_context(closing(caches.open_writer(path, _LAYOUT, copy_of)))
            self.state = State(self.writer)
            self._readers = [stack.enter_context(closing(_open_reader(path))) for _ in range(_READERS) if path]
            self._checkpointer = stack.enter_context(closing(_open_reader(path))) if path else None
            self._connections = stack.pop_all()
        self._idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        for reader in self._readers:
            self._idle.put(reader)
        self._threads = ThreadPoolExecutor(_READERS, "rollup-query")
        self._checkpoints = ThreadPoolExecutor(1, "rollup-checkpoint")
        self._is_closing = False
        # What a query ran into. Whoever follows the log must replace this database.
        self.failure: Exception | None = None

    def look_up(self, query: Callable[[ReadConnection], T]) -> T:
        """For a query that reads a few rows. It needs neither a commit nor a thread."""
        with self._noting_failure(is_write=True):
            self.state.flush()
        with self._noting_failure():
            return query(ReadConnection(self.writer, self._remembered))

    async def read(self, query: Callable[[ReadConnection], T]) -> T:
        if not self._readers:
            return self.look_up(query)
        with self._noting_failure(is_write=True):
            self.state.commit()
        with self._noting_failure():
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, query)

    async def verify(self) -> None:
        """Look for damage in the parts that no event or query has needed yet."""
        with suppress(*STORAGE_ERRORS):
            await self.read(lambda reader: _verify(reader.connection))

    async def save(self) -> None:
        self.state.commit()
        # The large cache is for large transactions. Kept, it would fill with history that nobody reads again.
        self.writer.execute("PRAGMA shrink_memory")
        with suppress(FileNotFoundError):
            if self._checkpointer and Path(f"{self.path}-wal").stat().st_size > _CHECKPOINT_AT_BYTES:
                loop = asyncio.get_running_loop()
                await loop.run_in_executor(self._checkpoints, self._checkpointer.executescript, "PRAGMA wal_checkpoint")

    def close(self) -> None:
        """What was not committed is dropped."""
        self._is_closing = True
        for reader in self._readers:
            reader.interrupt()
        self._threads.shutdown()
        self._checkpoints.shutdown()
        self._connections.close()

    @contextmanager
    def _noting_failure(self, *, is_write: bool = False) -> Iterator[None]:
        try:
            yield
        except STORAGE_ERRORS as error:
            if is_write or is_damage(error):
                self.failure = self.failure or error
            raise

    def _read(self, query: Callable[[ReadConnection], T]) -> T:
        if self._is_closing:
            raise sqlite3.OperationalError("it is being replaced")
        connection = self._idle.get()
        try:
            # All of the query's statements see the same commit.
            connection.execute("BEGIN")
            return query(ReadConnection(connection, self._remembered))
        finally:
            connection.rollback()
            self._idle.put(connection)


class Storage(CacheFile[Database]):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "rollup", Database)

    def close(self) -> None:
        with ExitStack() as stack, suppress(*STORAGE_ERRORS):
            stack.callback(super().close)
            self.database.state.commit()


def _open_reader(path: Path) -> sqlite3.Connection:
    with ExitStack() as on_error:
        connection = on_error.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
        # SQLite empties a reader's cache at each commit, so a large one would gain little.
        connection.executescript("PRAGMA cache_size = -2000; PRAGMA temp_store = MEMORY;")
        # SQLite opens the write-ahead log at the first read, and by then there may be no file descriptor left.
        connection.execute("SELECT 1 FROM progress").fetchall()
        on_error.pop_all()
    return connection


def _verify(connection: sqlite3.Connection) -> None:
    """Reads the whole file."""
    (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise DamagedError(" ".join(finding.split()))
