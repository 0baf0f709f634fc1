"""What the bus and the command line can do, over HTTP: report an import, probe now, add and remove a source."""

from litestar import delete, get, post
from litestar.params import JSONBody

from disthealth.documents import ImportOutcome
from disthealth.rule import Value
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import store
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Text
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records import sources
from disthealth_gateway.context import PATIENCE_S
from disthealth_gateway.inputs import GatewayRequest, QueryString, token_guard, visitable
from disthealth_gateway.problems import ProblemError


class UrlBody(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Text


class Accepted(Value, frozen=True, kw_only=True):
    """The work is queued. Its result shows in the changes."""

    detail: str


class Sources(Value, frozen=True, kw_only=True):
    items: list[Reading]


@post("/api/import-outcomes", status_code=202, guards=[token_guard])
async def report_import(request: GatewayRequest, data: JSONBody[ImportOutcome]) -> Accepted:
    """Report how an import went. An outcome for an unknown URL is accepted, and then set aside."""
    await store(request.gateway.bus, names.IMPORT_OUTCOME, encode(data))
    return Accepted(detail="The outcome is stored.")


@post("/api/recheck", status_code=202, guards=[token_guard], refusals={404: "The URL is not monitored."})
async def recheck(request: GatewayRequest, data: JSONBody[UrlBody]) -> Accepted:
    """Probe the distributions at a URL now."""
    if not await asking.recheck(request.gateway.bus, data.url, PATIENCE_S):
        raise ProblemError(404, "No monitored distribution has this URL.")
    return Accepted(detail="It will be probed as soon as its host has room.")


@post("/api/sources", status_code=202, guards=[token_guard])
async def add_source(request: GatewayRequest, data: JSONBody[UrlBody]) -> Accepted:
    """Monitor the catalogue at an http or https URL. Adding it again has it read again now."""
    source = await sources.add_source(request.gateway.bus, visitable(data.url, request.gateway.web))
    return Accepted(detail=f"{source.location} is added. GET /api/sources tells how reading it went.")


@delete("/api/sources", status_code=202, guards=[token_guard], refusals={404: "The source is not monitored."})
async def remove_source(request: GatewayRequest, query_string: QueryString[UrlBody]) -> Accepted:
    """Stop monitoring a source. What no other source declares is withdrawn."""
    source = await monitored_source(request.gateway.bus, query_string.url)
    await sources.remove_source(request.gateway.bus, source)
    return Accepted(detail=f"{source.location} is removed, and what it declared is being withdrawn.")


@get("/api/sources")
async def list_sources(request: GatewayRequest) -> Sources:
    """The monitored sources, and how the last reading of each went."""
    async with request.gateway.log_readers:
        return Sources(items=await sources.readings(request.gateway.bus))


async def monitored_source(bus: Bus, name: str) -> Source:
    """By its name, which may be a path, or by its URL with its keys."""
    named = url if (url := Source.at_url(name)).is_url else Source(location=name)
    if (listed := await sources.listed_as(bus, named)) is None or listed.removed:
        raise ProblemError(404, "This source is not monitored. GET /api/sources has the names of those that are.")
    return listed


ROUTES = (report_import, recheck, add_source, remove_source, list_sources)
