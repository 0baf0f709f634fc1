"""Loading an export or a backup into an empty system, each message at its old position and with its old time.

The first event says where the log will be whole, and the last is stored after everything else, so
services that are running wait for the end. An interrupted restore goes on where it stopped.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from disthealth.errors import ArchiveError, DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.group_commit import Outgoing
from disthealth_core.bus.log import Entry, append_all_at, append_at, entry_at, last_position, takes_batches
from disthealth_core.messages.events import decode_event
from disthealth_rollup.history import archive
from disthealth_rollup.history.backup import put_back
from disthealth_rollup.history.log import Extent, Other, Stream

_STREAMS: dict[Stream, tuple[str, str]] = {
    "events": (names.EVENTS, names.EVENT),
    "changes": (names.CHANGES, names.USABILITY),
    "updates": (names.UPDATES, names.UPDATE),
}
_IN_FLIGHT = 128


class Verified(NamedTuple):
    path: Path
    extent: Extent
    first_event: Entry | None
    # None for an export.
    others: list[Other] | None


async def verified(path: Path, advance: Callable[[int], None]) -> Verified:
    """Nothing is written until the whole archive is known to be sound."""
    first = None
    with archive.opened(path) as log:
        async for lines in log.lines():
            for stream, entry in lines:
                name, subjects = _STREAMS[stream]
                is_own = entry.subject.startswith(subjects + ".") or entry.subject == names.erased_subject(name)
                if not is_own or entry.subject != "".join(entry.subject.split()):
                    raise ArchiveError(f"{path}: number {entry.position} of the {stream} has a foreign subject.")
                if stream == "events":
                    decode_event(entry.payload)  # it raises for an event from a newer format
                    first = first or entry
            advance(len(lines))
        return Verified(path, log.extent, first, log.others if log.is_backup else None)


async def restore(bus: Bus, source: Verified, advance: Callable[[int], None]) -> None:
    extent, stored = source.extent, {stream: await last_position(bus, name) for stream, (name, _) in _STREAMS.items()}
    if any(stored.values()) and not await _is_unfinished(bus, extent, source.first_event, stored["events"]):
        raise DisthealthError(
            f"The system on {bus.address} already holds {stored['events']:,} events, and restore never writes over "
            "data. Restore into a new folder with --data-dir, or into an empty broker."
        )
    last = []
    with archive.opened(source.path) as log:
        async for lines in log.lines():
            for stream in _STREAMS:
                entries = [entry for its, entry in lines if its == stream and entry.position > stored[stream]]
                if stream == "events" and entries and entries[-1].position == extent.events:
                    last.append(entries.pop())
                await _store(bus, stream, entries, extent)
            advance(len(lines))
    await put_back(bus, source.others or ())
    await _store(bus, "events", last, extent)


async def _is_unfinished(bus: Bus, extent: Extent, first: Entry | None, stored_events: int) -> bool:
    there = await entry_at(bus, names.EVENTS, 1)
    if there is None or first is None:
        return False
    return there.payload == first.payload and stored_events < there.restoring == extent.events


async def _store(bus: Bus, stream: Stream, entries: list[Entry], extent: Extent) -> None:
    def outgoing(entry: Entry) -> Outgoing:
        headers = {names.STORED_HEADER: str(entry.stored_ns)}
        if stream == "events" and entry.position == 1:
            headers[names.RESTORING_HEADER] = str(extent.events)
        return Outgoing(entry.subject, entry.payload, headers)

    async def put(entry: Entry) -> bool:
        with suppress(*BUS_ERRORS):
            return await append_at(bus, entry.position, entry.subject, entry.payload, **outgoing(entry).headers)
        return False

    name = _STREAMS[stream][0]
    with suppress(*BUS_ERRORS):
        is_batched = bool(entries) and await takes_batches(bus, name)
        if is_batched and await append_all_at(bus, name, entries[0].position, list(map(outgoing, entries))):
            return
    for start in range(0, len(entries), _IN_FLIGHT):
        some = entries[start : start + _IN_FLIGHT]
        for entry, is_stored in zip(some, await asyncio.gather(*map(put, some)), strict=True):
            if not (is_stored or await put(entry)):
                there = await entry_at(bus, name, entry.position)
                if there is None:
                    raise DisthealthError("The broker stopped taking messages. Run restore again to go on.")
                if there.payload != entry.payload:
                    raise DisthealthError("Something else wrote to the log. Restore into a system that has no sources.")
