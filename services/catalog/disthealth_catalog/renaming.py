"""A source that goes on under another name, because its name held a key or because it has got a new key."""

from msgspec.structs import replace

from disthealth_catalog.difference import Difference, Pushes, logged_for
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.distributions import Distribution, disclosed
from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import last_position
from disthealth_core.http.web import Web
from disthealth_core.messages.queries import Declared, Search
from disthealth_core.messages.sources import Source
from disthealth_core.records.contacts import addresses_for
from disthealth_core.records.erased import erased
from disthealth_core.records.sources import READINGS, with_other_keys

# A catalogue goes on changing while its key is being replaced. As for a shrinkage, a fifth is too much.
_LEAST_SHARE_IN_COMMON = 0.8


async def with_new_key(bus: Bus, refused: Source) -> Source | None:
    """A source that was added later with another key, and gives the same catalogue. Any other stays apart."""
    newer = {
        one.location: one
        for one in await with_other_keys(bus, refused)
        if one.keyed_url and one.added_at and (refused.added_at is None or one.added_at > refused.added_at)
        if (last := await READINGS.get(bus, one.key)) and last.added_at == one.added_at and not last.error
    }
    total, shared = 0, dict.fromkeys(newer, 0)
    if newer:
        search = Search(source=refused.location, at_least=await last_position(bus, names.EVENTS))
        async for status in asking.statuses(bus, search):
            total += 1
            for location in shared.keys() & status.sources:
                shared[location] += 1
    same = [newer[location] for location, count in shared.items() if total and count >= _LEAST_SHARE_IN_COMMON * total]
    return same[0] if len(same) == 1 else None


async def copy_declarations(bus: Bus, web: Web, old: Source, new: Source, pushes: Pushes) -> bool:
    """Have `new` declare what `old` does and it does not yet, and tell whether there was any. It needs no reading."""
    erasures = await erased(bus)
    disclosure = Disclosure.of(new, True, erasures)
    async with reading(web, [], SourceLimits()) as catalogue:
        async for page in logged_for(bus, Declared(source=old.location)):
            contacts = await addresses_for(bus, ((one.id, [old.location]) for one in page))
            copies = (
                Distribution(
                    replace(
                        one, source=new.location, succeeds=None, datasets=tuple(map(disclosure.dataset, one.datasets))
                    ),
                    addresses=tuple(contacts.get(one.id, ())),
                )
                for one in page
            )
            catalogue.add(disclosed(copies, disclosure))
        catalogue.finish()
        difference = Difference(bus, new.location, catalogue, erasures, pushes)
        await difference.compare(logged_for(bus, Declared(source=new.location)))
        difference.keep_what_is_logged()
        await difference.store_contacts(withdraws_lost=False)
        return any(await difference.log(withdraws_lost=False))
