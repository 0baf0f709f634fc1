"""A service's own copy of the ledger: a snapshot, then the log after it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import LogRewoundError, follow
from disthealth_core.bus.log import Entry, Mark
from disthealth_core.bus.restoring import until_restored
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.store import snapshots

_SNAPSHOT_EVERY_S = 10.0
# Writing a snapshot costs as much per record as reading a fifth of an event, so a large ledger waits for more events.
_RECORDS_PER_NEW_EVENT = 20


class Replica:
    def __init__(self, bus: Bus, snapshot: Path) -> None:
        self._bus, self._snapshot = bus, snapshot
        self.ledger = Ledger()
        self._mark: Mark | None = None
        self._saved_position, self._saved_at = 0, 0.0
        self._saving: asyncio.Future[None] | None = None

    async def load(self) -> None:
        await until_restored(self._bus)
        if loaded := await asyncio.to_thread(snapshots.load, self._snapshot):
            self.ledger, self._mark = loaded
        self._saved_position, self._saved_at = self.ledger.position, time.monotonic()

    def start_over(self) -> None:
        self.ledger, self._mark, self._saved_position = Ledger(), None, 0

    async def batches(self) -> AsyncGenerator[list[Entry], None]:
        """The caller applies each batch, and stores what follows from it, before asking for the next.

        Raises LogRewoundError when the ledger is not that of this log.
        """
        if self.ledger.position != (self._mark.position if self._mark else 0):
            raise LogRewoundError(names.EVENTS, self.ledger.position)
        async with aclosing(follow(self._bus, names.EVENTS, self._mark or 0)) as batches:
            async for batch in batches:
                if batch and batch[0].restoring and await until_restored(self._bus):
                    raise LogRewoundError(names.EVENTS, 0)
                yield batch
                if batch:
                    self._mark = Mark.of(batch[-1])
                if self._snapshot_is_due():
                    self._start_saving()

    async def save(self) -> None:
        """For a clean stop. A ledger that stopped in the middle of a batch is not saved."""
        if self._saving:
            await self._saving
        if self.ledger.position != self._saved_position and (saving := self._start_saving()):
            await saving

    def _snapshot_is_due(self) -> bool:
        new_events = self.ledger.position - self._saved_position
        return (
            new_events > len(self.ledger.records) // _RECORDS_PER_NEW_EVENT
            and time.monotonic() - self._saved_at > _SNAPSHOT_EVERY_S
            and (self._saving is None or self._saving.done())
        )

    def _start_saving(self) -> asyncio.Future[None] | None:
        if self._mark is None or self._mark.position != self.ledger.position:
            return None
        self._saved_position, self._saved_at = self.ledger.position, time.monotonic()
        snapshot = snapshots.Snapshot(self.ledger, self._mark)
        self._saving = asyncio.get_running_loop().run_in_executor(None, snapshot.save, self._snapshot)
        return self._saving
