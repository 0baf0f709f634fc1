"""Following a stream for good: the log into a cache file, or the news of any stream. Both outlast a lost tail."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import LogRewoundError, follow, until_restored
from disthealth_core.bus.log import Entry, Mark, entry_at, last_position
from disthealth_core.caches import STORAGE_ERRORS, CacheFile

# A crash costs only the reading again of what came after the last commit, and few commits write less.
_COMMIT_EVERY_S = 3.0
_TRY_DISK_EVERY_S = 10.0

log = logging.getLogger("disthealth.log")


class Events(NamedTuple):
    # Empty, each second, while nothing is new.
    entries: list[Entry]
    # With these, all that the log held at the start has been read.
    has_caught_up: bool


class News(NamedTuple):
    entries: list[Entry]
    # At the start, and after the stream has lost its tail: the position that the next entries follow.
    anew_from: int | None = None


class Every:
    """Due at once, and then after each interval."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._due_at = interval_s, time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        if now < self._due_at:
            return False
        self._due_at = now + self._interval_s
        return True


async def project(bus: Bus, file: CacheFile[Any], take_up: Callable[[], Awaitable[None]]) -> None:
    """For ever. `take_up` reads `events_after` into the file's database, and is called anew when that is replaced."""
    while True:
        await until_restored(bus)
        try:
            await take_up()
        except* LogRewoundError as errors:
            if isinstance(error := _first_of(errors), LogRewoundError) and error.position:
                log.warning("%s Reading the log from its start.", error)
            file.start_over()
        except* STORAGE_ERRORS as errors:
            file.recover(_first_of(errors))
            # An error that a new database does not cure must not take all of the processor.
            await asyncio.sleep(0.2)


async def events_after(
    bus: Bus, file: CacheFile[Any], mark: Mark | None, commit: Callable[[], Awaitable[None]]
) -> AsyncGenerator[Events, None]:
    """Commits now and then, between two batches. Ends when the database has moved from memory to its file."""
    end, has_caught_up = await last_position(bus.patient, names.EVENTS), False
    commits, disk_tries = Every(_COMMIT_EVERY_S), Every(_TRY_DISK_EVERY_S)
    disk_tries.is_due()
    async with aclosing(follow(bus, names.EVENTS, mark or 0)) as batches:
        async for batch in batches:
            # Restored events are not news, and must be taken at their own times.
            if batch and batch[0].restoring and (await until_restored(bus) or has_caught_up):
                raise LogRewoundError(names.EVENTS, 0)
            has_caught_up = has_caught_up or not batch or batch[-1].position >= end
            yield Events(batch, has_caught_up)
            wants_disk = has_caught_up and file.database.path is None and disk_tries.is_due()
            if commits.is_due() or not batch or wants_disk:
                await commit()
            if wants_disk and file.return_to_disk():
                return


async def news_of(bus: Bus, stream: str, after: int | None = None) -> AsyncGenerator[News, None]:
    """What comes after a position, or from now on. When the stream loses its tail, it goes on from the new end."""
    while True:
        start = await last_position(bus.patient, stream) if after is None else after
        last, after = await entry_at(bus.patient, stream, start), None
        yield News([], start)
        with suppress(LogRewoundError):
            async with aclosing(follow(bus, stream, Mark.of(last) if last else start)) as batches:
                async for batch in batches:
                    yield News(batch)


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
