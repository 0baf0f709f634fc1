"""Publishing each change exactly once: change n can only be stored at position n.

Every replica computes the same bytes for n, so it does not matter which of them stores it. That is
why replicas need no lease, and why a crash neither loses nor repeats a change.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from disthealth.documents import Change
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.log import Mark, append_all_at, entry_at, last_entry, last_position
from disthealth_core.messages.events import Gap, Repaired, decode_event, encode
from disthealth_rollup.fold.ledger import Ledger


class DivergedError(Exception):
    """The stored changes do not follow from the stored events."""

    def __init__(self, how: str) -> None:
        super().__init__(f"The rollup has stopped: {how}. If the log lost its tail, run `disthealth repair`.")


class ReconnectedError(Exception):
    """The broker may have come back without the events that gave the changes. The change log must be opened again."""


class ChangeLog:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._opened_on = bus.unbroken_since
        self._stored = 0
        # Changes caused before the last repair are history, whatever the fold now makes of their events.
        self._settled_before = 0

    async def open(self, ledger: Ledger, mark: Mark | None, unpublished: Sequence[Change]) -> None:
        """Publish what a ledger still owes. `mark` is its last event.

        Raises LogRewoundError when it does not fit the stored events or changes.
        """
        self._opened_on = self._bus.unbroken_since
        if mark:
            await self._require(mark)
        gap = await last_gap(self._bus)
        if gap and not gap.final:
            raise DivergedError("a repair was not finished")
        self._settled_before = gap.start if gap else 0
        self._stored = await self._count_stored()
        if gap and self._stored < gap.last_change:
            raise DivergedError("changes from before the last repair are missing")
        await self.publish(unpublished)
        last = ledger.last_change
        if last and last.data.caused_by >= self._settled_before and not await self._is_stored(last):
            raise LogRewoundError(names.CHANGES, ledger.sequence)

    async def publish(self, changes: Sequence[Change]) -> None:
        due = (change for change in changes if change.data.caused_by >= self._settled_before)
        # A repair makes the numbers jump.
        for _, run in groupby(enumerate(due), lambda pair: pair[1].data.sequence - pair[0]):
            await self._publish_run([change for _, change in run])

    async def verify(self, ledger: Ledger) -> None:
        """Either stream may lose its tail while there is nothing to publish."""
        # In this order: every change read then has its cause among the events read.
        stored = await last_position(self._bus, names.CHANGES)
        events = await last_position(self._bus, names.EVENTS)
        if ledger.position < self._settled_before:
            return
        if stored < ledger.sequence:
            raise LogRewoundError(names.CHANGES, ledger.sequence)
        if stored > ledger.sequence and events == ledger.position:
            raise DivergedError(f"{stored} changes are stored, and the events give {ledger.sequence}")

    async def _publish_run(self, run: list[Change]) -> None:
        """A position may be taken by another replica, or by an attempt whose answer was lost."""
        first = run[0].data.sequence
        while True:
            taken = max(self._stored - first + 1, 0)
            # Of the changes that are there already, the last is compared. `audit` compares them all.
            if 0 < taken <= len(run) and not await self._is_stored(run[taken - 1]):
                raise DivergedError(f"change {self._stored} is not the one that the events give")
            if taken >= len(run):
                return
            messages = [(names.change_subject(change), encode(change)) for change in run[taken:]]
            if await persistently("store a change", partial(self._append, first + taken, messages)):
                self._stored = run[-1].data.sequence
                return
            self._stored = await self._count_stored()
            if self._stored < first + taken - 1:
                raise LogRewoundError(names.CHANGES, first + taken - 1)

    async def _append(self, position: int, messages: Sequence[tuple[str, bytes]]) -> bool:
        # A change of a lost event, sent again after a repair, would take the position of a correction.
        if self._bus.unbroken_since != self._opened_on:
            raise ReconnectedError
        return await append_all_at(self._bus, names.CHANGES, position, messages)

    async def _require(self, mark: Mark) -> None:
        found = await persistently("read the log", lambda: entry_at(self._bus, names.EVENTS, mark.position))
        if found is None or Mark.of(found) != mark:
            raise LogRewoundError(names.EVENTS, mark.position)

    async def _count_stored(self) -> int:
        return await persistently("read the changes", lambda: last_position(self._bus, names.CHANGES))

    async def _is_stored(self, change: Change) -> bool:
        stored = await persistently("read a change", lambda: entry_at(self._bus, names.CHANGES, change.data.sequence))
        return stored is not None and stored.payload == encode(change)


async def last_gap(bus: Bus) -> Gap | None:
    entry = await persistently("read the log", lambda: last_entry(bus, names.EVENTS, names.GAP))
    event = decode_event(entry.payload) if entry else None
    return event.data if isinstance(event, Repaired) else None
