"""Who may be mailed about a distribution. The catalog service writes this, and the notifier reads it.

Addresses are personal data, so they are in the key-value bucket only, and never in the log or an export. They are kept
by the distribution's id, since a dataset may have no IRI. A key for each distribution would cost the broker far more
than the addresses do, so each source's contacts are spread over a few hundred keys by the start of the id.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby, islice, starmap, zip_longest

import msgspec

from disthealth.rule import Value
from disthealth_core.bus.connection import Bus
from disthealth_core.messages.events import encode
from disthealth_core.messages.sources import source_key
from disthealth_core.records.store import Records

# 256 keys a source. At two million distributions, one holds 300 kB of ids and tags.
_PREFIX_CHARS = 2
_KEYS_AT_ONCE = 8


class Contact(Value, frozen=True, array_like=True):
    """An address, and the distributions of the datasets that it is the contact for."""

    address: str
    distributions: tuple[str, ...]
    # For each of those, the `dataset_tag` of the dataset that names the address. Release 1.1.0 stored none.
    datasets: tuple[str, ...] = ()


_CONTACTS = Records("contacts", tuple[Contact, ...])
# The keys in use for each source, so that those which fall empty can be deleted.
_PREFIXES = Records("contact-keys", tuple[str, ...])


async def addresses_for(
    bus: Bus, distributions: Iterable[tuple[str, Iterable[str]]]
) -> dict[str, set[tuple[str, str]]]:
    """Each address with its dataset's tag, for distributions given as id and sources. One without any is left out."""
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    for distribution, sources in distributions:
        for source in sources:
            wanted[_key(source, distribution[:_PREFIX_CHARS])].add(distribution)
    found: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for key, ids in wanted.items():
        for distribution, address, tag in _rows(await _CONTACTS.get(bus, key) or ()):
            if distribution in ids:
                found[distribution].add((address, tag))
    return dict(found)


async def store_contacts(bus: Bus, source: str, rows: Iterable[tuple[str, str, str]]) -> None:
    """Replace a source's contacts by rows of a distribution's id, an address and a dataset's tag, sorted by id."""
    known, prefixes = set(await _PREFIXES.get(bus, source_key(source)) or ()), list[str]()

    async def store(prefix: str, contacts: tuple[Contact, ...]) -> None:
        if await _CONTACTS.get(bus, _key(source, prefix)) != contacts:
            await _CONTACTS.put(bus, _key(source, prefix), contacts)

    groups = _by_prefix(rows)
    while some := dict(islice(groups, _KEYS_AT_ONCE)):
        prefixes += some
        if not known.issuperset(some):
            # Noted first, so that a crash leaves no address that a later reading could not delete.
            known.update(some)
            await _PREFIXES.put(bus, source_key(source), tuple(sorted(known)))
        await asyncio.gather(*starmap(store, some.items()))
    if unused := known.difference(prefixes):
        for prefix in unused:
            await _CONTACTS.delete(bus, _key(source, prefix))
        await _PREFIXES.put(bus, source_key(source), tuple(prefixes))


async def change_contacts(bus: Bus, source: str, ids: Collection[str], rows: Iterable[tuple[str, str, str]]) -> None:
    """As `store_contacts`, for these distributions alone."""
    changed: dict[str, set[tuple[str, str, str]]] = {one[:_PREFIX_CHARS]: set() for one in ids}
    for row in rows:
        changed[row[0][:_PREFIX_CHARS]].add(row)
    known = set(await _PREFIXES.get(bus, source_key(source)) or ())
    if unknown := {prefix for prefix, new in changed.items() if new} - known:
        await _PREFIXES.put(bus, source_key(source), tuple(sorted(known | unknown)))
    for prefix in changed.keys() & (known | unknown):
        before = await _CONTACTS.get(bus, _key(source, prefix)) or ()
        others = {row for row in _rows(before) if row[0] not in ids}
        if (after := dict(_by_prefix(sorted(others | changed[prefix]))).get(prefix, ())) != before:
            await _CONTACTS.put(bus, _key(source, prefix), after)


def without_contacts(subject: str, record: bytes, goes: Callable[[str, str, str], bool]) -> bytes:
    """A stored record of any kind, without the rows of an id, an address and a tag that go."""
    if not subject.startswith(_CONTACTS.subject("")):
        return record
    rows = sorted(_rows(msgspec.json.decode(record, type=tuple[Contact, ...])))
    left = [row for row in rows if not goes(*row)]
    return record if left == rows else encode([one for _, contacts in _by_prefix(left) for one in contacts])


def _rows(contacts: Iterable[Contact]) -> Iterator[tuple[str, str, str]]:
    for contact in contacts:
        for distribution, tag in zip_longest(contact.distributions, contact.datasets, fillvalue=""):
            yield distribution, contact.address, tag


def _by_prefix(rows: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, tuple[Contact, ...]]]:
    for prefix, group in groupby(rows, key=lambda row: row[0][:_PREFIX_CHARS]):
        by_address: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for distribution, address, tag in group:
            by_address[address].append((distribution, tag))
        yield prefix, tuple(Contact(address, *zip(*own, strict=True)) for address, own in sorted(by_address.items()))


def _key(source: str, prefix: str) -> str:
    return f"{source_key(source)}-{prefix}"
