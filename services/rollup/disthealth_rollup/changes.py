"""Publishing each change exactly once: change n can only be stored at position n.

Every replica computes the same bytes for n, so it does not matter which of them stores it. That is
why replicas need no lease, and why a crash neither loses nor repeats a change.
"""

from disthealth.documents import Change
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.log import append_at, entry_at, last_entry, last_position
from disthealth_core.messages.events import Gap, Repaired, decode_event, encode
from disthealth_rollup.fold.ledger import Ledger


class DivergedError(Exception):
    """The stored changes do not follow from the stored events."""

    def __init__(self, how: str) -> None:
        super().__init__(f"The rollup has stopped: {how}. If the log lost its tail, run `disthealth repair`.")


class ChangeLog:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._stored = 0
        # Changes caused before the last repair are history, whatever the fold now makes of their events.
        self._settled_before = 0

    async def open(self, ledger: Ledger) -> None:
        """Raises LogRewoundError when the ledger, from a snapshot, does not fit the stored changes."""
        gap = await last_gap(self._bus)
        if gap and not gap.final:
            raise DivergedError("a repair was not finished")
        self._settled_before = gap.start if gap else 0
        self._stored = await persistently("read the changes", lambda: last_position(self._bus, names.CHANGES))
        if gap and self._stored < gap.last_change:
            raise DivergedError("changes from before the last repair are missing")
        last = ledger.last_change
        if last and ledger.position >= self._settled_before and not await self._is_stored(last):
            raise LogRewoundError(names.CHANGES, ledger.sequence)

    async def publish(self, change: Change) -> None:
        sequence = change.data.sequence
        if change.data.caused_by < self._settled_before or sequence < self._stored:
            return
        if sequence > self._stored and await persistently("store a change", lambda: self._append(change)):
            return
        # Of the changes that others stored, the last is compared. `audit` compares them all.
        if sequence == self._stored and not await self._is_stored(change):
            raise DivergedError(f"change {sequence} is not the one that the events give")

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

    async def _append(self, change: Change) -> bool:
        """False when the position was taken, by another replica or by an attempt whose answer was lost."""
        sequence = change.data.sequence
        while not await append_at(self._bus, sequence, names.change_subject(change), encode(change)):
            self._stored = await last_position(self._bus, names.CHANGES)
            if self._stored >= sequence:
                return False
            if self._stored < sequence - 1:
                raise LogRewoundError(names.CHANGES, sequence - 1)
        self._stored = sequence
        return True

    async def _is_stored(self, change: Change) -> bool:
        stored = await persistently("read a change", lambda: entry_at(self._bus, names.CHANGES, change.data.sequence))
        return stored is not None and stored.payload == encode(change)


async def last_gap(bus: Bus) -> Gap | None:
    entry = await persistently("read the log", lambda: last_entry(bus, names.EVENTS, names.GAP))
    event = decode_event(entry.payload) if entry else None
    return event.data if isinstance(event, Repaired) else None
