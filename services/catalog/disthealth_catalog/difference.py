"""How a reading differs from what the log holds for its source, and the events that make up for it.

Both sides may have millions of distributions, so both are taken a page at a time.
"""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth_catalog.catalogue import Catalogue
from disthealth_catalog.distributions import Distribution
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import append, last_position, stamp
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import Event, Registered, Withdrawal, Withdrawn, encode
from disthealth_core.messages.queries import DeclarationPage, Declared, Search, StatusPage
from disthealth_core.records.contacts import addresses_for, store_contacts
from disthealth_core.records.logins import KEYED_DESCRIPTIONS, KEYED_URLS, LOGINS

_EVENTS_AT_ONCE = 256
_SECRETS = (LOGINS, KEYED_URLS, KEYED_DESCRIPTIONS)
# Half of the largest message, so that a Status still has room for the rest.
_DECLARATION_BYTES = 500_000

T = TypeVar("T")


@dataclass
class Difference:
    source: str
    # How many distributions the log holds.
    logged: int = 0
    # The places in the catalogue of those that it holds just as they are declared now.
    unchanged: bytearray = field(default_factory=bytearray)
    # The ids of those that the reading lacks, and which of them have a password stored.
    missing: list[str] = field(default_factory=list)
    missing_with_login: list[str] = field(default_factory=list)
    # Those that it lacks only because a linked description could not be read.
    kept: list[str] = field(default_factory=list)


async def compare(bus: Bus, source: str, catalogue: Catalogue) -> Difference:
    difference = Difference(source, unchanged=bytearray(catalogue.last_place() + 1))
    position = await last_position(bus, names.EVENTS)
    query = Declared(source=source, at_least=position)
    while True:
        page = await asking.ask(bus, query, DeclarationPage)
        difference.logged += len(page.items)
        for logged in page.items:
            if found := catalogue.find(logged.id):
                difference.unchanged[found[0]] = fitted(found[1].declaration) == logged
                await _store_login(bus, found[1])
            elif not catalogue.failed_links.isdisjoint(logged.described_at):
                difference.kept.append(logged.id)
            else:
                difference.missing.append(logged.id)
                difference.missing_with_login += [logged.id] * bool(logged.has_login or logged.keyed_id)
        if page.next is None:
            return difference
        query = replace(query, cursor=page.next)


async def log_difference(bus: Bus, difference: Difference, catalogue: Catalogue, *, withdraws: bool) -> bool:
    """Bring the log in line with the catalogue, and tell whether that took any event."""
    # Before the events, so that whoever hears of a distribution can find its contacts and its password.
    staying = difference.kept if withdraws else difference.kept + difference.missing
    await _store_contacts(bus, difference.source, catalogue, staying)
    has_changed = False
    for some in catalogue.in_batches(_EVENTS_AT_ONCE, skipping=difference.unchanged):
        for one in some:
            await _store_login(bus, one)
        declarations = [fitted(one.declaration) for one in some]
        await _append(bus, [Registered(**stamp("catalog"), subject=one.id, data=one) for one in declarations])
        has_changed |= bool(some)
    if withdraws:
        withdrawal = Withdrawal(source=difference.source)
        for ids in _batches(difference.missing):
            await _append(bus, [Withdrawn(**stamp("catalog"), subject=one, data=withdrawal) for one in ids])
        await _delete_logins(bus, difference.missing_with_login)
    return has_changed or (withdraws and bool(difference.missing))


def fitted(declaration: Declaration) -> Declaration:
    """Thousands of datasets may share one endpoint."""
    fitted = declaration
    while len(fitted.datasets) > 50 and (size := len(encode(fitted))) > _DECLARATION_BYTES:
        kept = fitted.datasets[: int(len(fitted.datasets) * 0.95 * _DECLARATION_BYTES / size)]
        message = f"Only {len(kept):,} of its {len(declaration.datasets):,} datasets are listed."
        warnings = (*declaration.warnings, Notice(code="many-datasets", message=message))
        fitted = replace(declaration, datasets=kept, warnings=warnings)
    return fitted


async def _append(bus: Bus, events: list[Event]) -> None:
    await asyncio.gather(*(append(bus, event) for event in events), asyncio.sleep(0))


async def _store_contacts(bus: Bus, source: str, catalogue: Catalogue, staying: list[str]) -> None:
    # By id, so that a batch needs few of the store's keys.
    for ids in _batches(sorted(staying), 10_000):
        known = await addresses_for(bus, ((one, [source]) for one in ids))
        catalogue.add_contacts((one, *address) for one, addresses in known.items() for address in addresses)
    await store_contacts(bus, source, catalogue.contacts())


async def _store_login(bus: Bus, one: Distribution) -> None:
    for records, secret in zip(_SECRETS, (one.login, one.keyed_url, one.keyed_description), strict=True):
        if secret and await records.get(bus, one.declaration.id) != secret:
            await records.put(bus, one.declaration.id, secret)


async def _delete_logins(bus: Bus, distributions: list[str]) -> None:
    for distribution in distributions:
        still_there = Search(id=distribution, at_least=await last_position(bus, names.EVENTS))
        if not (await asking.ask(bus, still_there, StatusPage)).items:
            for records in _SECRETS:
                await records.delete(bus, distribution)


def _batches(items: Iterable[T], size: int = _EVENTS_AT_ONCE) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])
