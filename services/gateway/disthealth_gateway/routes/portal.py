"""Hand in hand with a portal: it pushes its edits, and its publishers have their repairs checked."""

import asyncio
import math
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from litestar import delete, post, put
from msgspec import Meta
from nats.errors import NoRespondersError

from disthealth.documents import Notice, Status
from disthealth.rule import Value
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.messages.events import encode
from disthealth_core.messages.filters import Text
from disthealth_core.messages.jobs import Recheck
from disthealth_core.messages.queries import MAX_PAGE, Search, StatusPage
from disthealth_core.messages.sources import PUSH_BYTES, PUSH_QUEUE_S, Push, PushResult, Source
from disthealth_core.records import rechecks
from disthealth_core.text import in_bytes
from disthealth_gateway.context import PATIENCE_S
from disthealth_gateway.inputs import GatewayRequest, Id, QueryString, token_guard
from disthealth_gateway.problems import ProblemError, unavailable
from disthealth_gateway.routes.commands import Accepted, monitored_source

WAIT_S = 30.0
# In base64, this fits one message.
_PACKED_BYTES = 750_000
_ANSWER_S = PUSH_QUEUE_S + 20
# Another instance of the catalog service takes over within this time.
_TAKE_OVER_S = 6.0
_POLL_S = 0.2

_SourceName = Annotated[Text, Meta(description="A monitored source, as GET /api/sources names it.")]
_REFUSALS = {404: "The source is not monitored.", 503: "The catalog service is busy, or does not answer."}
_DESCRIPTION = {"schema": {"type": "string"}}
_REQUEST_BODY = {
    "required": True,
    "content": dict.fromkeys(("text/turtle", "application/rdf+xml", "application/json"), _DESCRIPTION),
}


class PushParameters(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: _SourceName
    wait: Annotated[bool, Meta(description=f"Answer when all are checked, or after {WAIT_S:g} s of checking.")] = False


class DatasetParameters(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: _SourceName
    iri: Annotated[Text, Meta(description="The dataset's IRI, or the `key` of one that has none.")]


class Pushed(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The edit is in the log. With `wait`, this is a page of the datasets' distributions."""

    items: Annotated[list[Status], Meta(description="Empty without `wait`.")]
    next: None = None
    total: Annotated[int, Meta(description="How many distributions the datasets now have.")]
    withdrawn: int
    pending: Annotated[int, Meta(description="How many have not been checked since the push.")]
    warnings: tuple[Notice, ...]


@put(
    "/api/datasets",
    status_code=200,
    guards=[token_guard],
    # It takes longer than other routes may, and keeps its own time.
    needs_bus=False,
    openapi={"requestBody": _REQUEST_BODY},
    refusals=_REFUSALS
    | {408: "The body came too slowly.", 413: "The body is too large.", 422: "The description cannot be used."},
)
async def push_datasets(request: GatewayRequest, query_string: QueryString[PushParameters]) -> Pushed:
    """Replace what a source declares for the datasets in a description, and check their distributions now."""
    bus, body = request.gateway.bus, await request.body_within(PUSH_BYTES)
    if not body.strip():
        raise ProblemError(422, "The body is empty. Send a description of one or more datasets.")
    if len(packed := await asyncio.to_thread(zlib.compress, body)) > _PACKED_BYTES:
        raise ProblemError(
            413, f"Compressed, the body is over the limit of {in_bytes(_PACKED_BYTES)}. Send it in parts."
        )
    source = await monitored_source(bus, query_string.source)
    media_type = request.content_type[0][:100]
    charset = request.content_type[1].get("charset", "")[:100] or None
    result = await _pushed(bus, Push(source=source.location, packed=packed, media_type=media_type, charset=charset))
    statuses, pending = [], len(result.ids)
    # The edit is stored, and stays so when the rollup or the scheduler is slow to follow.
    with suppress(*BUS_ERRORS):
        async with asyncio.timeout(WAIT_S):
            before = await _checks_of(bus, result) if query_string.wait else {}
            await _check_now(bus, result.ids, result.new)
            while query_string.wait and pending:
                await asyncio.sleep(_POLL_S + len(result.ids) / 2000)
                statuses = await _statuses(bus, result)
                pending = sum(_last_check(one) == before.get(one.id, (None, None)) for one in statuses)
    if query_string.wait and result.ids and not statuses:
        raise unavailable("The edit is stored, but the rollup or the scheduler does not answer. /healthz tells which.")
    return Pushed(
        items=statuses, total=len(result.ids), withdrawn=result.withdrawn, pending=pending, warnings=result.warnings
    )


@delete(
    "/api/datasets",
    status_code=200,
    guards=[token_guard],
    needs_bus=False,
    refusals=_REFUSALS | {404: "The source is not monitored, or declares no such dataset."},
)
async def remove_dataset(request: GatewayRequest, query_string: QueryString[DatasetParameters]) -> Pushed:
    """Withdraw what a source declares for one dataset."""
    source = await monitored_source(request.gateway.bus, query_string.source)
    result = await _pushed(request.gateway.bus, Push(source=source.location, removed_dataset=query_string.iri))
    if not result.were_declared:
        raise ProblemError(404, "The source declares no distribution for a dataset with this IRI.")
    return Pushed(items=[], total=0, withdrawn=result.withdrawn, pending=0, warnings=())


@post(
    "/api/distributions/{id:str}/recheck",
    status_code=202,
    security=[{}, {"token": []}],
    refusals={
        401: "The token is wrong, or is missing for a distribution that is neither failing nor unusable.",
        429: "It was asked for in the last five minutes, or too many others were. See `Retry-After`.",
    },
)
async def recheck_distribution(request: GatewayRequest, id: Id) -> Accepted:
    """Check a distribution now, and have its sources read again. For one that fails, this needs no token."""
    bus, now = request.gateway.bus, datetime.now(UTC)
    with suppress(ProblemError):
        await request.body_within(0)
    status = next(iter((await request.gateway.ask(Search(id=id), StatusPage)).items), None)
    if status is None:
        raise ProblemError(404, "No monitored distribution has this id.")
    is_failing = status.usability.state == "unusable" or bool(status.reachability and status.reachability.failing_since)
    if request.token == "wrong" or not is_failing:
        await request.require_token()
    if request.token == "none" and (wait := await rechecks.claim(bus, id, now)):
        seconds = math.ceil(wait.total_seconds())
        detail = f"A check was asked for a short while ago. Try again in {seconds} s, or use the access token."
        raise ProblemError(429, detail, {"Retry-After": str(seconds)})
    try:
        await _check_now(bus, (id,))
    except BUS_ERRORS:
        await rechecks.release(bus, id)
        raise
    for source in status.sources:
        await rechecks.ask_for_reading(bus, Source(location=source).key, now)
    return Accepted(detail="It will be checked as soon as its host has room.")


async def _pushed(bus: Bus, push: Push) -> PushResult:
    """It is sent again only when nobody heard it: a repeat could overtake a later push."""
    async with asyncio.timeout(_TAKE_OVER_S) as patience:
        while True:
            until = patience.when()
            with suppress(NoRespondersError):
                patience.reschedule(None)
                reply = await bus.nats.request(names.PUSH, encode(push), _ANSWER_S)
                break
            patience.reschedule(until)
            await asyncio.sleep(_POLL_S)
    result = msgspec.json.decode(reply.data, type=PushResult)
    match result.refusal:
        case "busy":
            raise unavailable("The catalog service is busy with earlier pushes. Nothing was changed.")
        case "unknown-source":
            raise ProblemError(404, "This source is no longer monitored.")
        case "unusable":
            raise ProblemError(422, result.error or "")
    return result


async def _check_now(bus: Bus, ids: tuple[str, ...], new: tuple[str, ...] = ()) -> None:
    # The scheduler passes over an id that it has not yet read in the log.
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            while new and await asking.next_check(bus, new[-1]) is None:
                await asyncio.sleep(0.02)
    if ids:
        await asking.request(bus, names.RECHECK, encode(Recheck(ids=ids)), "scheduler", PATIENCE_S)


async def _statuses(bus: Bus, result: PushResult) -> list[Status]:
    searches = (
        Search(ids=result.ids[start : start + MAX_PAGE], at_least=result.position)
        for start in range(0, len(result.ids), MAX_PAGE)
    )
    return [status for search in searches async for status in asking.statuses(bus, search)]


async def _checks_of(bus: Bus, result: PushResult) -> dict[str, tuple[Any, Any]]:
    """Of those that were there before. Comparing times would mean comparing machines' clocks."""
    new = set(result.new)
    return {status.id: _last_check(status) for status in await _statuses(bus, result) if status.id not in new}


def _last_check(status: Status) -> tuple[Any, Any]:
    probe = status.reachability
    return (probe.checked_at, probe.not_observed_since) if probe else (None, None)


ROUTES, DATASET_ROUTES = (recheck_distribution,), (push_datasets, remove_dataset)
