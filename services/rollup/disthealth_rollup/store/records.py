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
from disthealth_core.exports.summary import Condition, Traits, publishers_of
from disthealth_core.messages.queries import News, NewsKind
from disthealth_core.urls import host_of, url_key
from disthealth_rollup.fold.record import Record
from disthealth_rollup.store.cohorts import Cohorts
from disthealth_rollup.store.course import WITHDRAWN, Course, advance, condition_of, is_checked
from disthealth_rollup.store.datasets import StoredDatasets, sort_key
from disthealth_rollup.store.encoding import RECORD, checked, milliseconds, with_checksum
from disthealth_rollup.store.journal import Journal
from disthealth_rollup.store.words import searchable
from disthealth_rollup.views.remedies import remedy_for
from disthealth_rollup.views.status import format_of, status_of

_FIND = """
    SELECT json, checksum, d.number, cohort, moved_at, failed_at, broken_at, mended_at, withdrawn_at
    FROM distributions d LEFT JOIN records USING (number) WHERE id = ?"""
_KEEP = "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (number) DO UPDATE SET json = ?2, checksum = ?3"
_DESCRIBE = """
    INSERT OR REPLACE INTO distributions
    (cohort, since, moved_at, failed_at, broken_at, mended_at, withdrawn_at, number,
     id, url, url_key, title, publisher, words)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_MOVE = """
    UPDATE distributions
    SET cohort = ?, since = ?, moved_at = ?, failed_at = ?, broken_at = ?, mended_at = ?, withdrawn_at = ?
    WHERE number = ?"""


@dataclass(slots=True)
class _Row:
    record: Record
    number: int
    cohort: int
    course: Course
    # What `flush` must write besides the record.
    has_moved: bool = False
    has_new_description: bool = False

    @property
    def is_withdrawn(self) -> bool:
        return self.course.withdrawn_at is not None


class StoredRecords(MutableMapping[str, Record]):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._cohorts, self._datasets, self.journal = (
            Cohorts(connection),
            StoredDatasets(connection),
            Journal(connection),
        )
        # Those used lately. None stands for an id that is not there.
        self._rows: dict[str, _Row | None] = {}
        self._unwritten: dict[str, _Row] = {}
        self._last_number: int = connection.execute("SELECT ifnull(max(number), 0) FROM distributions").fetchone()[0]
        # Of the event that is being applied.
        self.position, self.time = 0, datetime.fromtimestamp(0, UTC)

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
            row = self._rows[distribution] = _Row(record, self._last_number, 0, Course(withdrawn_at=0))
        old = row.record
        # Nearly every probe confirms what was known, and moves only the time on.
        if row.is_withdrawn or replace(record, checked_at=old.checked_at) != old:
            before, after = self._condition(row), condition_of(record)
            is_redeclared = row.is_withdrawn or old.declarations != record.declarations
            if is_redeclared:
                self._datasets.declare(row.number, record.declaration.datasets)
                row.has_new_description = True
            if is_redeclared or before != after or old.since != record.since or format_of(old) != format_of(record):
                self._move(row, before, after, record)
        row.record, self._unwritten[distribution] = record, row

    def __delitem__(self, distribution: str) -> None:
        row = self._row(distribution)
        if row is None or row.is_withdrawn:
            raise KeyError(distribution)
        self._move(row, self._condition(row), WITHDRAWN, row.record)
        self._unwritten[distribution] = row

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
        self._cohorts.flush()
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
                checked(found[0], found[1], RECORD), found[2], found[3], Course(*found[4:])
            )
        return self._rows[distribution]

    def _condition(self, row: _Row) -> Condition:
        return WITHDRAWN if row.is_withdrawn else condition_of(row.record)

    def _move(self, row: _Row, before: Condition, after: Condition, record: Record) -> None:
        now, declaration = milliseconds(self.time), record.declaration
        traits = Traits(after, host_of(declaration.url), format_of(record) or "", publishers_of(declaration.datasets))
        cohort = self._cohorts.number_of(traits, tuple(one.source for one in record.declarations))
        if now < row.course.moved_at:
            self.journal.set_back(row.number, now)
        for condition, of, place, step in ((before, row.record, row.cohort, -1), (after, record, cohort, 1)):
            if condition != WITHDRAWN:
                self._cohorts.grow(place, step)
                self._datasets.count(of.declaration.datasets, condition, step)
            if is_checked(condition) and cohort != row.cohort:
                self.journal.move(now, row.number, place, step)
        course, kind = advance(row.course, before, after, now)
        if kind:
            failed_at = row.course.failed_at
            repair_ms = max(now - failed_at, 0) if kind == "mended" and failed_at is not None else None
            self.journal.tell(self._news(kind, record, before), row.number, cohort, repair_ms)
        row.cohort, row.course, row.has_moved = cohort, course, True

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


def _place(row: _Row) -> tuple[int | None, ...]:
    return row.cohort, milliseconds(row.record.since) if row.record.since else 0, *row.course, row.number


def _description(record: Record) -> tuple[str, str, str | None, str, str, str]:
    declaration = record.declaration
    url, datasets, key = declaration.url, declaration.datasets, url_key(declaration.url)
    title = next((one.title for one in datasets if one.title), None)
    publisher = next((one.publisher for one in datasets if one.publisher), None)
    return record.id, url, None if key == url else key, sort_key(title), sort_key(publisher), searchable(url, datasets)
