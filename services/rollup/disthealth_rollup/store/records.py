"""The fold's records in the database. Setting one also updates all that is derived from it.

Writes wait in memory until `flush`, so a distribution that several events touch in a row is written once.
"""

from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import cast

from msgspec.structs import replace

from disthealth.documents import Label
from disthealth_core.exports.summary import Condition
from disthealth_core.messages.queries import News, NewsKind
from disthealth_core.urls import url_key
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.datasets import StoredDatasets, sort_key
from disthealth_rollup.store.encoding import RECORD, checked, milliseconds, with_checksum
from disthealth_rollup.store.groups import Groups, Likeness
from disthealth_rollup.store.journal import Journal
from disthealth_rollup.store.troubles import WITHDRAWN, Troubles, advance, condition_of, is_checked
from disthealth_rollup.store.words import searchable
from disthealth_rollup.views.data_warnings import lateness
from disthealth_rollup.views.remedies import remedy_for
from disthealth_rollup.views.status import status_of

_FIND = """
    SELECT json, checksum, d.number, group_id, predecessor, successor,
    moved_at, failed_at, broken_at, broken_by, mended_at, withdrawn_at
    FROM distributions d LEFT JOIN records USING (number) WHERE id = ?"""
_KEEP = "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (number) DO UPDATE SET json = ?2, checksum = ?3"
_PLACE = "group_id, since, predecessor, successor, moved_at, failed_at, broken_at, broken_by, mended_at, withdrawn_at"
_DESCRIBE = f"""
    REPLACE INTO distributions ({_PLACE}, number, id, url, url_key, title, publisher, words)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_MOVE = f"UPDATE distributions SET ({_PLACE}) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE number = ?"


@dataclass(slots=True)
class _Row:
    record: Record
    number: int
    group_id: int
    troubles: Troubles
    predecessor: str | None = None
    successor: str | None = None
    # What `flush` must write besides the record.
    has_moved: bool = False
    has_new_description: bool = False

    @property
    def is_withdrawn(self) -> bool:
        return self.troubles.withdrawn_at is not None


class StoredRecords(MutableMapping[str, Record]):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._groups, self._datasets, self.journal = (
            Groups(connection),
            StoredDatasets(connection),
            Journal(connection),
        )
        # Those used lately. None stands for an id that is not there.
        self._rows: dict[str, _Row | None] = {}
        self._unwritten: dict[str, _Row] = {}
        self._last_number: int = connection.execute("SELECT ifnull(max(number), 0) FROM distributions").fetchone()[0]
        # Of the event that is being applied.
        self.position, self.time = 0, datetime.fromtimestamp(0, UTC)
        self.successor: str | None = None

    @property
    def in_memory(self) -> int:
        return len(self._rows)

    def __getitem__(self, distribution: str) -> Record:
        row = self._row(distribution)
        if row is None or row.is_withdrawn:
            raise KeyError(distribution)
        return row.record

    def __setitem__(self, distribution: str, record: Record) -> None:
        row = self._row(distribution)
        if row is None:
            self._last_number += 1
            row = self._rows[distribution] = _Row(record, self._last_number, 0, Troubles(withdrawn_at=0))
        old, is_new = row.record, row.is_withdrawn
        # Nearly every probe confirms what was known, and moves only the time on. That can end a warning, or begin one.
        is_same = not is_new and replace(record, checked_at=old.checked_at) == old
        if not is_same or (record.contents and record.contents.is_update) or lateness(old) != lateness(record):
            before = self._condition(row)
            if is_new:
                self._link(row, record)
            if is_new or old.declarations != record.declarations:
                self._datasets.declare(row.number, record.declaration.datasets)
                row.has_new_description = True
            self._move(row, before, condition_of(record), record)
        row.record, self._unwritten[distribution] = record, row

    def __delitem__(self, distribution: str) -> None:
        row = self._row(distribution)
        if row is None or row.is_withdrawn:
            raise KeyError(distribution)
        row.successor = self.successor
        if heir := self._row(self.successor) if self.successor else None:
            self.journal.hand_down_updates(row.number, heir.number)
        self._move(row, self._condition(row), WITHDRAWN, row.record)
        self._unwritten[distribution] = row

    def number_of(self, distribution: str) -> int:
        row = self._row(distribution)
        assert row is not None
        return row.number

    def __iter__(self) -> Iterator[str]:
        self.flush()
        return iter(
            [row[0] for row in self._connection.execute("SELECT id FROM distributions WHERE withdrawn_at IS NULL")]
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def flush(self) -> None:
        """Into the open transaction."""
        if not self._unwritten:
            return
        rows, write = self._unwritten.values(), self._connection.executemany
        write(_KEEP, [(row.number, *with_checksum(row.record)) for row in rows])
        if described := [(*_place(row), *_description(row.record)) for row in rows if row.has_new_description]:
            write(_DESCRIBE, described)
        if moved := [_place(row) for row in rows if row.has_moved and not row.has_new_description]:
            write(_MOVE, moved)
        for row in rows:
            row.has_moved = row.has_new_description = False
        self._unwritten.clear()
        self._groups.flush()
        self._datasets.flush()
        self.journal.flush()

    def release(self) -> None:
        """Flush, and keep nothing in memory."""
        self.flush()
        self._rows.clear()

    def _row(self, distribution: str) -> _Row | None:
        if distribution not in self._rows:
            found = self._connection.execute(_FIND, (distribution,)).fetchone()
            self._rows[distribution] = found and _Row(
                checked(found[0], found[1], RECORD), found[2], found[3], Troubles(*found[6:]), *found[4:6]
            )
        return self._rows[distribution]

    def _condition(self, row: _Row) -> Condition:
        return WITHDRAWN if row.is_withdrawn else condition_of(row.record)

    def _link(self, row: _Row, record: Record) -> None:
        succeeds = record.declarations[0].succeeds
        predecessor = self._row(succeeds) if succeeds else None
        row.predecessor, row.successor = succeeds or row.predecessor, None
        if predecessor and not predecessor.is_withdrawn:
            row.troubles = predecessor.troubles

    def _move(self, row: _Row, before: Condition, after: Condition, record: Record) -> None:
        now, old, group = milliseconds(self.time), row.record, self._groups.number_of(Likeness.of(record, after))
        if is_checked(before) and not is_checked(after) and record.unobserved_since and after != WITHDRAWN:
            # All the time since the last probe that told something was not observed, and not only what follows.
            now = min(now, milliseconds(record.unobserved_since))
        if now < row.troubles.moved_at:
            self.journal.set_back(row.number, now)
        for condition, of, place, step in ((before, old, row.group_id, -1), (after, record, group, 1)):
            if condition != WITHDRAWN:
                self._groups.grow(place, step)
                self._datasets.count(of.declaration.datasets, condition, lateness(of), step)
            if is_checked(condition) and group != row.group_id:
                self.journal.move(now, row.number, place, step)
        if group == row.group_id and old.since == record.since:
            return
        troubles, kind = advance(row.troubles, before, after, now, awaits_deep=record.awaits_deep)
        # A distribution that only has a new URL was not withdrawn.
        if kind and not row.successor:
            failed_at = row.troubles.failed_at
            repair_ms = max(now - failed_at, 0) if kind == "mended" and failed_at is not None else None
            self.journal.tell(self._news(kind, record, before), row.number, group, repair_ms)
        row.group_id, row.troubles, row.has_moved = group, troubles, True

    def _news(self, kind: NewsKind, record: Record, before: Condition) -> News:
        status, probe = status_of(record), None
        problem, message = (status.problem, status.message) if kind == "broken" else (None, None)
        if kind == "failing" and (probe := status.reachability):
            problem, message = probe.outcome, probe.message
        return News(
            position=self.position,
            time=self.time,
            kind=kind,
            id=status.id,
            url=status.url,
            datasets=(),
            label=None if kind == "withdrawn" else status.label,
            previous=cast(Label, before.label) if is_checked(before) else None,
            problem=problem,
            message=message,
            remedy=remedy_for(problem, record.declaration, record.latest) if problem else None,
            grace_ends_at=probe.grace_ends_at if probe else None,
        )


def _place(row: _Row) -> tuple[int | str | None, ...]:
    return (
        row.group_id,
        milliseconds(row.record.since) if row.record.since else 0,
        row.predecessor,
        row.successor,
        *row.troubles,
        row.number,
    )


def _description(record: Record) -> tuple[str, str, str | None, str, str, str]:
    declaration = record.declaration
    url, datasets, key = declaration.url, declaration.datasets, url_key(declaration.url)
    title = next((one.title for one in datasets if one.title), declaration.title)
    publisher = next((one.publisher for one in datasets if one.publisher), None)
    return record.id, url, None if key == url else key, sort_key(title), sort_key(publisher), searchable(declaration)
