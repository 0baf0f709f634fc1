"""Reading catalogues in tests. What they name under ships.example is only listed, never requested."""

from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.check.targets import sources_named
from disthealth_cli.commands import monitored
from disthealth_core.bus import asking, follow
from disthealth_core.bus.log import last_position
from disthealth_core.bus.names import EVENTS
from disthealth_core.http.web import Web
from disthealth_core.messages.events import decode_event
from disthealth_core.messages.queries import Search
from disthealth_core.records.contacts import addresses_for
from disthealth_core.records.sources import add_source
from disthealth_core.settings import WebSettings
from tests.support.samples import PREFIXES
from tests.support.site import Page

AT = "http://ships.example/"
PROTOCOL = "<https://www.w3.org/TR/sparql11-protocol/>"


async def read_whole(*places, endpoints=(), **limits):
    """The distributions by URL, and the warnings about the sources."""
    sources, web = sources_named(places, endpoints), Web(WebSettings(allow_private=True))
    async with web, reading(web, sources, SourceLimits(**{"max_wait_s": 0} | limits)) as catalogue:
        found = sorted(catalogue, key=lambda one: (one.declaration.url, one.declaration.media_type or ""))
        return found, catalogue.warnings


async def read(*places, **options):
    return [one.declaration for one in (await read_whole(*places, **options))[0]]


async def names(*places, **options):
    return [one.url.removeprefix(AT) for one in await read(*places, **options)]


def fleet(numbers, query=""):
    """A dataset for each number, with one dump and one contact."""
    sets = (
        f"<urn:{n}> dcat:contactPoint <mailto:{n}@ships.example>; void:dataDump <{AT}{n}{query}> ." for n in numbers
    )
    return Page((PREFIXES + "\n".join(sets)).encode())


async def read_again(bus, source):
    await add_source(bus, source)
    return await monitored.next_reading(bus, source)


async def statuses(bus):
    return [one async for one in asking.statuses(bus, Search(at_least=await last_position(bus, EVENTS)))]


async def monitored_names(bus):
    return [one.url.removeprefix(AT) for one in await statuses(bus)]


async def contacts(bus, known):
    found = await addresses_for(bus, [(one.id, one.sources) for one in known])
    return {one.url.removeprefix(AT): {address for address, _ in found[one.id]} for one in known if one.id in found}


async def events(bus, after=0):
    return [decode_event(entry.payload) async for batch in follow.read(bus, EVENTS, after) for entry in batch]
