"""The catalog service on the bus: it reads each source every interval, takes pushes, and logs the difference."""

import asyncio
import logging
import math
import time
import zlib
from collections import defaultdict
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from disthealth.errors import SourceError
from disthealth.rule import Value
from disthealth_catalog import pushes, renaming
from disthealth_catalog.difference import Difference, Pushes, logged_for
from disthealth_catalog.downloads import Snapshot
from disthealth_catalog.reader import AccessRefusedError, Pushed, reading
from disthealth_catalog.requests import answer_on_sources, answering
from disthealth_catalog.settings import SourceLimits
from disthealth_catalog.withdrawals import Losses, losses_after
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import until_restored
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.lease import Lease
from disthealth_core.bus.log import Mark, entry_at, last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import Declared
from disthealth_core.messages.sources import PUSH_QUEUE_S, Push, PushResult, Reading, Source, SourceRequest
from disthealth_core.records import rechecks
from disthealth_core.records.erased import ErasedSet, erased
from disthealth_core.records.sources import READINGS, SOURCES, add_source, remove_source, with_other_keys
from disthealth_core.records.store import Records
from disthealth_core.secrets import masked, without_secrets
from disthealth_core.text import counted, tidy

_SOURCES_AT_ONCE = _PUSHES_AT_ONCE = 2
_SOONEST_RETRY_S = 5.0

log = logging.getLogger("disthealth.catalog")


class _Origin(Value, frozen=True):
    """What a push must know of the source's last reading."""

    base: str
    is_private: bool


_ORIGINS = Records("source-origin", _Origin)
_LOSSES = Records("shrinkage", Losses)


class _Logged(NamedTuple):
    """A reading that the log holds in full. It is kept in memory, since new settings or a new release may read more."""

    snapshot: Snapshot
    erased: ErasedSet
    last_event: Mark | None
    reading: Reading


@dataclass
class _Memory:
    """Of one source, for as long as this instance is the active one."""

    logged: _Logged | None = None
    pushes: Pushes = field(default_factory=Pushes)
    # Held for the whole of a push, a rename or a removal, which are counted.
    editing: asyncio.Lock = field(default_factory=asyncio.Lock)
    edits: int = 0
    # A reading is wanted at this time, apart from the regular ones.
    asked_for: datetime | None = None
    is_asked: asyncio.Event = field(default_factory=asyncio.Event)

    def note_edit(self) -> None:
        self.logged, self.edits = None, self.edits + 1

    def ask(self, due: datetime) -> None:
        self.asked_for = due
        self.is_asked.set()


async def run(bus: Bus, web: Web, limits: SourceLimits, interval_s: float) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(beat(bus, lambda: Heartbeat(service="catalog", instance=instance_name())))
        group.create_task(answering(bus, names.SOURCES, SourceRequest, partial(answer_on_sources, bus)))
        await Lease(bus, "catalog").run(lambda: _Active(bus.patient, web, limits, interval_s).run())


def rest_s(interval_s: float, last: Reading, elapsed_s: float) -> float:
    """How long to wait before the next reading, when `elapsed_s` have passed since the last one began."""
    wait_s = min(interval_s, max(interval_s / 24, _SOONEST_RETRY_S)) if last.error else interval_s
    return min(max(wait_s - elapsed_s, wait_s / 100), wait_s)


class _Active:
    def __init__(self, bus: Bus, web: Web, limits: SourceLimits, interval_s: float) -> None:
        self._bus, self._web, self._limits, self._interval_s = bus, web, limits, interval_s
        self._turns, self._push_turns = asyncio.Semaphore(_SOURCES_AT_ONCE), asyncio.Semaphore(_PUSHES_AT_ONCE)
        self._memories: defaultdict[str, _Memory] = defaultdict(_Memory)

    async def run(self) -> None:
        watching: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group, aclosing(SOURCES.watch(self._bus)) as updates:
            group.create_task(answering(self._bus, names.PUSH, Push, self._take))
            group.create_task(self._hear_rechecks())
            group.create_task(rechecks.keep_pruning(self._bus))
            async for key, source in updates:
                if previous := watching.pop(key, None):
                    previous.cancel()
                if source:
                    watching[key] = group.create_task(self._attend(source))

    async def _hear_rechecks(self) -> None:
        async with aclosing(rechecks.READINGS_ASKED.watch(self._bus)) as updates:
            async for key, due in updates:
                if due:
                    self._memories[key].ask(due)

    async def _attend(self, source: Source) -> None:
        """Whatever goes wrong with one source, the others go on."""
        work = self._forget if source.removed else self._rename if source.shows_its_key else self._watch
        while True:
            try:
                return await work(source)
            except Exception as error:
                shown = without_secrets(source.location)
                log.warning("Could not attend to %s, and will try again: %s", shown, masked(tidy(repr(error))))
                await asyncio.sleep(_SOONEST_RETRY_S)

    async def _watch(self, source: Source) -> None:
        last = await READINGS.get(self._bus, source.key) or Reading(location=source.location)
        due = time.monotonic()
        # One that only an earlier release has read may show keys in the log, and is read at once.
        if last.read_at and last.added_at == source.added_at and await _ORIGINS.get(self._bus, source.key):
            # Across a restart there is only the wall clock. However wrong it is, the rest stays within one interval.
            due += rest_s(self._interval_s, last, (datetime.now(UTC) - last.read_at).total_seconds())
        while True:
            await self._rest(self._memories[source.key], due, last)
            async with self._turns:
                is_regular = (started := time.monotonic()) >= due
                last = await self._read(source, last, is_regular=is_regular)
            following = (now := time.monotonic()) + rest_s(self._interval_s, last, now - started)
            due = following if is_regular else min(due, following)

    async def _rest(self, memory: _Memory, due: float, last: Reading) -> None:
        while True:
            memory.is_asked.clear()
            asked, asked_s = memory.asked_for, math.inf
            if asked and last.read_at and asked > last.read_at:
                asked_s = (asked - datetime.now(UTC)).total_seconds()
            if (wait_s := min(due - time.monotonic(), asked_s)) <= 0:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(memory.is_asked.wait(), wait_s)

    async def _read(self, source: Source, before: Reading, *, is_regular: bool) -> Reading:
        started, losses = datetime.now(UTC), await _LOSSES.get(self._bus, source.key)
        try:
            result, after = await self._log_reading(source, before, losses, started, counts=is_regular)
        except Exception as error:
            if isinstance(error, AccessRefusedError) and (newer := await renaming.with_new_key(self._bus, source)):
                await self._take_key(source, newer)
            cause = (
                str(error) if isinstance(error, SourceError) else masked(f"Cannot read {source.location}: {error!r}.")
            )
            if cause != before.error:
                log.warning("%s Nothing is withdrawn.", tidy(cause, 3000))
            # A failed reading agrees with none.
            after = losses and replace(losses, readings=0)
            result = replace(before, error=tidy(cause, 3000), failing_since=before.failing_since or started)
        if after != losses:
            await (_LOSSES.put(self._bus, source.key, after) if after else _LOSSES.delete(self._bus, source.key))
        result = replace(
            result, read_at=started, added_at=source.added_at, shrinkage=after.shrinkage if after else None
        )
        await READINGS.put(self._bus, source.key, result)
        if source.keyed_url and not result.error and before.added_at != source.added_at:
            # It may be the new key of one of these, which shows when that one is refused.
            for other in await with_other_keys(self._bus, source):
                self._memories[other.key].ask(datetime.now(UTC))
        return result

    async def _log_reading(
        self, source: Source, before: Reading, losses: Losses | None, started: datetime, *, counts: bool
    ) -> tuple[Reading, Losses | None]:
        bus, memory = self._bus, self._memories[source.key]
        async with memory.pushes.logging:
            memory.pushes.datasets, memory.pushes.distributions = set(), set()
        edits, erasures, logged = memory.edits, await erased(bus), memory.logged
        if logged and (logged.erased != erasures or not await _still_holds(bus, logged.last_event)):
            logged = None
        earlier = logged.snapshot if logged else Snapshot()
        async with reading(self._web, [source], self._limits, erased=erasures, earlier=earlier) as catalogue:
            if logged and catalogue.is_unchanged:
                if catalogue.snapshot and memory.edits == edits:
                    memory.logged = logged._replace(snapshot=catalogue.snapshot)
                return logged.reading, None
            memory.logged = None
            await until_restored(bus)
            origin = _Origin(catalogue.base or source.base, catalogue.is_private)
            if await _ORIGINS.get(bus, source.key) != origin:
                await _ORIGINS.put(bus, source.key, origin)
            difference = Difference(bus, source.location, catalogue, erasures, memory.pushes)
            await difference.compare(logged_for(bus, Declared(source=source.location)))
            after = losses_after(losses, difference.logged, difference.lost, started, counts=counts)
            await difference.store_contacts(withdraws_lost=after is None)
            has_changed = any(await difference.log(withdraws_lost=after is None))
            count, warnings = len(catalogue) + len(difference.kept), tuple(catalogue.warnings)
        result = Reading(location=source.location, distributions=count, warnings=warnings)
        last_event = await entry_at(bus, names.EVENTS, await last_position(bus, names.EVENTS))
        if catalogue.snapshot and after is None and memory.edits == edits:
            memory.logged = _Logged(catalogue.snapshot, erasures, Mark.of(last_event) if last_event else None, result)
        if after:
            lacking = counted(after.missing, "distribution")
            log.warning("%s suddenly lacks %s. They are not withdrawn yet.", source.location, lacking)
        elif has_changed or before.error or before.shrinkage or not before.read_at:
            log.info("%s declares %s.", source.location, counted(count, "distribution"))
        for warning in warnings:
            if warning not in before.warnings:
                log.warning("%s", warning.message)
        return result, after

    async def _take(self, push: Push) -> PushResult:
        """Those for one source are taken in the order in which they came."""
        bus, key, arrived = self._bus, Source(location=push.source).key, time.monotonic()
        async with (memory := self._memories[key]).editing, self._push_turns:
            if time.monotonic() - arrived > PUSH_QUEUE_S:
                return PushResult(refusal="busy")
            if (source := await SOURCES.get(bus, key)) is None or source.removed:
                return PushResult(refusal="unknown-source")
            erasures, edit = await erased(bus), pushes.Edit(filter(None, [push.removed_dataset]))
            try:
                if push.packed:
                    origin = await _ORIGINS.get(bus, key) or _Origin(source.base, is_private=False)
                    text = zlib.decompress(push.packed)
                    pushed = Pushed(source, text, push.media_type, push.charset, origin.base, origin.is_private)
                    edit = await pushes.edit_in(self._web, pushed, self._limits, erasures)
            except SourceError as error:
                return PushResult(refusal="unusable", error=str(error))
            await until_restored(bus)
            memory.note_edit()
            try:
                return await pushes.apply(bus, self._web, source.location, edit, erasures, memory.pushes)
            finally:
                # A reading may have begun meanwhile, and must not pass for one that the log holds in full.
                memory.note_edit()

    async def _forget(self, source: Source) -> None:
        bus, memory = self._bus, self._memories[source.key]
        async with memory.editing, reading(self._web, [], self._limits) as nothing:
            memory.note_edit()
            await until_restored(bus)
            difference = Difference(bus, source.location, nothing, ErasedSet(), Pushes())
            await difference.compare(logged_for(bus, Declared(source=source.location)))
            await difference.store_contacts(withdraws_lost=True)
            await difference.log(withdraws_lost=True)
        log.info("Removed %s%s.", "the old name of " * source.shows_its_key, without_secrets(source.location))
        for records in (_LOSSES, _ORIGINS, READINGS, rechecks.READINGS_ASKED):
            await records.delete(bus, source.key)
        await SOURCES.update(bus, source.key, lambda listed: None if listed == source else listed)

    async def _rename(self, old: Source) -> None:
        """Earlier releases left some keys in a source's name."""
        await READINGS.delete(self._bus, old.key)
        named = replace(Source.at_url(old.keyed_url or old.location), login=old.login, is_endpoint=old.is_endpoint)
        await self._move(old, await add_source(self._bus, named))

    async def _take_key(self, refused: Source, newer: Source) -> None:
        log.info("The key of %s is refused. It takes that of %s, which is the same.", refused.location, newer.location)
        await self._move(newer, refused)
        renewed = replace(refused, keyed_url=newer.keyed_url, login=newer.login, added_at=datetime.now(UTC))
        await SOURCES.update(self._bus, refused.key, lambda listed: renewed if listed == refused else listed)
        # That ends this task, and starts one with the new key.
        await asyncio.Future()

    async def _move(self, old: Source, new: Source) -> None:
        """The old name goes only when the new one declares all that it did, so nothing is withdrawn."""
        async with (memory := self._memories[new.key]).editing:
            if (listed := await SOURCES.get(self._bus, new.key)) and not listed.removed:
                await until_restored(self._bus)
                has_copied = await renaming.copy_declarations(self._bus, self._web, old, new, memory.pushes)
                memory.note_edit()
                if has_copied:
                    memory.ask(datetime.now(UTC))
        await remove_source(self._bus, old)


async def _still_holds(bus: Bus, event: Mark | None) -> bool:
    """A log that has lost its tail may lack what a reading logged."""
    found = await entry_at(bus, names.EVENTS, event.position) if event else None
    return (Mark.of(found) if found else None) == event
