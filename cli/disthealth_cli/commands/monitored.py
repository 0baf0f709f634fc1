"""Adding and removing sources, and waiting for the catalog service's word on them."""

import asyncio
from contextlib import suppress

import msgspec

from disthealth.errors import BusError, DisthealthError, SourceError
from disthealth_cli.reports.table import when
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import encode
from disthealth_core.messages.queries import DeclarationPage, Declared, Search, StatusPage
from disthealth_core.messages.sources import Reading, Source, SourceAnswer, SourceRequest
from disthealth_core.text import counted, tidy

_PATIENCE_S = 30
_MOMENT_S = 3.0
_OTHER_KEY = (
    "  {} has another key, and stays a source of its own. If that key is refused and this is the same catalogue, "
    "it takes over this key."
)


async def add(bus: Bus, source: Source) -> str:
    """The service does the reading, since it may see other files and addresses than we do."""
    before = await _ask(bus, SourceRequest(action="add", source=source))
    try:
        async with asyncio.timeout(_PATIENCE_S):
            reading = await next_reading(bus, source)
    except TimeoutError:
        return f"Added {before.location}. It has not been read yet: see `disthealth sources`."
    if reading.error is None:
        added = f"Added {reading.location}: {counted(reading.distributions, 'distribution')}."
        is_second = reading.location != source.location and not before.was_listed
        return "\n".join([added, *[_OTHER_KEY.format(source.url)] * is_second, *_remarks(reading)])
    if (before.was_removed or not before.was_listed) and not await _has_declarations(bus, before.location):
        await _ask(bus, SourceRequest(action="remove", source=Source(location=before.location)))
    raise SourceError(reading.error)


async def remove(bus: Bus, source: Source) -> str:
    """Gives the name that it had."""
    is_listed = (await _ask(bus, SourceRequest(action="look", source=source))).was_listed
    # After an export is restored, the log may know a source that the list does not.
    if not (is_listed or (not source.keyed_url and await _has_declarations(bus, source.location))):
        with_key = " with this key" * bool(source.keyed_url)
        raise DisthealthError(f"{source.location} is not monitored{with_key}. `disthealth sources` lists what is.")
    name = (await _ask(bus, SourceRequest(action="remove", source=source))).location
    look = SourceRequest(action="look", source=Source(location=name))
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while (await _ask(bus, look)).was_removed:
                await asyncio.sleep(0.1)
    return name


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


async def readings_once_begun(bus: Bus) -> tuple[list[Reading], int]:
    """The readings, if a catalog service runs, and the position in the log that an answer should take in.

    Right after a first start, an empty answer would only mean that we asked a moment too soon. So while nothing is
    registered, this waits for a reading, but only for a moment: a large catalogue takes minutes.
    """
    known: list[Reading] = []
    with suppress(BusError):
        known = await readings(bus, patience_s=0.5)
    if not known or (await asking.ask(bus, Search(limit=1), StatusPage)).items:
        return known, 0
    with suppress(TimeoutError, BusError):
        async with asyncio.timeout(_MOMENT_S):
            while known and not any(one.read_at for one in known):
                await asyncio.sleep(0.1)
                known = await readings(bus)
            return known, await last_position(bus, names.EVENTS)
    return known, 0


async def _ask(bus: Bus, request: SourceRequest, patience_s: float = asking.PATIENCE_S) -> SourceAnswer:
    answer = await asking.request(bus, names.SOURCES, encode(request), "catalog service", patience_s)
    return msgspec.json.decode(answer, type=SourceAnswer)


async def _has_declarations(bus: Bus, source: str) -> bool:
    return bool((await asking.ask(bus, Declared(source=source, limit=1), DeclarationPage)).items)


def in_words(reading: Reading) -> str:
    if reading.error and reading.failing_since:
        return f"✗ Source failing since {when(reading.failing_since)}. {reading.error} Nothing was withdrawn."
    if reading.read_at is None:
        return f"? {reading.location}: not read yet."
    read = f"{reading.location}: {counted(reading.distributions, 'distribution')}, read {when(reading.read_at)}."
    return "\n".join([f"{'?' if reading.shrinkage else '✓'} {read}", *_remarks(reading)])


def _remarks(reading: Reading) -> list[str]:
    remarks = [f"  Warning: {warning.message}" for warning in reading.warnings]
    if shrinkage := reading.shrinkage:
        remarks.append(
            f"  The source is in doubt since {when(shrinkage.since)}: "
            f"it lacks {counted(shrinkage.missing, 'distribution')}. "
            f"They are withdrawn when {shrinkage.readings_needed} readings in a row agree "
            f"({shrinkage.readings} so far). `disthealth add` has it read again now."
        )
    return remarks


def unknown_url(url: str) -> DisthealthError:
    return DisthealthError(f"No monitored distribution has the URL {tidy(url)}. Try `disthealth status --search WORD`.")
