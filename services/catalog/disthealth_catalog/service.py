"""The catalog service on the bus: it reads each source every interval, and logs the difference."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.errors import SourceError
from disthealth_catalog.distributions import Distribution
from disthealth_catalog.reader import SourceLimits, read_source
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.key_value import LOGINS
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import append, last_position, stamp
from disthealth_core.bus.restoring import until_restored
from disthealth_core.bus.sources import READINGS, SOURCES
from disthealth_core.http.web import Web
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import Event, Registered, Withdrawal, Withdrawn, encode
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import Declared, Search, StatusPage
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.text import counted

_SOURCES_AT_ONCE = 2
_EVENTS_AT_ONCE = 256
# Half of the largest message, so that a Status still has room for the rest.
_DECLARATION_BYTES = 500_000

log = logging.getLogger("disthealth.catalog")


async def run(bus: Bus, web: Web, limits: SourceLimits, interval_s: float) -> None:
    watcher = _Watcher(bus, web, limits, interval_s, asyncio.Semaphore(_SOURCES_AT_ONCE))
    async with asyncio.TaskGroup() as group:
        group.create_task(beat(bus, lambda: Heartbeat(service="catalog", instance=instance_name())))
        await Lease(bus, "catalog").run(watcher.watch_all)


def difference(source: str, logged: Mapping[str, Declaration], declared: Mapping[str, Declaration]) -> Iterator[Event]:
    for distribution, declaration in declared.items():
        if logged.get(distribution) != declaration:
            yield Registered(**stamp("catalog"), subject=distribution, data=declaration)
    for distribution in logged.keys() - declared.keys():
        yield Withdrawn(**stamp("catalog"), subject=distribution, data=Withdrawal(source=source))


@dataclass
class _Watcher:
    bus: Bus
    web: Web
    limits: SourceLimits
    interval_s: float
    turns: asyncio.Semaphore

    async def watch_all(self) -> None:
        watching: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group, aclosing(SOURCES.watch(self.bus)) as updates:
            async for key, source in updates:
                if previous := watching.pop(key, None):
                    previous.cancel()
                if source:
                    watching[key] = group.create_task(self._forget(source) if source.removed else self._watch(source))

    async def _watch(self, source: Source) -> None:
        reading = await persistently("read the settings", lambda: READINGS.get(self.bus, source.key))
        reading = reading or Reading(location=source.location)
        if reading.read_at and reading.added_at == source.added_at:
            await self._rest_after(reading)
        while True:
            async with self.turns:
                reading = await self._read(source, reading)
            await self._rest_after(reading)

    async def _rest_after(self, reading: Reading) -> None:
        wait_s = min(self.interval_s, max(self.interval_s / 24, 5)) if reading.error else self.interval_s
        waited_s = (datetime.now(UTC) - reading.read_at).total_seconds() if reading.read_at else wait_s
        await asyncio.sleep(min(max(wait_s - waited_s, wait_s / 100), wait_s))

    async def _read(self, source: Source, before: Reading) -> Reading:
        started = datetime.now(UTC)
        try:
            distributions = await read_source(self.web, source, self.limits)
        except SourceError as error:
            if str(error) != before.error:
                log.warning("%s Nothing is withdrawn.", error)
            reading = replace(before, read_at=started, error=str(error), failing_since=before.failing_since or started)
        else:
            if await self._log(source, distributions) or before.error or not before.read_at:
                log.info("%s declares %s.", source.location, counted(len(distributions), "distribution"))
            reading = Reading(location=source.location, read_at=started, distributions=len(distributions))
        reading = replace(reading, added_at=source.added_at)
        await persistently("store a setting", lambda: READINGS.put(self.bus, source.key, reading))
        return reading

    async def _forget(self, source: Source) -> None:
        await self._log(source, [])
        log.info("Removed %s.", source.location)
        await persistently("store a setting", lambda: READINGS.delete(self.bus, source.key))
        if await persistently("read the settings", lambda: SOURCES.get(self.bus, source.key)) == source:
            await persistently("store a setting", lambda: SOURCES.delete(self.bus, source.key))

    async def _log(self, source: Source, distributions: list[Distribution]) -> bool:
        """Bring the log in line with what the source declares, and tell whether that took any event."""
        await until_restored(self.bus)
        logged = await persistently("ask the rollup", lambda: self._logged(source))
        declared = await asyncio.to_thread(_by_id, distributions)
        await persistently("store a password", lambda: self._store_logins(distributions))
        events, changed = difference(source.location, logged, declared), False
        while some := list(islice(events, _EVENTS_AT_ONCE)):
            await asyncio.gather(*(append(self.bus, event) for event in some))
            changed = True
        dropped = [key for key, one in logged.items() if one.has_login and key not in declared]
        await persistently("delete a password", lambda: self._delete_logins(dropped))
        return changed

    async def _logged(self, source: Source) -> dict[str, Declaration]:
        query = Declared(source=source.location, at_least=await last_position(self.bus, names.EVENTS))
        return {declaration.id: declaration async for declaration in asking.declarations(self.bus, query)}

    async def _store_logins(self, distributions: list[Distribution]) -> None:
        for one in distributions:
            if one.login and await LOGINS.get(self.bus, one.declaration.id) != one.login:
                await LOGINS.put(self.bus, one.declaration.id, one.login)

    async def _delete_logins(self, distributions: list[str]) -> None:
        for distribution in distributions:
            still_there = Search(id=distribution, at_least=await last_position(self.bus, names.EVENTS))
            if not (await asking.ask(self.bus, still_there, StatusPage)).items:
                await LOGINS.delete(self.bus, distribution)


def _by_id(distributions: list[Distribution]) -> dict[str, Declaration]:
    return {one.declaration.id: _fitted(one.declaration) for one in distributions}


def _fitted(declaration: Declaration) -> Declaration:
    """Thousands of datasets may share one endpoint."""
    fitted = declaration
    while len(fitted.datasets) > 50 and len(encode(fitted)) > _DECLARATION_BYTES:
        kept = fitted.datasets[: len(fitted.datasets) * 9 // 10]
        message = f"Only {len(kept):,} of its {len(declaration.datasets):,} datasets are listed."
        warnings = (*declaration.warnings, Notice(code="many-datasets", message=message))
        fitted = replace(declaration, datasets=kept, warnings=warnings)
    return fitted
