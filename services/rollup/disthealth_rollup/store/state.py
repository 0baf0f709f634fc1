"""The ledger in a database: the records, and the position that gave them, are committed together."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
from msgspec import Struct

from disthealth.documents import Change, Update
from disthealth_core.bus.log import Entry, Mark, leaf_of
from disthealth_core.caches import DamagedError
from disthealth_core.checkpoints import Tree
from disthealth_core.messages.events import (
    Event,
    Probed,
    Published,
    Resumed,
    Undecodable,
    WentOffline,
    Withdrawn,
    remains_of,
)
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES
from disthealth_rollup.fold.ledger import Head, Ledger
from disthealth_rollup.store.encoding import DAY_MS, checked, with_checksum
from disthealth_rollup.store.journal import KEPT_MS
from disthealth_rollup.store.records import StoredRecords

_ROWS_IN_MEMORY = 5000
# The scheduler notes every 2 s that it is at work, and logs no stop of less than 3 s.
_STOPPED_AFTER = timedelta(seconds=5)


class Present(NamedTuple):
    """What an answer needs besides the database."""

    now: datetime
    # All the time so far in which the monitor was not watching, and the start of such a time that is not over.
    unwatched_s: float
    stopped_since: datetime | None


class Bookmark(Struct, frozen=True, kw_only=True):
    head: Head = Head()
    # The last event applied. The database is believed only while the log still has it there.
    mark: Mark | None = None
    # The changes that may not have been published. With these, any moment is safe for a commit.
    unpublished: Sequence[Change] = ()
    unpublished_updates: Sequence[Update] = ()
    probed_at: datetime | None = None
    # The Merkle tree of the events so far.
    subtrees: Sequence[bytes] = ()
    # The end of the monitor's last interruption, and the start of an outage that is not over.
    resumed_at: datetime | None = None
    offline_since: datetime | None = None


PROGRESS = msgspec.json.Decoder(Bookmark)


class State:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        stored = connection.execute("SELECT json, checksum FROM progress").fetchone()
        if stored is None and connection.execute("SELECT 1 FROM records").fetchone():
            raise DamagedError("it does not say how far the log was read")
        progress = checked(stored[0], stored[1], PROGRESS) if stored else Bookmark()
        self._records = StoredRecords(connection)
        self.ledger = Ledger(self._records, progress.head)
        # The caller publishes these, and empties the list.
        self.unpublished: list[Published] = [*progress.unpublished, *progress.unpublished_updates]
        self.probed_at = progress.probed_at
        self.tree = Tree(progress.head.position, progress.subtrees)
        self._resumed_at, self._offline_since = progress.resumed_at, progress.offline_since
        self._mark = progress.mark
        self._last: Entry | None = None
        self._committed = progress.head.position, bool(self.unpublished)
        self._pruned_on = 0
        # An error in the middle of a write leaves half of it behind, which must never be committed.
        self._is_whole = True

    @property
    def mark(self) -> Mark | None:
        return Mark.of(self._last) if self._last else self._mark

    @property
    def is_committed(self) -> bool:
        return self._committed == (self.ledger.position, bool(self.unpublished))

    def apply(self, entry: Entry, event: Event | Undecodable) -> None:
        self._start_writing()
        records, kept = self._records, remains_of(event)
        if not isinstance(kept, Undecodable):
            records.position, records.time = entry.position, kept.time
            records.successor = kept.data.successor if isinstance(kept, Withdrawn) else None
        for published in self.ledger.apply(entry.position, event):
            self.unpublished.append(published)
            if isinstance(published, Update):
                records.journal.note_update(published, records.number_of(published.subject))
        self._last = entry
        self.tree.add(leaf_of(entry))
        if isinstance(kept, Probed):
            if kept.data.observation.outcome not in INCONCLUSIVE_OUTCOMES:
                self.probed_at = kept.time
        elif isinstance(kept, WentOffline):
            records.journal.interrupt(kept)
            self._offline_since = self._offline_since or kept.data.since
        elif isinstance(kept, Resumed):
            records.journal.interrupt(kept)
            self._resumed_at, self._offline_since = kept.time, None
        if self._records.in_memory > _ROWS_IN_MEMORY:
            self._records.release()
        self._is_whole = True

    def present(self, now: datetime, last_watched: datetime | None = None) -> Present:
        """`last_watched` is when a scheduler last noted that it was at work. The log tells of a stop only after it."""
        noted = last_watched and max(last_watched, self._resumed_at or last_watched)
        since = self._offline_since or (noted if noted and now - noted > _STOPPED_AFTER else None)
        return Present(now, self.ledger.unwatched_s + (max((now - since).total_seconds(), 0) if since else 0), since)

    def flush(self) -> None:
        """Let queries on this connection see everything."""
        self._start_writing()
        self._records.flush()
        self._is_whole = True

    def commit(self) -> None:
        """Let other connections, and the next start, see everything."""
        if self.is_committed:
            return
        self._start_writing()
        self._records.flush()
        self._prune()
        progress = Bookmark(
            head=self.ledger.head,
            mark=self.mark,
            unpublished=[one for one in self.unpublished if isinstance(one, Change)],
            unpublished_updates=[one for one in self.unpublished if isinstance(one, Update)],
            probed_at=self.probed_at,
            subtrees=self.tree.subtrees,
            resumed_at=self._resumed_at,
            offline_since=self._offline_since,
        )
        self._connection.execute(
            "REPLACE INTO progress (rowid, json, checksum) VALUES (1, ?, ?)", with_checksum(progress)
        )
        self._connection.commit()
        self._committed, self._is_whole = (self.ledger.position, bool(self.unpublished)), True

    def _prune(self) -> None:
        # By the broker's clock, so that one prober with a wrong date cannot erase the history.
        if self._last and (day := self._last.stored_ns // 10**6 // DAY_MS) != self._pruned_on:
            self._records.release()
            self._records.journal.forget_before(day * DAY_MS - KEPT_MS)
            self._pruned_on = day

    def _start_writing(self) -> None:
        if not self._is_whole:
            raise DamagedError("a write was cut short")
        self._is_whole = False
