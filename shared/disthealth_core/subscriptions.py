"""One subscription to the changes, or to the updates, for every stream and webhook, and which of them each wants.

A reader is only a position: nothing is queued for it. One that is behind the recent changes is
served from the log, a page at a time, so every reader gets each change once and in order.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Collection, Iterable
from contextlib import aclosing
from typing import NamedTuple

from disthealth.documents import Dataset
from disthealth_core.bus import names
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, last_entry, last_position
from disthealth_core.bus.projection import news_of
from disthealth_core.messages.events import Published, Registered, decode_event, decode_published, encode, remains_of
from disthealth_core.messages.filters import Selection, fits_dataset
from disthealth_core.messages.queries import Search, StatusPage

KEPT = 2000
PAGE = 1000
# How often a waiting reader is woken, so that it can tell its client that the stream is alive.
NUDGE_S = 5.0
# The broker confirms each second that nothing is new.
_CURRENT_S = 4.0
_LOG_READERS = 4
# Waking a reader takes about this long. Pausing as long again leaves the loop to the rollup during a burst.
_PAUSE_PER_READER_S = 30e-6
_REPLICA_LAG_S = 1.0


class FeedItem(NamedTuple):
    position: int
    change: Published
    json: bytes


class Batch(NamedTuple):
    items: list[FeedItem]
    # Where to go on from.
    position: int


class Feed:
    def __init__(self, bus: Bus, stream: str = names.CHANGES) -> None:
        """`stream` is that of the changes, or that of the updates."""
        self._bus, self.stream = bus, stream
        # Holds every change after `_start`, up to `_head`.
        self._recent: list[FeedItem] = []
        self._start = self._head = 0
        self._moved, self._waiting = asyncio.Event(), 0
        self._arrived_at = self._confirmed_at = 0.0
        self._log_readers = asyncio.Semaphore(_LOG_READERS)

    @property
    def horizon(self) -> int:
        """The event behind a change that was just passed on. Who heard of it must not be told an older state."""
        is_news = self._recent and time.monotonic() - self._arrived_at < _REPLICA_LAG_S
        return self._recent[-1].change.data.caused_by if is_news else 0

    @property
    def is_current(self) -> bool:
        """Whether a change would be heard of now."""
        return time.monotonic() - self._confirmed_at < _CURRENT_S

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._nudge())
            await self._follow()

    async def after(self, position: int) -> Batch:
        """Waits for what follows a position, at most NUDGE_S. A position beyond the log's end becomes that end."""
        if position > self._head and (end := await last_position(self._bus, self.stream)) < position:
            return Batch([], end)
        if position < self._head:
            await asyncio.sleep(0)
        else:
            self._waiting += 1
            await self._moved.wait()
        if position < self._start:
            end = min(position + PAGE, self._start)
            return Batch(await self.stored(position, end), end)
        first = bisect_right(self._recent, position, key=lambda item: item.position)
        items = self._recent[first : first + PAGE]
        return Batch(items, items[-1].position if items else max(position, self._head))

    async def stored(self, after: int, until: int) -> list[FeedItem]:
        async with self._log_readers:
            batches = read(self._bus, self.stream, after, until=until)
            return [item async for batch in batches for item in _items(batch)]

    async def _follow(self) -> None:
        async with aclosing(news_of(self._bus, self.stream)) as news:
            async for batch, anew_from in news:
                if anew_from is not None:
                    self._recent, self._start, self._head = [], anew_from, anew_from
                    self._wake()
                self._confirmed_at = time.monotonic()
                if batch:
                    self._keep(batch)
                    await asyncio.sleep(self._wake() * _PAUSE_PER_READER_S)

    def _keep(self, batch: list[Entry]) -> None:
        self._recent += _items(batch)
        self._head, self._arrived_at = batch[-1].position, time.monotonic()
        if len(self._recent) > 2 * KEPT:
            self._start = self._recent[-KEPT - 1].position
            del self._recent[:-KEPT]

    async def _nudge(self) -> None:
        while True:
            await asyncio.sleep(NUDGE_S)
            self._wake()

    def _wake(self) -> int:
        woken, self._waiting = self._waiting, 0
        self._moved.set()
        self._moved.clear()
        return woken


def _items(entries: Iterable[Entry]) -> list[FeedItem]:
    # Encoded anew, so that it is one line whoever stored it.
    return [
        FeedItem(one.position, change, encode(change)) for one in entries if (change := decode_published(one.payload))
    ]


_REMEMBERED = 4000
_PATIENCE_S = 2.0


class ChangeContext(NamedTuple):
    """What a change does not say about its distribution."""

    datasets: tuple[Dataset, ...] = ()
    problem: str | None = None
    remedy: str | None = None


class Selector:
    """A change does not name its datasets. They are looked up once, for all subscribers that need them."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._known: dict[tuple[str, str], ChangeContext] = {}
        self._looking = asyncio.Lock()

    async def wants(self, selection: Selection, change: Published, publisher_iris: Collection[str] = ()) -> bool:
        if not selection.fits(change):
            return False
        if selection.dataset is None and selection.publisher is None:
            return True
        return any(fits_dataset(selection, one, publisher_iris) for one in (await self.context(change)).datasets)

    async def context(self, change: Published) -> ChangeContext:
        """As they are now, or as they last were before a withdrawal."""
        key = change.subject, change.id
        if key not in self._known:
            async with self._looking:
                if key not in self._known:
                    self._known[key] = await self._look_up(change)
                    if len(self._known) > _REMEMBERED:
                        del self._known[next(iter(self._known))]
        return self._known[key]

    async def _look_up(self, change: Published) -> ChangeContext:
        # The log may have lost the event that caused the change, and a rollup would wait for it in vain.
        at_least = min(change.data.caused_by, await last_position(self._bus, names.EVENTS))
        page = await ask(self._bus, Search(id=change.subject, at_least=at_least), StatusPage, _PATIENCE_S)
        if page.items:
            return ChangeContext(page.items[0].datasets, page.items[0].problem, page.items[0].remedy)
        # The rollup lists nothing that is withdrawn, and its publisher must hear of just that.
        entry = await last_entry(self._bus, names.EVENTS, f"{names.EVENT}.{Registered.kind}.{change.subject}")
        event = remains_of(decode_event(entry.payload)) if entry else None
        return ChangeContext(event.data.datasets if isinstance(event, Registered) else ())
