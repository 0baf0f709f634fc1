"""Where the state lives: in a file, or in memory for as long as the file cannot be written."""

import asyncio
import logging
import shutil
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from disthealth_rollup.store import database
from disthealth_rollup.store.encoding import DamagedError
from disthealth_rollup.store.reading import Reader
from disthealth_rollup.store.state import State

T = TypeVar("T")
STORAGE_ERRORS = (sqlite3.DatabaseError, DamagedError)
_READERS = 3
_CHECKPOINT_AT_BYTES = 32 * 2**20
_SPARE_BYTES = 100 * 2**20

log = logging.getLogger("disthealth.rollup")


class Database:
    """One open database with its connections. Slow queries run in threads, so that they never hold up the fold."""

    def __init__(self, path: Path | None, copy_of: sqlite3.Connection | None = None) -> None:
        self.path = path
        self._remembered: dict[Hashable, tuple[float, Any]] = {}
        with ExitStack() as stack:
            self.writer = stack.enter_context(closing(database.open_writer(path)))
            if copy_of:
                copy_of.backup(self.writer)
            self.state = State(self.writer)
            self._readers = [stack.enter_context(closing(database.open_reader(path))) for _ in range(_READERS) if path]
            self._checkpointer = stack.enter_context(closing(database.open_reader(path))) if path else None
            self._connections = stack.pop_all()
        self._idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        for reader in self._readers:
            self._idle.put(reader)
        self._threads = ThreadPoolExecutor(_READERS, "rollup-query")
        self._checkpoints = ThreadPoolExecutor(1, "rollup-checkpoint")
        self._is_closing = False
        # What a query ran into. Whoever follows the log must replace this database.
        self.failure: Exception | None = None

    def look_up(self, query: Callable[[Reader], T]) -> T:
        """For a query that reads a few rows. It needs neither a commit nor a thread."""
        with self._noting_failure(is_write=True):
            self.state.flush()
        with self._noting_failure():
            return query(Reader(self.writer, self._remembered))

    async def read(self, query: Callable[[Reader], T]) -> T:
        if not self._readers:
            return self.look_up(query)
        with self._noting_failure(is_write=True):
            self.state.commit()
        with self._noting_failure():
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._read, query)

    async def verify(self) -> None:
        """Look for damage in the parts that no event or query has needed yet."""
        with suppress(*STORAGE_ERRORS):
            await self.read(lambda reader: database.verify(reader.connection))

    async def save(self) -> None:
        self.state.commit()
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
            if is_write or database.is_damage(error):
                self.failure = self.failure or error
            raise

    def _read(self, query: Callable[[Reader], T]) -> T:
        if self._is_closing:
            raise sqlite3.OperationalError("it is being replaced")
        connection = self._idle.get()
        try:
            # All of the query's statements see the same commit.
            connection.execute("BEGIN")
            return query(Reader(connection, self._remembered))
        finally:
            connection.rollback()
            self._idle.put(connection)


class Storage:
    """Keeps a database open, whatever happens to the file."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._claim = folder, ExitStack()
        self._path: Path | None = None
        # Why the state is in memory.
        self.warning: str | None = None
        self.database = self._open()

    def close(self) -> None:
        with self._claim, closing(self.database), suppress(*STORAGE_ERRORS):
            self.database.state.commit()

    def start_over(self) -> None:
        self.database.close()
        self.database = self._open(afresh=True)

    def recover(self, error: Exception) -> None:
        """Go back to the last commit, or to nothing if the error says that the file is damaged."""
        failed = self.database
        if failed.path and database.is_disk_trouble(error):
            with closing(failed):
                self.database = self._in_memory(error, failed.writer)
        else:
            log.warning("Cannot use %s (%s). Building it again from the log.", failed.path or "the state", error)
            self.start_over()

    def return_to_disk(self) -> bool:
        """True when the state was in memory, and is in a file again."""
        memory = self.database
        if memory.path:
            return False
        memory.state.commit()
        try:
            path = self._claimed()
            database.delete(path)
            size = memory.writer.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            # The copy passes through the write-ahead log, and the broker may need this disk more than we do.
            if shutil.disk_usage(self._folder).free < 2 * size.fetchone()[0] + _SPARE_BYTES:
                return False
            self.database, self.warning = Database(path, memory.writer), None
        except (OSError, *STORAGE_ERRORS):
            return False
        memory.close()
        log.info("The state is kept in %s again.", path)
        return True

    def _open(self, *, afresh: bool = False) -> Database:
        try:
            path = self._claimed()
            if afresh:
                database.delete(path)
            opened, self.warning = Database(path), None
        except (OSError, *STORAGE_ERRORS) as error:
            if afresh or database.is_disk_trouble(error):
                return self._in_memory(error)
            log.warning("Cannot use %s (%s). Building it again from the log.", self._path, error)
            return self._open(afresh=True)
        return opened

    def _in_memory(self, error: Exception, last_commit: sqlite3.Connection | None = None) -> Database:
        cause = (error.strerror if isinstance(error, OSError) else None) or error
        self.warning = (
            f"The rollup cannot write to {self._folder} ({cause}), and keeps its state in memory until it can."
        )
        log.warning("%s", self.warning)
        if last_commit:
            with suppress(*STORAGE_ERRORS):
                last_commit.rollback()
                return Database(None, last_commit)
        return Database(None)

    def _claimed(self) -> Path:
        if self._path is None or not self._folder.is_dir():
            self._claim.close()
            self._path = None
            self._path = self._claim.enter_context(database.claimed(self._folder))
        return self._path
