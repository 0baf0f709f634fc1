"""Adding and removing sources, and waiting for the catalog service's word on them."""

import asyncio
from contextlib import suppress

import msgspec

from disthealth.errors import DisthealthError, SourceError
from disthealth_cli.reports.table import when
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import DeclarationPage, Declared
from disthealth_core.messages.sources import Reading, Source, SourceAnswer, SourceRequest
from disthealth_core.text import counted, tidy

_PATIENCE_S = 30


async def add(bus: Bus, source: Source) -> str:
    """The service does the reading, since it may see other files and addresses than we do."""
    before = await _ask(bus, SourceRequest(action="add", source=source))
    try:
        async with asyncio.timeout(_PATIENCE_S):
            reading = await next_reading(bus, source)
    except TimeoutError:
        return f"Added {source.location}. It has not been read yet: see `disthealth sources`."
    if reading.error is None:
        added = f"Added {source.location}: {counted(reading.distributions, 'distribution')}."
        return "\n".join([added, *_remarks(reading)])
    if (before.was_removed or not before.was_listed) and not await has_declarations(bus, source):
        await _ask(bus, SourceRequest(action="remove", source=source))
    raise SourceError(reading.error)


async def remove(bus: Bus, source: Source) -> None:
    look = SourceRequest(action="look", source=source)
    # After an export is restored, the log may know a source that the list does not.
    if not ((await _ask(bus, look)).was_listed or await has_declarations(bus, source)):
        raise DisthealthError(f"{source.location} is not monitored. `disthealth sources` lists what is.")
    await _ask(bus, SourceRequest(action="remove", source=source))
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while (await _ask(bus, look)).was_listed:
                await asyncio.sleep(0.1)


async def next_reading(bus: Bus, source: Source) -> Reading:
    """The first reading that began after the source was last added."""
    while not (found := await _ask(bus.patient, SourceRequest(action="look", source=source))).readings:
        await asyncio.sleep(0.1)
    return found.readings[0]


async def readings(bus: Bus, patience_s: float = asking.PATIENCE_S) -> list[Reading]:
    found: list[Reading] = []
    after = ""
    while page := (await _ask(bus, SourceRequest(action="list", after=after), patience_s)).readings:
        found += page
        after = page[-1].location
    return found


async def _ask(bus: Bus, request: SourceRequest, patience_s: float = asking.PATIENCE_S) -> SourceAnswer:
    answer = await asking.request(bus, names.SOURCES, encode(request), "catalog service", patience_s)
    return msgspec.json.decode(answer, type=SourceAnswer)


async def has_declarations(bus: Bus, source: Source) -> bool:
    return bool((await asking.ask(bus, Declared(source=source.location), DeclarationPage)).items)


def in_words(reading: Reading) -> str:
    if reading.error and reading.failing_since:
        return f"✗ Source failing since {when(reading.failing_since)}. {reading.error} Nothing was withdrawn."
    if reading.read_at is None:
        return f"? {reading.location}: not read yet."
    read = f"{reading.location}: {counted(reading.distributions, 'distribution')}, read {when(reading.read_at)}."
    return "\n".join([f"{'?' if reading.in_doubt else '✓'} {read}", *_remarks(reading)])


def _remarks(reading: Reading) -> list[str]:
    remarks = [f"  Warning: {warning.message}" for warning in reading.warnings]
    if doubt := reading.in_doubt:
        remarks.append(
            f"  The source is in doubt since {when(doubt.since)}: it lacks {counted(doubt.missing, 'distribution')}. "
            f"They are withdrawn when {doubt.readings_needed} readings in a row agree ({doubt.readings} so far). "
            "`disthealth add` has it read again now."
        )
    return remarks


def unknown_url(url: str) -> DisthealthError:
    return DisthealthError(f"No monitored distribution has the URL {tidy(url)}. Try `disthealth status --search WORD`.")
