"""The list of monitored sources. Commands and the gateway edit it; the catalog service acts on it."""

from datetime import UTC, datetime

from msgspec.structs import replace

from disthealth_core.bus.connection import Bus
from disthealth_core.bus.key_value import KeyValueStore
from disthealth_core.messages.sources import Reading, Source

SOURCES = KeyValueStore("source", Source)
READINGS = KeyValueStore("reading", Reading)


async def add_source(bus: Bus, source: Source) -> None:
    """Adding a source again has it read again now."""
    await SOURCES.put(bus, source.key, replace(source, added_at=datetime.now(UTC)))


async def remove_source(bus: Bus, source: Source) -> None:
    await SOURCES.put(bus, source.key, replace(source, login=None, removed=True))


async def readings(bus: Bus) -> list[Reading]:
    """One for each source, also for those not read yet."""
    sources, known = await SOURCES.all(bus), await READINGS.all(bus)
    found = (known.get(key) or Reading(location=one.location) for key, one in sources.items() if not one.removed)
    return sorted(found, key=lambda reading: reading.location)
