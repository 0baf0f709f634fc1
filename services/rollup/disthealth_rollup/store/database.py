"""An open database: one connection that writes, and a few that answer queries."""

import asyncio
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from disthealth_rollup.store import database_file
from disthealth_rollup.store.encoding import DamagedError
from disthealth_rollup.store.reading import ReadConnection
from disthealth_rollup.store.state import State

T = TypeVar("T")
STORAGE_ERRORS = (sqlite3.DatabaseError, DamagedError)
_READERS = 3
_CHECKPOINT_AT_BYTES = 32 * 2**20


class Database:
    """Slow queries run in threads, so that they never hold up the fold."""

    def __init__(self, path: Path | None, copy_of: sqlite3.Connection | None = None) -> None:
        self.path = path
        self._remembered: dict[Hashable, tuple[float, Any]] = {}
        with ExitStack() as stack:
            self.writer = stack.enter_context(closing(database_file.open_writer(path)))
            if copy_of:
                copy_of.backup(self.writer)
            self.state = State(self.writer)
            self._readers = [
                stack.enter_context(closing(database_file.open_reader(path))) for _ in range(_READERS) if path
            ]
            self._checkpointer = stack.enter_context(closing(database_file.open_reader(path))) if path else None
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
            await self.read(lambda reader: database_file.verify(reader.connection))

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
            if is_write or database_file.is_damage(error):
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
