"""Reading catalogues in tests. What they name under ships.example is only listed, never requested."""

from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.check.targets import sources_named
from disthealth_core.http.web import Web
from disthealth_core.settings import WebSettings

AT = "http://ships.example/"
PROTOCOL = "<https://www.w3.org/TR/sparql11-protocol/>"


async def read_whole(*places, endpoints=(), **limits):
    """The distributions by URL, and the warnings about the sources."""
    web, sources = Web(WebSettings(allow_private=True)), sources_named(places, endpoints)
    async with web, reading(web, sources, SourceLimits(**limits)) as catalogue:
        found = sorted(catalogue, key=lambda one: (one.declaration.url, one.declaration.media_type or ""))
        return found, catalogue.warnings


async def read(*places, **options):
    return [one.declaration for one in (await read_whole(*places, **options))[0]]


async def names(*places, **options):
    return [one.url.removeprefix(AT) for one in await read(*places, **options)]
