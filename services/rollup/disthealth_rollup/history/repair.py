"""Going on after the log lost its tail. Nothing is deleted: an event records what subscribers last heard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import asdict

from disthealth.errors import DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import LogRewoundError, read
from disthealth_core.bus.log import Entry, append_at, stamp
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Announced,
    Gap,
    Published,
    Repaired,
    decode_change,
    decode_event,
    encode,
)
from disthealth_rollup.changes import DivergedError, OutputStream, ReconnectedError, last_gap
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history.audit import Auditor
from disthealth_rollup.history.log import LiveLog, Span

_PART_BYTES = 500_000
_ATTEMPTS = 200


async def repair(bus: Bus, log: LiveLog, advance: Callable[[int], None]) -> tuple[Span, int] | None:
    """The gap that was recorded, and how many changes correct it; None when the log is sound."""
    auditor, heard, owed = Auditor(log.extent), _Heard(), list[Published]()
    async for lines in log.lines():
        for stream, entry in lines:
            given = auditor.take(stream, entry)
            owed += (one for one in given if one.data.sequence > getattr(log.extent, names.output_of(one)))
            if stream == "changes":
                heard.take(entry)
        advance(len(lines))
    difference, ledger = auditor.findings().difference, auditor.ledger
    earlier = await last_gap(bus)
    if difference is None and (earlier is None or earlier.final):
        return None
    # The gap must stand right after the last event that it takes into account, and probes go on meanwhile.
    for _ in range(_ATTEMPTS):
        async for batch in read(bus, names.EVENTS, ledger.position):
            for entry in batch:
                owed += ledger.apply(entry.position, decode_event(entry.payload))
        for output, comparison in auditor.outputs.items():
            if comparison.difference is None and (earlier is None or earlier.final):
                await _complete(bus, output, earlier, owed)
        owed.clear()
        async for batch in read(bus, names.CHANGES, heard.sequence):
            for entry in batch:
                heard.take(entry)
        odd_change = auditor.outputs["changes"].difference
        first = odd_change.change if odd_change else heard.sequence + 1
        updates, odd_update = (await LiveLog.open(bus)).extent.updates, auditor.outputs["updates"].difference
        span = Span(
            first_change=first,
            last_change=heard.sequence,
            start=ledger.position + 1,
            first_update=odd_update.change if odd_update else updates + 1,
            last_update=updates,
        )
        if await _record(bus, ledger, span, list(_in_parts(heard.at_odds_with(ledger)))):
            return span, ledger.sequence - heard.sequence
    raise DisthealthError("Events arrive too fast to record the gap. Stop the scheduler, and run repair again.")


async def _complete(bus: Bus, output: names.Output, earlier: Gap | None, owed: Sequence[Published]) -> None:
    """Store what a sound stream still lacks. A rollup may do so at any moment, so the gap must not declare it void."""
    stream = OutputStream(bus, output)
    # What we cannot store, no rollup can.
    with suppress(DivergedError, LogRewoundError, ReconnectedError):
        await stream.open(bus.unbroken_since, earlier)
        await stream.publish([one for one in owed if names.output_of(one) == output])


class _Heard:
    """What the stored changes last said about each distribution."""

    def __init__(self) -> None:
        self._last: dict[str, Announced] = {}
        self.sequence = 0

    def take(self, entry: Entry) -> None:
        self.sequence = entry.position
        if change := decode_change(entry.payload):
            data = change.data
            self._last[change.subject] = Announced(
                id=change.subject, url=data.url, media_type=data.media_type, kind=data.kind, usability=data.current
            )

    def at_odds_with(self, ledger: Ledger) -> Iterator[Announced]:
        for heard in self._last.values():
            record = ledger.records.get(heard.id)
            if heard.usability != (record.published if record else None):
                yield heard
        for record in ledger.records.values():
            if record.published and record.id not in self._last:
                declared = record.declaration
                yield Announced(id=record.id, url=declared.url, media_type=declared.media_type, kind=record.kind)


def _in_parts(announced: Iterator[Announced]) -> Iterator[tuple[Announced, ...]]:
    part: list[Announced] = []
    size = 0
    for one in announced:
        part.append(one)
        if (size := size + len(encode(one))) > _PART_BYTES:
            yield tuple(part)
            part, size = [], 0
    yield tuple(part)


async def _record(bus: Bus, ledger: Ledger, span: Span, parts: list[tuple[Announced, ...]]) -> bool:
    for number, part in enumerate(parts, 1):
        gap = Gap(
            **asdict(span),
            final=number == len(parts),
            sequence=span.last_change if number == 1 else ledger.sequence,
            announced=part,
        )
        event = Repaired(**stamp("repair"), subject=WHOLE_LOG, data=gap)
        if not await append_at(bus, ledger.position + 1, names.GAP, encode(event)):
            return False
        ledger.apply(ledger.position + 1, event)
    return True
