"""How a reading differs from what the log holds for its source, and the events that make up for it.

Both sides may have millions of distributions, so both are taken a page at a time.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeVar

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth_catalog.catalogue import Catalogue, DistributionTable
from disthealth_catalog.distributions import Distribution
from disthealth_catalog.withdrawals import Replacements, newly_placed, replacements
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.group_commit import MAX_BATCH
from disthealth_core.bus.log import append, last_position, stamp
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import Event, Registered, Withdrawal, Withdrawn, encode
from disthealth_core.messages.filters import dataset_key
from disthealth_core.messages.queries import DeclarationPage, Declared, Search
from disthealth_core.records.contacts import addresses_for, store_contacts
from disthealth_core.records.erased import ErasedSet
from disthealth_core.records.logins import KEYED_DESCRIPTIONS, KEYED_URLS, LOGINS
from disthealth_core.secrets import MASK

# How the log holds a distribution of the reading.
_NEW, _CHANGED, _SAME = range(3)
_SECRETS = (LOGINS, KEYED_URLS, KEYED_DESCRIPTIONS)
# Half of the largest message, so that a Status still has room for the rest.
_DECLARATION_BYTES = 500_000

T = TypeVar("T")


@dataclass
class Pushes:
    """What pushes have changed since a reading began. They are newer than it, so it leaves all of that alone."""

    datasets: set[str] = field(default_factory=set)
    distributions: set[str] = field(default_factory=set)
    # Held by a push while it compares and logs, and by a reading for each batch that it logs.
    logging: asyncio.Lock = field(default_factory=asyncio.Lock)

    def left_of(self, declared: Declaration) -> Declaration | None:
        if not self.datasets:
            return declared
        return None if declared.id in self.distributions else without_datasets(declared, self.datasets)


class Difference:
    def __init__(self, bus: Bus, source: str, catalogue: Catalogue, erased: ErasedSet, pushes: Pushes) -> None:
        self._bus, self._source, self._catalogue, self._erased, self._pushes = bus, source, catalogue, erased, pushes
        # By place in the catalogue.
        self._states = bytearray([_SAME]) + bytearray(catalogue.last_place())
        # How many distributions the log holds, and the ids of those that the reading lacks.
        self.logged, self._missing = 0, list[str]()
        self._with_secrets: set[str] = set()
        # Those that it lacks only because a link could not be read.
        self.kept: list[str] = []
        self._replacements = Replacements({}, set())

    @property
    def lost(self) -> list[str]:
        """Those of the missing that nothing has replaced."""
        replaced, pushed = self._replacements.replaced, self._pushes.distributions
        return [one for one in self._missing if one not in replaced and one not in pushed]

    async def compare(self, logged: AsyncIterable[list[Declaration]]) -> None:
        catalogue, any_moved = self._catalogue, False
        async for page in logged:
            self.logged += len(page)
            missing, moved, same = list[Declaration](), list[Declaration](), list[Distribution]()
            for old in page:
                if found := catalogue.find(old.id):
                    place, one = found
                    if fitted(one.declaration) == (replace(old, succeeds=None) if old.succeeds else old):
                        self._states[place] = _SAME
                        same.append(one)
                    else:
                        self._states[place] = _CHANGED
                        moved += filter(None, [newly_placed(old, one.declaration)])
                    if old.succeeds:
                        moved.append(replace(old, iris=(), datasets=()))
                elif _is_erased(old, self._erased):
                    self._note_missing(old)
                    self._replacements.replaced.add(old.id)
                elif catalogue.could_not_see(old):
                    self.kept.append(old.id)
                else:
                    self._note_missing(old)
                    missing.append(old)
            catalogue.set_aside(missing, moved)
            any_moved |= bool(moved)
            # A restored export has the events without the secrets.
            await self._store_secrets([one for one in same if one.declaration.id not in self._pushes.distributions])
        if self._missing and (any_moved or _NEW in self._states):
            successors, replaced = await asyncio.to_thread(self._find_replacements)
            self._replacements = Replacements(successors, replaced | self._replacements.replaced)

    def keep_what_is_logged(self) -> None:
        """Register only what the log lacks altogether, and withdraw nothing."""
        self._states = self._states.replace(bytes([_CHANGED]), bytes([_SAME]))
        self.kept, self._missing, self._replacements = self.kept + self._missing, [], Replacements({}, set())

    async def store_contacts(self, *, withdraws_lost: bool) -> None:
        """Before the events, so that whoever hears of a distribution can find its contacts."""
        async with self._pushes.logging:
            self._catalogue.drop_contacts(self._pushes.distributions)
            staying = chain(self.kept, self._pushes.distributions, () if withdraws_lost else self.lost)
            # By id, so that a batch needs few of the store's keys.
            for ids in batches(sorted(staying), 10_000):
                known = await addresses_for(self._bus, ((one, [self._source]) for one in ids))
                rows = ((one, *contact) for one, contacts in known.items() for contact in contacts)
                self._catalogue.add_contacts(row for row in rows if not self._erased.has_contact(row[1]))
            await store_contacts(self._bus, self._source, self._catalogue.contacts())

    async def log(self, *, withdraws_lost: bool) -> tuple[int, int]:
        """Tells how many it registered and withdrew. A successor comes before the withdrawal that names it."""
        pushes, (successors, replaced), registered, withdrawn = self._pushes, self._replacements, 0, 0
        predecessors = {new: old for old, new in sorted(successors.items(), reverse=True)}
        for some in batches(self._catalogue.at(self._places(_NEW, _CHANGED))):
            async with pushes.logging:
                left = [(one, declared) for one in some if (declared := pushes.left_of(one.declaration))]
                await self._store_secrets([one for one, _ in left])
                await self._append([self._registration(fitted(declared), predecessors) for _, declared in left])
            registered += len(left)
        for ids in batches(one for one in self._missing if withdraws_lost or one in replaced):
            async with pushes.logging:
                ids[:] = [one for one in ids if one not in pushes.distributions]
                await self._append([self._withdrawal(one, successors.get(one)) for one in ids])
                await self._delete_secrets(self._with_secrets.intersection(ids))
            withdrawn += len(ids)
        return registered, withdrawn

    def _note_missing(self, old: Declaration) -> None:
        self._missing.append(distribution := old.id)
        if old.has_login or old.keyed_id or MASK in (old.description_url or ""):
            self._with_secrets.add(distribution)

    def _places(self, *states: int) -> Iterator[int]:
        return (place for place, state in enumerate(self._states) if state in states)

    def _find_replacements(self) -> Replacements:
        """In a thread, since it may go through a million declarations several times."""
        with closing(DistributionTable(self._catalogue.path)) as table:

            def arrived() -> Iterator[Declaration]:
                yield from (one.declaration for one in table.at(new))
                yield from (one for one in table.moved() if not one.succeeds)

            new, missing = list(self._places(_NEW)), set(self._missing)
            # The service may have stopped between a successor's registration and its predecessor's withdrawal.
            known = {one.succeeds: one.id for one in table.moved() if one.succeeds and one.succeeds in missing}
            return replacements(table.missing, arrived, known, few_arrived=len(new) < len(missing))

    def _registration(self, declared: Declaration, predecessors: dict[str, str]) -> Registered:
        distribution = declared.id
        if (old := predecessors.get(distribution)) and old not in self._pushes.distributions:
            declared = replace(declared, succeeds=old)
        return Registered(**stamp("catalog"), subject=distribution, data=declared)

    def _withdrawal(self, distribution: str, successor: str | None) -> Withdrawn:
        data = Withdrawal(source=self._source, successor=successor)
        return Withdrawn(**stamp("catalog"), subject=distribution, data=data)

    async def _append(self, events: Sequence[Event]) -> None:
        await append(self._bus, *events)
        # Pushes may have left nothing to log of many batches in a row.
        await asyncio.sleep(0)

    async def _store_secrets(self, distributions: Sequence[Distribution]) -> None:
        async def store(one: Distribution) -> None:
            for records, secret in zip(_SECRETS, (one.login, one.keyed_url, one.keyed_description), strict=True):
                if secret and await records.get(self._bus, one.declaration.id) != secret:
                    await records.put(self._bus, one.declaration.id, secret)

        await asyncio.gather(
            *(store(one) for one in distributions if one.login or one.keyed_url or one.keyed_description)
        )

    async def _delete_secrets(self, ids: set[str]) -> None:
        """Unless another source still declares it."""
        if ids:
            search = Search(ids=tuple(ids), at_least=await last_position(self._bus, names.EVENTS))
            gone = ids - {status.id async for status in asking.statuses(self._bus, search)}
            await asyncio.gather(*(records.delete(self._bus, one) for one in gone for records in _SECRETS))


async def logged_for(bus: Bus, query: Declared) -> AsyncIterator[list[Declaration]]:
    """Pages of what the log holds by now."""
    async for page in asking.pages(
        bus, replace(query, at_least=await last_position(bus, names.EVENTS)), DeclarationPage
    ):
        yield page


def without_datasets(declared: Declaration, keys: Collection[str | None]) -> Declaration | None:
    """None when it had no others."""
    others = tuple(one for one in declared.datasets if dataset_key(one) not in keys)
    return replace(declared, datasets=others) if others or not declared.datasets else None


def fitted(declaration: Declaration) -> Declaration:
    """Thousands of datasets may share one endpoint."""
    fitted = declaration
    while len(fitted.datasets) > 50 and (size := len(encode(fitted))) > _DECLARATION_BYTES:
        kept = fitted.datasets[: int(len(fitted.datasets) * 0.95 * _DECLARATION_BYTES / size)]
        message = f"Only {len(kept):,} of its {len(declaration.datasets):,} datasets are listed."
        warnings = (*declaration.warnings, Notice(code="many-datasets", message=message))
        fitted = replace(declaration, datasets=kept, warnings=warnings)
    return fitted


def batches(items: Iterable[T], size: int = MAX_BATCH) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def _is_erased(declared: Declaration, erased: ErasedSet) -> bool:
    datasets = declared.datasets
    return erased.has_url(declared.url) or (
        bool(datasets) and all(erased.has_dataset(one.iri or "") for one in datasets)
    )
