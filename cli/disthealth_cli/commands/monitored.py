"""Adding and removing sources, and waiting for the catalog service's word on them."""

import asyncio
from contextlib import suppress

from disthealth.errors import DisthealthError, SourceError
from disthealth_cli.reports.table import when
from disthealth_core.bus import asking
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.sources import READINGS, SOURCES, add_source, remove_source
from disthealth_core.messages.queries import DeclarationPage, Declared
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.text import counted, tidy

_PATIENCE_S = 30


async def add(bus: Bus, source: Source) -> str:
    """The service does the reading, since it may see other files and addresses than we do."""
    before = await SOURCES.get(bus, source.key)
    await add_source(bus, source)
    try:
        async with asyncio.timeout(_PATIENCE_S):
            reading = await next_reading(bus, source)
    except TimeoutError:
        return f"Added {source.location}. It has not been read yet: see `disthealth sources`."
    if reading.error is None:
        added = f"Added {source.location}: {counted(reading.distributions, 'distribution')}."
        return "\n".join([added, *_remarks(reading)])
    if (before is None or before.removed) and not await has_declarations(bus, source):
        await remove_source(bus, source)
    raise SourceError(reading.error)


async def remove(bus: Bus, source: Source) -> None:
    # After a restore, the log may know a source that the list does not.
    if not (await SOURCES.get(bus, source.key) or await has_declarations(bus, source)):
        raise DisthealthError(f"{source.location} is not monitored. `disthealth sources` lists what is.")
    await remove_source(bus, source)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while await SOURCES.get(bus, source.key):
                await asyncio.sleep(0.1)


async def next_reading(bus: Bus, source: Source) -> Reading:
    """The first reading that began after the source was last added."""

    async def fresh() -> Reading | None:
        listed, reading = await SOURCES.get(bus, source.key), await READINGS.get(bus, source.key)
        return reading if listed and reading and reading.added_at == listed.added_at else None

    while (reading := await persistently("read the settings", fresh)) is None:
        await asyncio.sleep(0.1)
    return reading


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
