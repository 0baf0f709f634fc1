"""The database file. It is a cache: one that cannot be believed is deleted, and built again from the log."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from importlib.resources import files
from itertools import count
from pathlib import Path
from zlib import crc32

import msgspec

from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import News
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.encoding import DamagedError
from disthealth_rollup.store.state import Bookmark

# Raise this when what is stored keeps its shape and changes its meaning. A change of shape is noticed without it.
_MEANING = 1
# SQLite empties a reader's cache at each commit, so a large one would gain little.
_WRITER_CACHE_KB, _READER_CACHE_KB = 96_000, 2000
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_DISK_ERRORS = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_PERM,
}


def is_disk_trouble(error: BaseException) -> bool:
    return isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS


def is_damage(error: BaseException) -> bool:
    return isinstance(error, DamagedError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """The path of a database that no other rollup is using. Replicas may share a folder."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for number in count(1):
        name = "rollup" if number == 1 else f"rollup-{number}"
        with (folder / f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder / f"{name}.sqlite"
            return


def delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def open_writer(path: Path | None) -> sqlite3.Connection:
    """Without a path, the database is in memory. Raises DamagedError for a file of another layout."""
    with ExitStack() as on_error:
        connection = on_error.enter_context(closing(_connect(path, _WRITER_CACHE_KB)))
        layout = connection.execute("PRAGMA user_version").fetchone()[0]
        is_new = connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if not is_new and layout != _layout():
            raise DamagedError("another release made it")
        # A power failure may lose the last commits, which the log still has, and cannot break the file.
        # Checkpoints wait for the disk, so they are left to a thread.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;"
        )
        connection.executescript("PRAGMA journal_size_limit = 33554432; PRAGMA secure_delete = OFF;")
        if is_new:
            connection.executescript(f"BEGIN; {_schema()} PRAGMA user_version = {_layout()}; COMMIT;")
        on_error.pop_all()
    return connection


def open_reader(path: Path) -> sqlite3.Connection:
    connection = _connect(path, _READER_CACHE_KB)
    # SQLite opens the write-ahead log at the first read, and by then there may be no file descriptor left.
    connection.execute("SELECT 1 FROM progress").fetchall()
    return connection


def verify(connection: sqlite3.Connection) -> None:
    """Reads the whole file. Raises DamagedError."""
    (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise DamagedError(" ".join(finding.split()))


def _connect(path: Path | None, cache_kb: int) -> sqlite3.Connection:
    with ExitStack() as on_error:
        connection = on_error.enter_context(closing(sqlite3.connect(path or ":memory:", check_same_thread=False)))
        connection.executescript(f"PRAGMA cache_size = -{cache_kb}; PRAGMA temp_store = MEMORY;")
        on_error.pop_all()
    return connection


@cache
def _schema() -> str:
    return files(__package__).joinpath("schema.sql").read_text()


@cache
def _layout() -> int:
    shapes = msgspec.json.schema(tuple[Record, Bookmark, News])
    return crc32(encode((_MEANING, _schema(), shapes))) >> 1
