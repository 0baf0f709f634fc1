"""The streams of the log as one sequence, in which each change and update follows the event that caused it."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from disthealth.errors import BusError, DisthealthError
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, entry_at, last_position, moment
from disthealth_core.bus.streams import own_streams, require_credentials
from disthealth_core.checkpoints import Checkpoint, Signer
from disthealth_core.messages.events import DECODING_ERRORS, Gap, gap_in
from disthealth_core.messages.queries import SignCheckpoint, SignedCheckpoint
from disthealth_core.records.signing import signer_of
from disthealth_core.text import counted

Stream = Literal["events", "changes", "updates"]
Line = tuple[Stream, Entry]
_ROLLUP_S = 0.5


class Span(Value, frozen=True, kw_only=True):
    """The changes and updates that a repair, recorded from position `start`, gave up explaining."""

    first_change: int
    last_change: int
    start: int
    first_update: int = 1
    last_update: int = 0

    @classmethod
    def of(cls, gap: Gap) -> "Span":
        return cls(**{name: getattr(gap, name) for name in cls.__struct_fields__})

    def covers(self, output: names.Output, sequence: int) -> bool:
        """What is stored there stays, unexplained."""
        first, last = self.numbers(output)
        return first <= sequence <= last

    def voids(self, output: names.Output, sequence: int, cause: int) -> bool:
        """What the events before the repair would give from its first number on was never published."""
        return cause < self.start and sequence >= self.numbers(output)[0]

    def numbers(self, output: names.Output) -> tuple[int, int]:
        return (self.first_change, self.last_change) if output == "changes" else (self.first_update, self.last_update)


class Extent(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The last positions, and the repairs, which an audit must know before it comes to them."""

    events: int
    changes: int
    updates: int = 0
    gaps: tuple[Span, ...] = ()

    @property
    def messages(self) -> int:
        return self.events + self.changes + self.updates

    def __str__(self) -> str:
        updates = f", {counted(self.updates, 'update')}" if self.updates else ""
        return f"{counted(self.events, 'event')}{updates} and {counted(self.changes, 'change')}"


class Other(NamedTuple):
    """What a backup holds beside the log: a message of another stream, a subscriber's place, or the token."""

    name: str
    entry: Entry


class Log(Protocol):
    @property
    def extent(self) -> Extent: ...

    def lines(self) -> AsyncIterator[list[Line]]: ...

    def events(self) -> AsyncIterator[list[Entry]]: ...


@dataclass(frozen=True)
class LiveLog:
    """The log as it was when it was opened, however the system goes on."""

    bus: Bus
    extent: Extent

    @classmethod
    async def open(cls, bus: Bus) -> "LiveLog":
        # In this order, everything that was published has its cause among the events.
        # What a release before 1.2 wrote has no stream of updates.
        streams, present = (*names.OUTPUTS.values(), names.EVENTS), await own_streams(bus)
        changes, updates, events = [await last_position(bus, one) if one in present else 0 for one in streams]
        repairs = read(bus, names.EVENTS, until=events, subject=names.GAP)
        found = [gap_in(entry.payload) async for batch in repairs for entry in batch]
        gaps = tuple(Span.of(gap) for gap in found if gap and gap.final)
        return cls(bus, Extent(events=events, changes=changes, updates=updates, gaps=gaps))

    async def sealed(self) -> tuple["LiveLog", SignedCheckpoint | Signer | None]:
        """The log up to a checkpoint of the rollup's; or else as it is, with the key to sign one, if we may have it."""
        with suppress(BusError):
            found = await ask(self.bus, SignCheckpoint(at_least=self.extent.events), SignedCheckpoint, _ROLLUP_S)
            later = await LiveLog.open(self.bus)
            # A repair in between would be among the events and not in the extent.
            if later.extent.gaps == self.extent.gaps:
                return LiveLog(self.bus, replace(self.extent, events=Checkpoint.parse(found.note).size)), found
        try:
            await require_credentials(self.bus)
        except DisthealthError:
            return self, None
        return self, await signer_of(self.bus)

    async def position_at(self, at: datetime) -> int:
        """That of the last event stored by then, found by bisection."""
        low, high = 0, self.extent.events
        while low < high:
            middle = await entry_at(self.bus, names.EVENTS, position := (low + high + 1) // 2)
            low, high = (position, high) if middle and moment(middle.stored_ns) <= at else (low, position - 1)
        return high

    def events(self) -> AsyncIterator[list[Entry]]:
        return read(self.bus, names.EVENTS, until=self.extent.events)

    async def lines(self) -> AsyncIterator[list[Line]]:
        async with AsyncExitStack() as stack:
            outputs = []
            for output, stream in names.OUTPUTS.items():
                batches = read(self.bus, stream, until=getattr(self.extent, output))
                outputs.append(_Output(output, await stack.enter_async_context(aclosing(batches))))
            async for events in self.events():
                lines: list[Line] = []
                for event in events:
                    lines.append(("events", event))
                    for one in outputs:
                        if one.next_cause <= event.position:
                            lines += await one.caused_by(event.position)
                yield lines
            # Only a log that lost its tail has any left over.
            yield [line for one in outputs for line in await one.caused_by(_NEVER - 1)]


class _Cause(Value, frozen=True):
    caused_by: int


class _Caused(Value, frozen=True):
    data: _Cause


_CAUSED = msgspec.json.Decoder(_Caused)
_NEVER = 2**63


class _Output:
    def __init__(self, name: names.Output, batches: AsyncGenerator[list[Entry], None]) -> None:
        self._name, self._batches = name, batches
        self._waiting: deque[tuple[int, Entry]] = deque()
        self.next_cause = 0

    async def caused_by(self, position: int) -> list[Line]:
        """The next ones, as far as events up to this position caused them."""
        lines: list[Line] = []
        while True:
            while not self._waiting and (batch := await anext(self._batches, None)) is not None:
                self._waiting.extend((cause_of(entry), entry) for entry in batch)
            self.next_cause = self._waiting[0][0] if self._waiting else _NEVER
            if self.next_cause > position:
                return lines
            lines.append((self._name, self._waiting.popleft()[1]))


def cause_of(published: Entry) -> int:
    try:
        return min(_CAUSED.decode(published.payload).data.caused_by, _NEVER - 1)
    except DECODING_ERRORS:
        return 0
