"""The SQLite files in which services keep what they have computed from the log.

Each is a cache. One that cannot be believed is deleted and built again, and while its disk cannot be written, the
service keeps it in memory.
"""

import fcntl
import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar
from zlib import crc32

import msgspec

from disthealth.errors import DisthealthError

_OLDEST_SQLITE = (3, 32)
_SPARE_BYTES = 100 * 2**20
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_DISK_ERRORS = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_PERM,
}

log = logging.getLogger("disthealth.cache")


class DamagedError(Exception):
    """The database does not hold what was written to it."""


STORAGE_ERRORS = (sqlite3.DatabaseError, DamagedError)


class Layout(NamedTuple):
    """A file that was made with another schema, other shapes or another meaning is not believed."""

    schema: str
    # The types of the values that are stored.
    shapes: object
    # Raise this when what is stored keeps its shape and changes its meaning.
    meaning: int
    pragmas: str


class Opened(Protocol):
    """A service's view of its database. Without a path, that is in memory."""

    path: Path | None
    writer: sqlite3.Connection

    def close(self) -> None:
        """What was not committed is dropped."""


D = TypeVar("D", bound=Opened)


class CacheFile(Generic[D]):
    """Keeps a database open, whatever happens to its file. Replicas may share the folder: each claims a file."""

    def __init__(self, folder: Path, service: str, opener: Callable[[Path | None, sqlite3.Connection | None], D]):
        """`opener` takes a path or None for memory, and a database to copy or None."""
        self._folder, self._service, self._opener, self._claim = folder, service, opener, ExitStack()
        self._path: Path | None = None
        self.database = self._open()

    def close(self) -> None:
        with self._claim:
            self.database.close()

    def start_over(self) -> None:
        self.database.close()
        self.database = self._open(afresh=True)

    def recover(self, error: BaseException) -> None:
        """Go back to the last commit, or to nothing if the error says that the file is damaged."""
        failed = self.database
        if failed.path and _is_disk_trouble(error):
            with closing(failed):
                self.database = self._in_memory(error, failed.writer)
        else:
            log.warning("Cannot use %s (%s). Building it again from the log.", failed.path or "the state", error)
            self.start_over()

    def return_to_disk(self) -> bool:
        """Call this after a commit. True when the database was in memory, and is in a file again."""
        memory = self.database
        if memory.path:
            return False
        try:
            path = self._claimed()
            _delete(path)
            size = memory.writer.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            # The copy passes through the write-ahead log, and the broker may need this disk more than we do.
            if shutil.disk_usage(self._folder).free < 2 * size.fetchone()[0] + _SPARE_BYTES:
                return False
            self.database = self._opener(path, memory.writer)
        except (OSError, *STORAGE_ERRORS):
            return False
        memory.close()
        log.info("The state is kept in %s again.", path)
        return True

    def _open(self, *, afresh: bool = False) -> D:
        try:
            path = self._claimed()
            if afresh:
                _delete(path)
            return self._opener(path, None)
        except (OSError, *STORAGE_ERRORS) as error:
            if afresh or _is_disk_trouble(error):
                return self._in_memory(error)
            log.warning("Cannot use %s (%s). Building it again from the log.", self._path, error)
            return self._open(afresh=True)

    def _in_memory(self, error: BaseException, last_commit: sqlite3.Connection | None = None) -> D:
        cause = (error.strerror if isinstance(error, OSError) else None) or error
        message = "The %s cannot write to %s (%s), and keeps its state in memory until it can."
        log.warning(message, self._service, self._folder, cause)
        if last_commit:
            with suppress(*STORAGE_ERRORS):
                last_commit.rollback()
                return self._opener(None, last_commit)
        return self._opener(None, None)

    def _claimed(self) -> Path:
        if self._path is None or not self._folder.is_dir():
            self._claim.close()
            self._path = None
            self._path = self._claim.enter_context(_first_free(self._folder, self._service))
        return self._path


def open_writer(path: Path | None, layout: Layout, copy_of: sqlite3.Connection | None = None) -> sqlite3.Connection:
    """Raises DamagedError for a file of another layout."""
    version = crc32(msgspec.json.encode((layout.meaning, layout.schema, msgspec.json.schema(layout.shapes)))) >> 1
    with ExitStack() as on_error:
        connection = on_error.enter_context(closing(sqlite3.connect(path or ":memory:", check_same_thread=False)))
        connection.executescript(layout.pragmas)
        is_new = connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if not is_new and connection.execute("PRAGMA user_version").fetchone()[0] != version:
            raise DamagedError("another release made it")
        # A power failure may lose the last commits, which the log still has, and cannot break the file.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = OFF;"
        )
        if copy_of:
            copy_of.backup(connection)
        elif is_new:
            connection.executescript(f"BEGIN; {layout.schema} PRAGMA user_version = {version}; COMMIT;")
        on_error.pop_all()
    return connection


def is_damage(error: BaseException) -> bool:
    return isinstance(error, DamagedError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise DisthealthError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and disthealth needs 3.32 or later. "
            "Install a newer Python, such as one from uv or conda-forge."
        )


def _is_disk_trouble(error: BaseException) -> bool:
    return isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS


@contextmanager
def _first_free(folder: Path, service: str) -> Iterator[Path]:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for number in count(1):
        name = service if number == 1 else f"{service}-{number}"
        with (folder / f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder / f"{name}.sqlite"
            return


def _delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
