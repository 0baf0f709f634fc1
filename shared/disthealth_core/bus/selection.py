"""Which changes a subscriber wants."""

import asyncio
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from disthealth.documents import Change, Dataset
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_entry, last_position
from disthealth_core.messages.events import Registered, decode_event
from disthealth_core.messages.queries import Search, StatusPage, Text
from disthealth_core.urls import host_of, normal_url, url_key

_REMEMBERED = 4000
_PATIENCE_S = 2.0

ChangeState = Literal["usable", "unusable", "unknown", "withdrawn"]


class Selection(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All given filters must hold."""

    url: Annotated[Text | None, Meta(description="The distribution's URL.")] = None
    state: Annotated[ChangeState | None, Meta(description="The state that it changes to.")] = None
    dataset: Annotated[Text | None, Meta(description="The IRI of a dataset that declares it.")] = None
    publisher: Annotated[Text | None, Meta(description="A publisher's IRI, or its exact name.")] = None
    host: Annotated[Text | None, Meta(description="A host, as named in the summary.")] = None


def fits_change(selection: Selection, change: Change) -> bool:
    data = change.data
    return (
        selection.state in (None, data.current.state if data.current else "withdrawn")
        and (selection.url is None or url_key(normal_url(selection.url)) == url_key(data.url))
        and (selection.host is None or selection.host == host_of(data.url))
    )


def fits_datasets(selection: Selection, datasets: Sequence[Dataset], publisher_iris: Collection[str] = ()) -> bool:
    """`publisher_iris` are those that the publisher's name stood for earlier."""
    publishers = {None, *(one.publisher for one in datasets), *(one.publisher_iri for one in datasets)}
    return selection.dataset in {None, *(one.iri for one in datasets)} and (
        selection.publisher in publishers or not publishers.isdisjoint(publisher_iris)
    )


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

    async def wants(self, selection: Selection, change: Change, publisher_iris: Collection[str] = ()) -> bool:
        if not fits_change(selection, change):
            return False
        if selection.dataset is None and selection.publisher is None:
            return True
        return fits_datasets(selection, (await self.circumstances(change)).datasets, publisher_iris)

    async def circumstances(self, change: Change) -> Circumstances:
        """As they are now, or as they last were before a withdrawal."""
        key = change.subject, change.id
        if key not in self._known:
            async with self._looking:
                if key not in self._known:
                    self._known[key] = await self._look_up(change)
                    if len(self._known) > _REMEMBERED:
                        del self._known[next(iter(self._known))]
        return self._known[key]

    async def _look_up(self, change: Change) -> Circumstances:
        # The log may have lost the event that caused the change, and a rollup would wait for it in vain.
        at_least = min(change.data.caused_by, await last_position(self._bus, names.EVENTS))
        page = await ask(self._bus, Search(id=change.subject, at_least=at_least), StatusPage, _PATIENCE_S)
        if page.items:
            return Circumstances(page.items[0].datasets, page.items[0].problem, page.items[0].remedy)
        # The rollup lists nothing that is withdrawn, and its publisher must hear of just that.
        entry = await last_entry(self._bus, names.EVENTS, f"{names.EVENT}.{Registered.kind}.{change.subject}")
        event = decode_event(entry.payload) if entry else None
        return Circumstances(event.data.datasets if isinstance(event, Registered) else ())
