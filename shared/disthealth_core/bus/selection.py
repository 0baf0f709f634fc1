"""Which changes a subscriber wants."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from disthealth.documents import Dataset
from disthealth_core.bus import names
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_entry, last_position
from disthealth_core.messages.events import Published, Registered, decode_event
from disthealth_core.messages.filters import Selection, fits_dataset
from disthealth_core.messages.queries import Search, StatusPage

_REMEMBERED = 4000
_PATIENCE_S = 2.0


class Circumstances(NamedTuple):
    """What a change does not say about its distribution."""

    datasets: tuple[Dataset, ...] = ()
    problem: str | None = None
    remedy: str | None = None


class Selector:
    """A change does not name its datasets. They are looked up once, for all subscribers that need them."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._known: dict[tuple[str, str], Circumstances] = {}
        self._looking = asyncio.Lock()

    async def wants(self, selection: Selection, change: Published, publisher_iris: Collection[str] = ()) -> bool:
        if not selection.fits(change):
            return False
        if selection.dataset is None and selection.publisher is None:
            return True
        return any(fits_dataset(selection, one, publisher_iris) for one in (await self.circumstances(change)).datasets)

    async def circumstances(self, change: Published) -> Circumstances:
        """As they are now, or as they last were before a withdrawal."""
        key = change.subject, change.id
        if key not in self._known:
            async with self._looking:
                if key not in self._known:
                    self._known[key] = await self._look_up(change)
                    if len(self._known) > _REMEMBERED:
                        del self._known[next(iter(self._known))]
        return self._known[key]

    async def _look_up(self, change: Published) -> Circumstances:
        # The log may have lost the event that caused the change, and a rollup would wait for it in vain.
        at_least = min(change.data.caused_by, await last_position(self._bus, names.EVENTS))
        page = await ask(self._bus, Search(id=change.subject, at_least=at_least), StatusPage, _PATIENCE_S)
        if page.items:
            return Circumstances(page.items[0].datasets, page.items[0].problem, page.items[0].remedy)
        # The rollup lists nothing that is withdrawn, and its publisher must hear of just that.
        entry = await last_entry(self._bus, names.EVENTS, f"{names.EVENT}.{Registered.kind}.{change.subject}")
        event = decode_event(entry.payload) if entry else None
        return Circumstances(event.data.datasets if isinstance(event, Registered) else ())
