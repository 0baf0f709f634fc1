"""The list of monitored sources. Commands and the gateway edit it; the catalog service acts on it.

Two URLs that differ only in a key may give different catalogues, so they are two sources. Neither is named with its
key: the first has the bare URL, and the next has that with `#key-2`.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from disthealth_core.bus.connection import Bus
from disthealth_core.messages.sources import Reading, Source, source_key
from disthealth_core.records.store import Records

SOURCES = Records("source", Source)
READINGS = Records("reading", Reading)


async def add_source(bus: Bus, named: Source) -> Source:
    """Gives it under its name. Adding a source again has it read again now."""
    while True:
        listed = {one.location: one for one in await _at_same_url(bus, named)}
        source = replace(_placed(named, listed), added_at=datetime.now(UTC))
        expected = listed.get(source.location)
        if await SOURCES.update(bus, source.key, _if_still(expected, source)) == expected:
            return source


async def remove_source(bus: Bus, source: Source) -> None:
    await SOURCES.put(bus, source.key, replace(source, login=None, keyed_url=None, removed=True))


async def listed_as(bus: Bus, named: Source, *, by_name_first: bool = True) -> Source | None:
    """The source that somebody means, by its name or by its URL with its keys. It may be waiting to be withdrawn."""
    listed = await _at_same_url(bus, named)
    by_name = [one for one in listed if one.location == named.location and not named.keyed_url]
    by_url = [one for one in listed if one.has_keys_of(named) and not (one.removed or named.is_numbered)]
    return next(iter(by_name + by_url if by_name_first else by_url + by_name), None)


async def with_other_keys(bus: Bus, source: Source) -> list[Source]:
    return [one for one in await _at_same_url(bus, source) if one.key != source.key and not one.removed]


async def readings(bus: Bus) -> list[Reading]:
    """One for each source, also for those not read yet."""
    sources, known = await SOURCES.all(bus), await READINGS.all(bus)
    # Earlier releases kept some keys in the location. The catalog service is moving such a source to a name without.
    shown = {key: one for key, one in sources.items() if not one.removed and not one.shows_its_key}
    found = (known.get(key) or Reading(location=one.location) for key, one in shown.items())
    return sorted(found, key=lambda reading: reading.location)


def _placed(named: Source, listed: dict[str, Source]) -> Source:
    live = {location: one for location, one in listed.items() if not one.removed}
    if named.is_numbered and named.location in live:
        return named if named.keyed_url or named.login else live[named.location]
    same = (location for location, one in live.items() if one.has_keys_of(named))
    free = (location for number in count(1) if (location := named.numbered(number)) not in live)
    return replace(named, location=next(same, None) or next(free))


def _if_still(expected: Source | None, new: Source) -> Callable[[Source | None], Source | None]:
    return lambda listed: new if listed == expected else listed


async def _at_same_url(bus: Bus, source: Source) -> list[Source]:
    first = source_key(source.url)
    numbered = [key for key in await SOURCES.keys(bus) if key.startswith(f"{first}-")] if source.is_url else []
    return [found for key in (first, *sorted(numbered)) if (found := await SOURCES.get(bus, key))]
