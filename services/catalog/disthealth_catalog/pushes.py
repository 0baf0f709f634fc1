"""A portal's word on some of its datasets, which replaces what their source declared for them alone."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import replace as with_limits

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.errors import SourceError
from disthealth_catalog.difference import Difference, Pushes, batches, logged_for, without_datasets
from disthealth_catalog.distributions import Distribution, as_one
from disthealth_catalog.reader import Pushed, reading
from disthealth_catalog.settings import SourceLimits
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.filters import dataset_key, dataset_tag
from disthealth_core.messages.queries import MAX_PAGE, Declared, Search
from disthealth_core.messages.sources import PUSH_DATASETS, PUSH_DISTRIBUTIONS, PushResult
from disthealth_core.records.contacts import addresses_for, change_contacts
from disthealth_core.records.erased import ErasedSet
from disthealth_core.text import counted
from disthealth_core.urls import URL_CHARS

_UNPACKED_BYTES = 100_000_000


class Edit:
    """The datasets that a push describes, and all the distributions that they now have."""

    def __init__(self, datasets: Iterable[str], distributions: Iterable[Distribution] = ()) -> None:
        self.datasets, self.warnings = frozenset(datasets), list[Notice]()
        self.distributions: dict[str, Distribution] = {}
        strays = 0
        for one in distributions:
            # A service may serve other datasets too, which the push only names.
            if own := tuple(each for each in one.declaration.datasets if dataset_key(each) in self.datasets):
                self.distributions[one.declaration.id] = replace(
                    one, declaration=replace(one.declaration, datasets=own)
                )
            else:
                strays += 1
        if strays:
            message = f"It has {counted(strays, 'distribution')} of no dataset that it describes, which is left out."
            self.warnings.append(Notice(code="partial-source", message=message))


async def edit_in(web: Web, pushed: Pushed, limits: SourceLimits, erased: ErasedSet) -> Edit:
    """Raises SourceError for a description that cannot be used."""
    limits = with_limits(limits, max_bytes=min(limits.max_bytes, _UNPACKED_BYTES))
    async with reading(web, [pushed], limits, erased=erased) as catalogue:
        if len(catalogue.datasets) > PUSH_DATASETS or len(catalogue) > PUSH_DISTRIBUTIONS:
            raise SourceError(f"One push may hold {PUSH_DATASETS:,} datasets and {PUSH_DISTRIBUTIONS:,} distributions.")
        if "" in catalogue.datasets:
            raise SourceError("A dataset has neither an IRI nor a title, so it cannot be told which one it replaces.")
        if not catalogue.datasets:
            raise SourceError("It describes no dataset that may be monitored: give one a title or a distribution.")
        edit = Edit(catalogue.datasets, catalogue)
    edit.warnings += catalogue.warnings
    return edit


async def apply(bus: Bus, web: Web, source: str, edit: Edit, erased: ErasedSet, pushes: Pushes) -> PushResult:
    async with pushes.logging, reading(web, [], SourceLimits()) as catalogue:
        logged = await _logged(bus, source, edit)
        pushes.datasets |= edit.datasets
        pushes.distributions |= logged.keys() | edit.distributions.keys()
        contacts = await addresses_for(bus, ((one, [source]) for one in logged))
        # A URL that other datasets share stays theirs.
        shared = {key: rest for key, one in logged.items() if (rest := without_datasets(one, edit.datasets))}
        for key in dict.fromkeys((*edit.distributions, *shared)):
            parts = [edit.distributions[key]] if key in edit.distributions else []
            if rest := shared.get(key):
                tags = {"", *map(dataset_tag, rest.datasets)}
                addresses = tuple(contact for contact in contacts.get(key, ()) if contact[1] in tags)
                parts.append(Distribution(replace(rest, succeeds=None), addresses=addresses))
            catalogue.add([as_one(parts)])
        catalogue.finish()

        async def pages() -> AsyncIterator[list[Declaration]]:
            yield list(logged.values())

        difference = Difference(bus, source, catalogue, erased, Pushes())
        await difference.compare(pages())
        await change_contacts(bus, source, logged.keys() | edit.distributions.keys(), catalogue.contacts())
        _, withdrawn = await difference.log(withdraws_lost=True)
    return PushResult(
        ids=tuple(edit.distributions),
        new=tuple(one for one in edit.distributions if one not in logged),
        withdrawn=withdrawn,
        were_declared=bool(logged),
        position=await last_position(bus, names.EVENTS),
        warnings=tuple(edit.warnings),
    )


async def _logged(bus: Bus, source: str, edit: Edit) -> dict[str, Declaration]:
    """What the source declares for these datasets, and for others at the same ids."""
    found: dict[str, Declaration] = {}

    async def add(query: Declared) -> None:
        async for page in logged_for(bus, query):
            found.update((one.id, one) for one in page)

    for dataset in sorted(edit.datasets):
        await add(Declared(source=source, dataset=dataset[:URL_CHARS]))
    position = await last_position(bus, names.EVENTS)
    for ids in batches(edit.distributions.keys() - found.keys(), MAX_PAGE):
        async for status in asking.statuses(bus, Search(ids=tuple(ids), source=source, at_least=position)):
            await add(Declared(source=source, url=status.url))
    return {
        key: one
        for key, one in found.items()
        if key in edit.distributions or not edit.datasets.isdisjoint(map(dataset_key, one.datasets))
    }
