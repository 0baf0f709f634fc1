"""What the bus and the command line can do, over HTTP: report an import, probe now, add a source."""

from starlette.requests import Request
from starlette.responses import Response

from disthealth.documents import ImportOutcome
from disthealth.rule import Value
from disthealth_core.bus import asking, names, sources
from disthealth_core.bus.log import store
from disthealth_core.bus.selection import Text
from disthealth_core.messages.events import encode
from disthealth_core.messages.sources import Reading
from disthealth_gateway.context import PATIENCE_S, Gateway
from disthealth_gateway.inputs import visitable
from disthealth_gateway.operation import Operation
from disthealth_gateway.problems import ProblemError
from disthealth_gateway.responses import document


class Target(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: Text


class Accepted(Value, frozen=True, kw_only=True):
    """The work is queued. Its result shows in the changes."""

    detail: str


class Sources(Value, frozen=True, kw_only=True):
    items: list[Reading]


async def report_import(gateway: Gateway, request: Request, outcome: ImportOutcome) -> Response:
    """Report how an import went. An outcome for an unknown URL is accepted, and then set aside."""
    await store(gateway.bus, names.IMPORT_OUTCOME, encode(outcome))
    return _accepted("The outcome is stored.")


async def recheck(gateway: Gateway, request: Request, target: Target) -> Response:
    """Probe the distributions at a URL now."""
    if not await asking.recheck(gateway.bus, target.url, PATIENCE_S):
        raise ProblemError(404, "No monitored distribution has this URL.")
    return _accepted("It will be probed as soon as its host has room.")


async def add_source(gateway: Gateway, request: Request, target: Target) -> Response:
    """Monitor the catalogue at an http or https URL. Adding it again has it read again now."""
    await sources.add_source(gateway.bus, visitable(target.url, gateway.web))
    return _accepted("The source is added. GET /api/sources tells how reading it went.")


async def list_sources(gateway: Gateway, request: Request, _: None) -> Response:
    """The monitored sources, and how the last reading of each went."""
    async with gateway.log_readers:
        return document(Sources(items=await sources.readings(gateway.bus)))


def _accepted(detail: str) -> Response:
    return document(Accepted(detail=detail), 202)


OPERATIONS = (
    Operation(
        "POST", "/api/import-outcomes", report_import, body=ImportOutcome, gives=Accepted, status=202, access="token"
    ),
    Operation(
        "POST",
        "/api/recheck",
        recheck,
        body=Target,
        gives=Accepted,
        status=202,
        access="token",
        refusals={404: "The URL is not monitored."},
    ),
    Operation("POST", "/api/sources", add_source, body=Target, gives=Accepted, status=202, access="token"),
    Operation("GET", "/api/sources", list_sources, gives=Sources),
)
