"""The list of monitored sources. Commands and the gateway edit it; the catalog service acts on it."""

from datetime import UTC, datetime

from msgspec.structs import replace

from disthealth_core.bus.connection import Bus
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.store import Records

SOURCES = Records("source", Source)
READINGS = Records("reading", Reading)


async def add_source(bus: Bus, source: Source) -> None:
    """Adding a source again has it read again now."""
    await SOURCES.put(bus, source.key, replace(source, added_at=datetime.now(UTC)))


async def remove_source(bus: Bus, source: Source) -> None:
    await SOURCES.put(bus, source.key, replace(source, login=None, keyed_url=None, removed=True))


async def readings(bus: Bus) -> list[Reading]:
    """One for each source, also for those not read yet."""
    sources, known = await SOURCES.all(bus), await READINGS.all(bus)
    # Release 1.0.0 kept a key in the location. The catalog service is moving such a source to a name without it.
    shown = {key: one for key, one in sources.items() if not one.removed and not one.shows_its_key}
    found = (known.get(key) or Reading(location=one.location) for key, one in shown.items())
    return sorted(found, key=lambda reading: reading.location)
