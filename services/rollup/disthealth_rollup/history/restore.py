"""Loading an export into an empty system, each message at its old position and with its old time.

The first event says where the log will be whole, and the last is stored after everything else, so
services that are running wait for the end. An interrupted restore goes on where it stopped.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from disthealth.errors import ArchiveError, DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import Entry, append_at, entry_at, last_position
from disthealth_core.messages.events import decode_event
from disthealth_rollup.history import archive
from disthealth_rollup.history.log import Extent, Stream

_STREAMS: dict[Stream, tuple[str, str]] = {
    "events": (names.EVENTS, names.EVENT),
    "changes": (names.CHANGES, names.USABILITY),
    "updates": (names.UPDATES, names.UPDATE),
}
_IN_FLIGHT = 128


async def verified(path: Path, advance: Callable[[int], None]) -> tuple[Extent, Entry | None]:
    """Nothing is written until the whole archive is known to be sound. Gives its first event too."""
    first = None
    with archive.opened(path) as log:
        async for lines in log.lines():
            for stream, entry in lines:
                if not entry.subject.startswith(_STREAMS[stream][1] + ".") or entry.subject != "".join(
                    entry.subject.split()
                ):
                    raise ArchiveError(f"{path}: number {entry.position} of the {stream} has a foreign subject.")
                if stream == "events":
                    decode_event(entry.payload)  # it raises for an event from a newer format
                    first = first or entry
            advance(len(lines))
        return log.extent, first


async def restore(bus: Bus, path: Path, extent: Extent, first: Entry | None, advance: Callable[[int], None]) -> None:
    stored = {stream: await last_position(bus, name) for stream, (name, _) in _STREAMS.items()}
    if any(stored.values()) and not await _is_unfinished(bus, extent, first, stored["events"]):
        raise DisthealthError(
            f"The system on {bus.address} already holds {stored['events']:,} events, and restore never writes over "
            "data. Restore into a new folder with --data-dir, or into an empty broker."
        )
    last = []
    with archive.opened(path) as log:
        async for lines in log.lines():
            for stream in _STREAMS:
                entries = [entry for its, entry in lines if its == stream and entry.position > stored[stream]]
                if stream == "events" and entries and entries[-1].position == extent.events:
                    last.append(entries.pop())
                await _store(bus, stream, entries, extent)
            advance(len(lines))
    await _store(bus, "events", last, extent)


async def _is_unfinished(bus: Bus, extent: Extent, first: Entry | None, stored_events: int) -> bool:
    there = await entry_at(bus, names.EVENTS, 1)
    if there is None or first is None:
        return False
    return there.payload == first.payload and stored_events < there.restoring == extent.events


async def _store(bus: Bus, stream: Stream, entries: list[Entry], extent: Extent) -> None:
    async def put(entry: Entry) -> bool:
        headers = {names.STORED_HEADER: str(entry.stored_ns)}
        if stream == "events" and entry.position == 1:
            headers[names.RESTORING_HEADER] = str(extent.events)
        with suppress(*BUS_ERRORS):
            return await append_at(bus, entry.position, entry.subject, entry.payload, **headers)
        return False

    for start in range(0, len(entries), _IN_FLIGHT):
        some = entries[start : start + _IN_FLIGHT]
        for entry, is_stored in zip(some, await asyncio.gather(*map(put, some)), strict=True):
            if not (is_stored or await put(entry)):
                there = await entry_at(bus, _STREAMS[stream][0], entry.position)
                if there is None:
                    raise DisthealthError("The broker stopped taking messages. Run restore again to go on.")
                if there.payload != entry.payload:
                    raise DisthealthError("Something else wrote to the log. Restore into a system that has no sources.")
