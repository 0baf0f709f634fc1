"""The scheduler's plans and hosts in SQLite, so that a million fit in little memory and a restart is quick."""

import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from disthealth.documents import Outcome
from disthealth_core.bus.log import Mark
from disthealth_core.caches import DamagedError, Layout, open_writer
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_scheduler.plan import UP, Plan

T = TypeVar("T")
Work = Literal["probe", "import"]


class HostState(Struct, kw_only=True, gc=False):
    distributions: int = 0
    never_probed: int = 0
    # While the host answers: the distribution for which it last did. That one is asked when we may be offline.
    control_probe: str | None = None
    paused_until: float = 0.0
    pace_s: float = 0.0
    # How long its latest probes took.
    probe_s: float = 0.0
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


_TABLES = """
CREATE TABLE plans (
    id TEXT UNIQUE, host TEXT, probe_due REAL, import_due REAL,
    dataset INTEGER, turn INTEGER, down_since REAL, plan BLOB
);
CREATE INDEX by_probe_due ON plans (probe_due);
CREATE INDEX by_import_due ON plans (import_due) WHERE import_due IS NOT NULL;
CREATE INDEX by_turn ON plans (dataset, turn) WHERE turn IS NOT NULL;
CREATE INDEX by_host ON plans (host, down_since) WHERE down_since IS NOT NULL;
CREATE TABLE hosts (name TEXT PRIMARY KEY, host BLOB) WITHOUT ROWID;
CREATE TABLE checkpoint (only INTEGER PRIMARY KEY, checkpoint BLOB);
"""
_PUT_PLAN = """
INSERT INTO plans VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id)
DO UPDATE SET (probe_due, import_due, dataset, turn, down_since, plan)
= (excluded.probe_due, excluded.import_due, excluded.dataset, excluded.turn, excluded.down_since, excluded.plan)
"""
_LAYOUT = Layout(
    schema=_TABLES,
    shapes=tuple[Plan, HostState, Checkpoint],
    meaning=1,
    pragmas="PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -64000;",
)
_UNWRITTEN_PLANS = 5000
# Taking a million due distributions at once would hold up the lease.
_SWEPT_AT_ONCE, _SWEEP_EVERY_S = 5000, 0.02
_PLAN, _HOST = msgspec.msgpack.Decoder(Plan), msgspec.msgpack.Decoder(HostState)
_CHECKPOINT, _encode = msgspec.msgpack.Decoder(Checkpoint), msgspec.msgpack.Encoder().encode


class Cache:
    def __init__(self, path: Path | None = None, copy_of: sqlite3.Connection | None = None) -> None:
        self.path, self.writer = path, open_writer(path, _LAYOUT, copy_of)
        self._unwritten: dict[str, Plan] = {}
        # A plan that is read for a job is soon needed again for its event.
        self._lately_read: dict[str, Plan] = {}
        self.sweeps: dict[Work, Sweep] = {}

    def get(self, distribution: str) -> Plan | None:
        if plan := self._unwritten.get(distribution) or self._lately_read.get(distribution):
            return plan
        row = self.writer.execute("SELECT plan FROM plans WHERE id = ?", (distribution,)).fetchone()
        if row is None:
            return None
        if len(self._lately_read) >= _UNWRITTEN_PLANS:
            self._lately_read.clear()
        plan = self._lately_read[distribution] = _decoded(row[0], _PLAN)
        return plan

    def put(self, plan: Plan) -> None:
        self._unwritten[plan.record.id] = plan
        self._lately_read.pop(plan.record.id, None)
        for work, sweep in self.sweeps.items():
            sweep.expect(plan.probe_due if work == "probe" else plan.import_due)
        if len(self._unwritten) >= _UNWRITTEN_PLANS:
            self._write()

    def delete(self, distribution: str) -> None:
        self._unwritten.pop(distribution, None)
        self._lately_read.pop(distribution, None)
        self.writer.execute("DELETE FROM plans WHERE id = ?", (distribution,))

    def due(self, work: Work, after: tuple[float, float], until: float, most: int) -> list[Due]:
        """In order of time and row, starting after that pair."""
        self._write()
        (time, row), columns = after, f"SELECT {work}_due, rowid, id, host FROM plans"
        # Two searches, since SQLite does not seek by rowid within a pair, and a million rows may share one time.
        found = self.writer.execute(
            f"{columns} WHERE {work}_due = ? AND rowid > ? ORDER BY rowid LIMIT ?", (time, row, most)
        ).fetchall()
        found += self.writer.execute(
            f"{columns} WHERE {work}_due > ? AND {work}_due <= ? ORDER BY 1, 2 LIMIT ?",
            (time, until, most - len(found)),
        )
        return list(map(Due._make, found))

    def first_due(self, work: Work, after: float) -> float:
        self._write()
        (found,) = self.writer.execute(f"SELECT min({work}_due) FROM plans WHERE {work}_due > ?", (after,)).fetchone()
        return math.inf if found is None else float(found)

    def last_turns(self, dataset: int, most: int) -> list[int]:
        """The highest numbers that the exports of a dataset have, from the top."""
        self._write()
        query = "SELECT turn FROM plans WHERE dataset = ? AND turn IS NOT NULL ORDER BY turn DESC LIMIT ?"
        return [turn for (turn,) in self.writer.execute(query, (dataset, most))]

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
            if not (rows := self.writer.execute(query, (row, size)).fetchall()):
                return
            row = rows[-1][0]
            yield [_decoded(plan, _PLAN) for _, plan in rows]

    def load(self) -> tuple[Checkpoint, dict[str, HostState]]:
        row = self.writer.execute("SELECT checkpoint FROM checkpoint").fetchone()
        hosts = {name: _decoded(host, _HOST) for name, host in self.writer.execute("SELECT * FROM hosts")}
        return _decoded(row[0], _CHECKPOINT) if row else Checkpoint(), hosts

    def commit(self, checkpoint: Checkpoint, changed_hosts: Mapping[str, HostState | None]) -> None:
        self._write()
        for name, host in changed_hosts.items():
            if host is None:
                self.writer.execute("DELETE FROM hosts WHERE name = ?", (name,))
            else:
                self.writer.execute("REPLACE INTO hosts VALUES (?, ?)", (name, _encode(host)))
        self.writer.execute("REPLACE INTO checkpoint VALUES (1, ?)", (_encode(checkpoint),))
        self.writer.commit()

    def close(self) -> None:
        """What was not committed is lost, and will be read from the log again."""
        with suppress(sqlite3.Error):
            self.writer.close()

    def _select(self, condition: str, *values: object) -> list[Plan]:
        self._write()
        return [
            _decoded(plan, _PLAN)
            for (plan,) in self.writer.execute(f"SELECT plan FROM plans WHERE {condition}", values)
        ]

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
            self.writer.executemany(_PUT_PLAN, rows)
            self._unwritten.clear()


class Sweep:
    """Walks the cache in order of due time, so that only work that is due is held in memory."""

    def __init__(self, cache: Cache, work: Work) -> None:
        self._cache, self._work = cache, work
        self._after: tuple[float, float] = (-math.inf, 0)
        # Nothing that it has yet to come to is due before this, so most rounds need no query and no write.
        self._next_due = -math.inf
        cache.sweeps[work] = self

    def expect(self, due: float | None) -> None:
        if due is not None and self._after[0] < due < self._next_due:
            self._next_due = due

    def newly_due(self, now: float) -> list[Due]:
        if now - self._after[0] < _SWEEP_EVERY_S:
            return []
        found = self._cache.due(self._work, self._after, now, _SWEPT_AT_ONCE) if now >= self._next_due else []
        if len(found) == _SWEPT_AT_ONCE:
            self._after = found[-1].time, found[-1].row
            return found
        self._after = now, 2**62
        if now >= self._next_due:
            self._next_due = self._cache.first_due(self._work, now)
        return found

    def has_passed(self, due: float | None) -> bool:
        """If so, the sweep will not come to it, and whoever planned it must queue it."""
        return due is not None and due <= self._after[0]


def _decoded(stored: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    try:
        return decoder.decode(stored)
    except (*DECODING_ERRORS, TypeError) as error:
        raise DamagedError(str(error)) from error
