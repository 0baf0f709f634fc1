"""The ledger in a database: the records, and the position that gave them, are committed together."""

from collections.abc import Sequence
from datetime import datetime
from sqlite3 import Connection

import msgspec
from msgspec import Struct

from disthealth.documents import Change, Update
from disthealth_core.bus.log import Entry, Mark
from disthealth_core.messages.events import Event, Probed, Published, Resumed, Undecodable, WentOffline
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES
from disthealth_rollup.fold.ledger import Head, Ledger
from disthealth_rollup.store.encoding import DAY_MS, DamagedError, checked, with_checksum
from disthealth_rollup.store.journal import KEPT_MS
from disthealth_rollup.store.records import StoredRecords

_ROWS_IN_MEMORY = 5000


class Bookmark(Struct, frozen=True, kw_only=True):
    head: Head = Head()
    # The last event applied. The database is believed only while the log still has it there.
    mark: Mark | None = None
    # The changes that may not have been published. With these, any moment is safe for a commit.
    unpublished: Sequence[Change] = ()
    unpublished_updates: Sequence[Update] = ()
    probed_at: datetime | None = None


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
        if not isinstance(event, Undecodable):
            self._records.position, self._records.time = entry.position, event.time
        self.unpublished += self.ledger.apply(entry.position, event)
        self._last = entry
        if isinstance(event, Probed):
            if event.data.observation.outcome not in INCONCLUSIVE_OUTCOMES:
                self.probed_at = event.time
        elif isinstance(event, WentOffline | Resumed):
            self._records.journal.interrupt(event)
        if self._records.in_memory > _ROWS_IN_MEMORY:
            self._records.release()
        self._is_whole = True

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
