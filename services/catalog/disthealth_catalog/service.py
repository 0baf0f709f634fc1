"""The catalog service on the bus: it reads each source every interval, and logs the difference."""

import asyncio
import logging
import time
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from disthealth.errors import SourceError
from disthealth_catalog.difference import compare, log_difference
from disthealth_catalog.doubt import Shrinkage, shrinkage_after
from disthealth_catalog.reader import reading
from disthealth_catalog.requests import answer_requests
from disthealth_catalog.settings import SourceLimits
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import until_restored
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.lease import Lease
from disthealth_core.http.web import Web
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.sources import READINGS, SOURCES, remove_source
from disthealth_core.records.store import Records
from disthealth_core.secrets import without_secrets
from disthealth_core.text import counted, tidy

_SOURCES_AT_ONCE = 2
_SOONEST_RETRY_S = 5.0
_SHRINKAGES = Records("shrinkage", Shrinkage)

log = logging.getLogger("disthealth.catalog")


async def run(bus: Bus, web: Web, limits: SourceLimits, interval_s: float) -> None:
    watcher = _SourceWatcher(bus.patient, web, limits, interval_s, asyncio.Semaphore(_SOURCES_AT_ONCE))
    async with asyncio.TaskGroup() as group:
        group.create_task(beat(bus, lambda: Heartbeat(service="catalog", instance=instance_name())))
        group.create_task(answer_requests(bus))
        await Lease(bus, "catalog").run(watcher.watch_all)


def rest_s(interval_s: float, last: Reading, elapsed_s: float) -> float:
    """How long to wait before the next reading, when `elapsed_s` have passed since the last one began."""
    wait_s = min(interval_s, max(interval_s / 24, _SOONEST_RETRY_S)) if last.error else interval_s
    return min(max(wait_s - elapsed_s, wait_s / 100), wait_s)


@dataclass
class _SourceWatcher:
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
                    watching[key] = group.create_task(self._attend(source))

    async def _attend(self, source: Source) -> None:
        """Whatever goes wrong with one source, the others go on."""
        work = self._forget if source.removed else self._rename if source.shows_its_key else self._watch
        while True:
            try:
                return await work(source)
            except Exception as error:
                shown = without_secrets(source.location)
                log.warning("Could not attend to %s, and will try again: %s", shown, tidy(repr(error)))
                await asyncio.sleep(_SOONEST_RETRY_S)

    async def _watch(self, source: Source) -> None:
        last = await READINGS.get(self.bus, source.key)
        last = last or Reading(location=source.location)
        if last.read_at and last.added_at == source.added_at:
            # Across a restart there is only the wall clock. However wrong it is, the rest stays within one interval.
            await asyncio.sleep(rest_s(self.interval_s, last, (datetime.now(UTC) - last.read_at).total_seconds()))
        while True:
            async with self.turns:
                started = time.monotonic()
                last = await self._read(source, last)
            await asyncio.sleep(rest_s(self.interval_s, last, time.monotonic() - started))

    async def _read(self, source: Source, before: Reading) -> Reading:
        started = datetime.now(UTC)
        shrinkage = await _SHRINKAGES.get(self.bus, source.key)
        try:
            result, after = await self._log_reading(source, before, shrinkage, started)
        except Exception as error:
            cause = str(error) if isinstance(error, SourceError) else f"Cannot read {source.location}: {error!r}."
            if cause != before.error:
                log.warning("%s Nothing is withdrawn.", tidy(cause, 3000))
            # A failed reading agrees with none.
            after = shrinkage and replace(shrinkage, readings=0)
            since = before.failing_since or started
            result = replace(before, read_at=started, error=tidy(cause, 3000), failing_since=since)
        if after != shrinkage:
            await self._store_shrinkage(source, after)
        result = replace(result, added_at=source.added_at, in_doubt=after.doubt if after else None)
        await READINGS.put(self.bus, source.key, result)
        return result

    async def _log_reading(
        self, source: Source, before: Reading, shrinkage: Shrinkage | None, started: datetime
    ) -> tuple[Reading, Shrinkage | None]:
        async with reading(self.web, [source], self.limits) as catalogue:
            await until_restored(self.bus)
            difference = await compare(self.bus, source.location, catalogue)
            after = shrinkage_after(shrinkage, difference.logged, difference.missing, started)
            has_changed = await log_difference(self.bus, difference, catalogue, withdraws=after is None)
            count, warnings = len(catalogue) + len(difference.kept), tuple(catalogue.warnings)
        if after:
            lacking = counted(after.missing, "distribution")
            log.warning("%s lacks %s, and is in doubt. Nothing is withdrawn yet.", source.location, lacking)
        elif has_changed or before.error or before.in_doubt or not before.read_at:
            log.info("%s declares %s.", source.location, counted(count, "distribution"))
        for warning in warnings:
            if warning not in before.warnings:
                log.warning("%s", warning.message)
        return Reading(location=source.location, read_at=started, distributions=count, warnings=warnings), after

    async def _store_shrinkage(self, source: Source, shrinkage: Shrinkage | None) -> None:
        if shrinkage:
            await _SHRINKAGES.put(self.bus, source.key, shrinkage)
        else:
            await _SHRINKAGES.delete(self.bus, source.key)

    async def _forget(self, source: Source) -> None:
        async with reading(self.web, [], self.limits) as nothing:
            await until_restored(self.bus)
            await log_difference(self.bus, await compare(self.bus, source.location, nothing), nothing, withdraws=True)
        log.info(
            "Removed %s.",
            f"the old name of {without_secrets(source.location)}" if source.shows_its_key else source.location,
        )
        await self._store_shrinkage(source, None)
        await READINGS.delete(self.bus, source.key)
        if await SOURCES.get(self.bus, source.key) == source:
            await SOURCES.delete(self.bus, source.key)

    async def _rename(self, old: Source) -> None:
        """Release 1.0.0 named a source with its key. That name goes once the new one declares the same."""
        new = replace(Source.at_url(old.location), login=old.login, is_endpoint=old.is_endpoint, added_at=old.added_at)
        await READINGS.delete(self.bus, old.key)
        if await SOURCES.get(self.bus, new.key) is None:
            await SOURCES.put(self.bus, new.key, new)
        while (listed := await SOURCES.get(self.bus, new.key)) and not listed.removed:
            if (last := await READINGS.get(self.bus, new.key)) and last.read_at and not last.error:
                break
            await asyncio.sleep(1)
        await remove_source(self.bus, old)
