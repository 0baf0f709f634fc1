"""Which changes a subscriber wants."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from disthealth.documents import Change, Dataset
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.asking import ask
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_entry
from disthealth_core.messages.events import Registered, decode_event
from disthealth_core.messages.queries import Search, StatusPage
from disthealth_core.urls import URL_CHARS, host_of, normal_url

_REMEMBERED = 4000
_PATIENCE_S = 2.0

Text = Annotated[str, Meta(min_length=1, max_length=URL_CHARS)]
ChangeState = Literal["usable", "unusable", "unknown", "withdrawn"]


class Selection(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All given filters must hold."""

    url: Annotated[Text | None, Meta(description="The distribution's URL.")] = None
    state: Annotated[ChangeState | None, Meta(description="The state that it changes to.")] = None
    dataset: Annotated[Text | None, Meta(description="The IRI of a dataset that declares it.")] = None
    publisher: Annotated[Text | None, Meta(description="A publisher, as named in the summary.")] = None
    host: Annotated[Text | None, Meta(description="A host, as named in the summary.")] = None


def fits_change(selection: Selection, change: Change) -> bool:
    data = change.data
    return (
        selection.state in (None, data.current.state if data.current else "withdrawn")
        and (selection.url is None or normal_url(selection.url) == data.url)
        and (selection.host is None or selection.host == host_of(data.url))
    )


def fits_datasets(selection: Selection, datasets: Sequence[Dataset]) -> bool:
    iris, publishers = {None, *(one.iri for one in datasets)}, {None, *(one.publisher for one in datasets)}
    return selection.dataset in iris and selection.publisher in publishers


class Selector:
    """A change does not name its datasets. They are looked up once, for all subscribers that filter on them."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._known: dict[tuple[str, str], tuple[Dataset, ...]] = {}
        self._looking = asyncio.Lock()

    async def wants(self, selection: Selection, change: Change) -> bool:
        if not fits_change(selection, change):
            return False
        if selection.dataset is None and selection.publisher is None:
            return True
        key = change.subject, change.id
        if key not in self._known:
            async with self._looking:
                if key not in self._known:
                    self._known[key] = await self._datasets_of(change.subject)
                    if len(self._known) > _REMEMBERED:
                        del self._known[next(iter(self._known))]
        return fits_datasets(selection, self._known[key])

    async def _datasets_of(self, distribution: str) -> tuple[Dataset, ...]:
        page = await ask(self._bus, Search(id=distribution), StatusPage, _PATIENCE_S)
        if page.items:
            return page.items[0].datasets
        # The rollup forgets what is withdrawn, and its publisher must hear of just that.
        entry = await last_entry(self._bus, names.EVENTS, f"{names.EVENT}.{Registered.kind}.{distribution}")
        event = decode_event(entry.payload) if entry else None
        return event.data.datasets if isinstance(event, Registered) else ()
