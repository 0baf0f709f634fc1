"""The two logs as one sequence, in which each change follows the event that caused it."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal, Protocol

from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, entry_at, last_entry, last_position
from disthealth_core.messages.events import Gap, Repaired, Undecodable, decode_change, decode_event

Stream = Literal["events", "changes"]
Line = tuple[Stream, Entry]


class Span(Value, frozen=True, kw_only=True):
    """The changes that a repair, recorded from position `start`, gave up explaining."""

    first_change: int
    last_change: int
    start: int

    @classmethod
    def of(cls, gap: Gap) -> "Span":
        return cls(first_change=gap.first_change, last_change=gap.last_change, start=gap.start)


class Extent(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The last positions, and the repairs, which an audit must know before it comes to them."""

    events: int
    changes: int
    gaps: tuple[Span, ...] = ()


class Log(Protocol):
    @property
    def extent(self) -> Extent: ...

    @property
    def logformat(self) -> int: ...

    def lines(self) -> AsyncIterator[list[Line]]: ...

    def events(self) -> AsyncIterator[list[Entry]]: ...


@dataclass(frozen=True)
class LiveLog:
    """The log as it was when it was opened, however the system goes on."""

    bus: Bus
    extent: Extent
    # A log that no later release has written to is still one that 1.0.0 can read, and its export says so.
    logformat: int

    @classmethod
    async def open(cls, bus: Bus) -> "LiveLog":
        # In this order, every change has its cause among the events.
        changes, events = await last_position(bus, names.CHANGES), await last_position(bus, names.EVENTS)
        repairs = read(bus, names.EVENTS, until=events, subject=names.GAP)
        found = [decode_event(entry.payload) async for batch in repairs for entry in batch]
        gaps = tuple(Span.of(event.data) for event in found if isinstance(event, Repaired) and event.data.final)
        # While services are upgraded one by one, the last event may be older in format than the monitor's own.
        latest = await entry_at(bus, names.EVENTS, events), await last_entry(bus, names.EVENTS, names.MONITOR)
        decoded = (decode_event(entry.payload) for entry in latest if entry)
        logformat = max((event.logformat for event in decoded if not isinstance(event, Undecodable)), default=1)
        return cls(bus, Extent(events=events, changes=changes, gaps=gaps), logformat)

    def events(self) -> AsyncIterator[list[Entry]]:
        return read(self.bus, names.EVENTS, until=self.extent.events)

    async def lines(self) -> AsyncIterator[list[Line]]:
        waiting: deque[tuple[int, Entry]] = deque()
        async with aclosing(read(self.bus, names.CHANGES, until=self.extent.changes)) as changes:

            async def refilled() -> bool:
                while (batch := await anext(changes, None)) == []:
                    pass
                waiting.extend((_cause(entry), entry) for entry in batch or ())
                return bool(batch)

            has_more = True
            async for events in self.events():
                lines: list[Line] = []
                for event in events:
                    lines.append(("events", event))
                    while waiting or (has_more and (has_more := await refilled())):
                        if waiting[0][0] > event.position:
                            break
                        lines.append(("changes", waiting.popleft()[1]))
                yield lines
            # Only a log that lost its tail has changes left over.
            while waiting or await refilled():
                yield [("changes", entry) for _, entry in waiting]
                waiting.clear()


def _cause(change: Entry) -> int:
    decoded = decode_change(change.payload)
    return decoded.data.caused_by if decoded else 0
