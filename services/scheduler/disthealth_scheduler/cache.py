"""The scheduler's plans and hosts in SQLite, so that a million fit in little memory and a restart is quick.

It is a cache of the log: one that is missing, damaged or laid out by another release starts empty.
"""

import logging
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple
from zlib import crc32

import msgspec
from msgspec import Struct

from disthealth.documents import Outcome
from disthealth_core.bus.log import Mark
from disthealth_scheduler.plan import UP, Plan

Work = Literal["probe", "import"]


class HostState(Struct, kw_only=True, gc=False):
    distributions: int = 0
    never_probed: int = 0
    # While the host answers: the distribution for which it last did. That one is asked when we may be offline.
    control_probe: str | None = None
    paused_until: float = 0.0
    pace_s: float = 0.0
    # Deep downloads in the day that began at `budget_since`.
    downloaded_bytes: int = 0
    budget_since: float = 0.0
    # Of its distributions, by `Plan.down_since`; and the last failure of one that is down.
    up: int = 0
    down: int = 0
    failure: Outcome | None = None
    failure_message: str | None = None
    failed_at: float = 0.0

    @property
    def counted(self) -> int:
        return self.up + self.down


class Checkpoint(Struct, kw_only=True):
    """Stored in one transaction with the plans and hosts that it describes."""

    mark: Mark | None = None
    # The scheduler's clock, and the wall clock at the same moment.
    clock: float = 0.0
    wall_clock: float = 0.0
    # The settings that the due times were worked out with.
    planned_for: str = ""
    last_event_time: datetime | None = None
    unwatched_s: float = 0.0
    offline_since: datetime | None = None


class Due(NamedTuple):
    time: float
    row: int
    distribution: str
    host: str


# What a cache raises when its file is damaged, or its disk is full.
CACHE_ERRORS = (sqlite3.Error, msgspec.DecodeError)
_TABLES = """
CREATE TABLE IF NOT EXISTS plans (
    id TEXT UNIQUE, host TEXT, probe_due REAL, import_due REAL,
    dataset INTEGER, turn INTEGER, down_since REAL, plan BLOB
);
CREATE INDEX IF NOT EXISTS by_probe_due ON plans (probe_due);
CREATE INDEX IF NOT EXISTS by_import_due ON plans (import_due) WHERE import_due IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_turn ON plans (dataset, turn) WHERE turn IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_host ON plans (host, down_since) WHERE down_since IS NOT NULL;
CREATE TABLE IF NOT EXISTS hosts (name TEXT PRIMARY KEY, host BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checkpoint (only INTEGER PRIMARY KEY, checkpoint BLOB);
"""
_PUT_PLAN = """
INSERT INTO plans VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id)
DO UPDATE SET (probe_due, import_due, dataset, turn, down_since, plan)
= (excluded.probe_due, excluded.import_due, excluded.dataset, excluded.turn, excluded.down_since, excluded.plan)
"""
# Raise the number when a value keeps its type and changes its meaning.
_LAYOUT = crc32(f"1 {_TABLES} {msgspec.inspect.multi_type_info([Plan, HostState, Checkpoint])}".encode()) >> 1
_UNWRITTEN_PLANS = 5000
# Taking a million due distributions at once would hold up the lease.
_SWEPT_AT_ONCE, _SWEEP_EVERY_S = 5000, 0.02
_PLAN, _encode = msgspec.msgpack.Decoder(Plan), msgspec.msgpack.Encoder().encode

log = logging.getLogger("disthealth.scheduler")


class Cache:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, or where that cannot be written, it lasts as long as the process."""
        self._path: Path | None = None
        self._unwritten: dict[str, Plan] = {}
        try:
            self._db = self._first_free(path) if path else _connect("")
        except (OSError, sqlite3.Error) as error:
            log.warning("Cannot use %s (%s). The next start will read the whole log.", path, error)
            self._db, self._path = _connect(""), None

    def get(self, distribution: str) -> Plan | None:
        if plan := self._unwritten.get(distribution):
            return plan
        row = self._db.execute("SELECT plan FROM plans WHERE id = ?", (distribution,)).fetchone()
        return _PLAN.decode(row[0]) if row else None

    def put(self, plan: Plan) -> None:
        self._unwritten[plan.record.id] = plan
        if len(self._unwritten) >= _UNWRITTEN_PLANS:
            self._write()

    def delete(self, distribution: str) -> None:
        self._unwritten.pop(distribution, None)
        self._db.execute("DELETE FROM plans WHERE id = ?", (distribution,))

    def due(self, work: Work, after: tuple[float, float], until: float, most: int) -> list[Due]:
        """In order of time and row, starting after that pair."""
        self._write()
        (time, row), columns = after, f"SELECT {work}_due, rowid, id, host FROM plans"
        # Two searches, since SQLite does not seek by rowid within a pair, and a million rows may share one time.
        found = self._db.execute(
            f"{columns} WHERE {work}_due = ? AND rowid > ? ORDER BY rowid LIMIT ?", (time, row, most)
        ).fetchall()
        found += self._db.execute(
            f"{columns} WHERE {work}_due > ? AND {work}_due <= ? ORDER BY 1, 2 LIMIT ?",
            (time, until, most - len(found)),
        )
        return list(map(Due._make, found))

    def last_turns(self, dataset: int, most: int) -> list[int]:
        """The highest numbers that the exports of a dataset have, from the top."""
        self._write()
        query = "SELECT turn FROM plans WHERE dataset = ? AND turn IS NOT NULL ORDER BY turn DESC LIMIT ?"
        return [turn for (turn,) in self._db.execute(query, (dataset, most))]

    def siblings(self, dataset: int, turns: range) -> list[Plan]:
        return self._select("dataset = ? AND turn >= ? AND turn < ?", dataset, turns.start, turns.stop)

    def counted_at(self, host: str, place: int) -> Plan | None:
        """Of the host's distributions that count for or against it, in order of `down_since`."""
        row = "SELECT rowid FROM plans WHERE host = ? AND down_since IS NOT NULL ORDER BY down_since LIMIT 1 OFFSET ?"
        return next(iter(self._select(f"rowid = ({row})", host, place)), None)

    def down_by(self, host: str, time: float, most: int) -> list[Plan]:
        return self._select("host = ? AND down_since > ? AND down_since <= ? LIMIT ?", host, UP, time, most)

    def pages(self, size: int) -> Iterator[list[Plan]]:
        """Every plan. The cache may be changed between two pages."""
        row = 0
        while True:
            self._write()
            query = "SELECT rowid, plan FROM plans WHERE rowid > ? ORDER BY rowid LIMIT ?"
            if not (rows := self._db.execute(query, (row, size)).fetchall()):
                return
            row = rows[-1][0]
            yield [_PLAN.decode(plan) for _, plan in rows]

    def load(self) -> tuple[Checkpoint, dict[str, HostState]]:
        row = self._db.execute("SELECT checkpoint FROM checkpoint").fetchone()
        hosts = {
            name: msgspec.msgpack.decode(host, type=HostState) for name, host in self._db.execute("SELECT * FROM hosts")
        }
        return msgspec.msgpack.decode(row[0], type=Checkpoint) if row else Checkpoint(), hosts

    def commit(self, checkpoint: Checkpoint, changed_hosts: Mapping[str, HostState | None]) -> None:
        self._write()
        for name, host in changed_hosts.items():
            if host is None:
                self._db.execute("DELETE FROM hosts WHERE name = ?", (name,))
            else:
                self._db.execute("REPLACE INTO hosts VALUES (?, ?)", (name, _encode(host)))
        self._db.execute("REPLACE INTO checkpoint VALUES (1, ?)", (_encode(checkpoint),))
        self._db.commit()

    def close(self) -> None:
        """What was not committed is lost, and will be read from the log again."""
        with suppress(sqlite3.Error):
            self._db.close()

    def discard(self) -> None:
        self.close()
        if self._path:
            with suppress(OSError):
                _remove(self._path)

    def _select(self, condition: str, *values: object) -> list[Plan]:
        self._write()
        return [_PLAN.decode(plan) for (plan,) in self._db.execute(f"SELECT plan FROM plans WHERE {condition}", values)]

    def _write(self) -> None:
        if self._unwritten:
            rows = [
                (
                    key,
                    plan.host,
                    plan.probe_due,
                    plan.import_due,
                    plan.dataset,
                    plan.turn,
                    plan.down_since,
                    _encode(plan),
                )
                for key, plan in self._unwritten.items()
            ]
            self._db.executemany(_PUT_PLAN, rows)
            self._unwritten.clear()

    def _first_free(self, path: Path) -> sqlite3.Connection:
        """Schedulers that share a data folder each get a file of their own."""
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            self._path = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
            try:
                return _connect(self._path)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                    log.warning("Ignoring %s (%s), and rebuilding it from the log.", self._path, error)
                    break
        assert self._path is not None
        _remove(self._path)
        return _connect(self._path)


class Sweep:
    """Walks the cache in order of due time, so that only work that is due is held in memory."""

    def __init__(self, cache: Cache, work: Work) -> None:
        self._cache, self._work = cache, work
        self._after: tuple[float, float] = (-math.inf, 0)

    def newly_due(self, now: float) -> list[Due]:
        if now - self._after[0] < _SWEEP_EVERY_S:
            return []
        found = self._cache.due(self._work, self._after, now, _SWEPT_AT_ONCE)
        self._after = (found[-1].time, found[-1].row) if len(found) == _SWEPT_AT_ONCE else (now, 2**62)
        return found

    def has_passed(self, due: float | None) -> bool:
        """If so, the sweep will not come to it, and whoever planned it must queue it."""
        return due is not None and due <= self._after[0]


def _connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=0)
    try:
        db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA cache_size = -64000; PRAGMA journal_size_limit = 64000000;"
        )
        if db.execute("PRAGMA user_version").fetchone()[0] not in (0, _LAYOUT):
            raise sqlite3.DatabaseError("it is not this release's")
        db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version = {_LAYOUT}; COMMIT;")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _remove(path: Path) -> None:
    for file in (path.with_name(f"{path.name}-wal"), path):
        file.unlink(missing_ok=True)
