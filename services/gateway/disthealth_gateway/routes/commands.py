"""What the bus and the command line can do, over HTTP: report an import, probe now, add a source."""

from litestar import get, post
from litestar.params import JSONBody

from disthealth.documents import ImportOutcome
from disthealth.rule import Value
from disthealth_core.bus import asking, names
from disthealth_core.bus.log import store
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Text
from disthealth_core.messages.sources import Reading
from disthealth_core.records import sources
from disthealth_gateway.context import PATIENCE_S
from disthealth_gateway.inputs import GatewayRequest, token_guard, visitable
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
    await sources.add_source(request.gateway.bus, visitable(data.url, request.gateway.web))
    return Accepted(detail="The source is added. GET /api/sources tells how reading it went.")


@get("/api/sources")
async def list_sources(request: GatewayRequest) -> Sources:
    """The monitored sources, and how the last reading of each went."""
    async with request.gateway.log_readers:
        return Sources(items=await sources.readings(request.gateway.bus))


ROUTES = (report_import, recheck, add_source, list_sources)
