"""The strict path on a posted description, with each result sent as it comes."""

import asyncio
import re
import time
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, nullcontext, suppress
from typing import Annotated

import msgspec
from litestar import Response, post
from msgspec import Meta

from disthealth.documents import Notice, Status, Summary
from disthealth.errors import DisthealthError
from disthealth.rule import Value
from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.sources import Source
from disthealth_core.text import in_bytes
from disthealth_gateway.inputs import GatewayRequest, QueryString, visitable
from disthealth_gateway.problems import Problem, ProblemError
from disthealth_gateway.responses import streamed
from disthealth_gateway.routes.commands import UrlBody

JSON_LINES = "application/x-ndjson"
HEARTBEAT_S = 5.0


class Allowance(Value, frozen=True, kw_only=True):
    body_bytes: int
    distributions: int
    seconds: float
    deep: Annotated[bool, Meta(description="Whether whole files may be checked.")]


PUBLIC = Allowance(body_bytes=1_000_000, distributions=100, seconds=120, deep=False)
WITH_TOKEN = Allowance(body_bytes=10_000_000, distributions=20_000, seconds=3600, deep=True)

_REQUEST_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"$ref": "#/components/schemas/UrlBody"}},
        "text/turtle": {"schema": {"type": "string"}},
        "text/plain": {"schema": {"type": "string"}},
    },
}
_REFUSALS = {
    401: "The token is wrong, or is missing where it is needed.",
    408: "The body came too slowly.",
    413: "The body, or what it declares, is too large.",
    422: "The description cannot be read. The member `line` tells where, if that is known.",
    429: "Too many checks without the token. See `Retry-After`.",
}


class CheckParameters(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    deep: Annotated[bool, Meta(description="Download and parse whole files. This needs the token.")] = False
    heartbeat: Annotated[bool, Meta(description="Send a line of type `waiting` after each 5 s of silence.")] = False


class CheckStarted(Value, frozen=True, kw_only=True, tag="started"):
    """The description has been read: the distributions that it declares."""

    total: int
    urls: Annotated[list[str], Meta(description="One for each. A URL that is declared in two formats is there twice.")]
    deep: bool = False


class CheckResult(Value, frozen=True, kw_only=True, tag="result"):
    status: Status


class CheckWaiting(Value, frozen=True, kw_only=True, tag="waiting"):
    """The check goes on."""


class CheckFinished(Value, frozen=True, kw_only=True, tag="finished"):
    """The last line of a check that ran to its end."""

    summary: Summary
    skipped: Annotated[int, Meta(description="How many could not be checked. The result of each says why.")]
    warnings: Annotated[int, Meta(description="How many of the others have a warning.")]
    shallow: Annotated[int, Meta(description="How many verdicts rest on the start of a file alone.")]
    notices: Annotated[list[Notice], Meta(description="Warnings about the description as a whole.")]


class CheckStopped(Value, frozen=True, kw_only=True, tag="stopped"):
    """The last line of one that did not."""

    problem: Problem
    line: Annotated[int | None, Meta(description="Where the description cannot be read, if that is known.")] = None


CheckLine = CheckStarted | CheckResult | CheckWaiting | CheckFinished | CheckStopped


@post(
    "/api/check",
    status_code=200,
    media_type=JSON_LINES,
    stream_of=(CheckLine,),
    needs_bus=False,
    security=[{}, {"token": []}],
    openapi={"requestBody": _REQUEST_BODY},
    refusals=_REFUSALS,
)
async def check_description(request: GatewayRequest, query_string: QueryString[CheckParameters]) -> Response[str]:
    """Check a description in any supported syntax, or the one at `{"url": …}`. Gives one JSON value a line."""
    gateway, allowance, deep = request.gateway, allowance_of(request), query_string.deep
    if request.token == "wrong" or (deep and not allowance.deep) or not gateway.settings.public_check:
        await request.require_token()
    subject = _subject_of(await _body_of(request, allowance), request)

    async def check(tell: Callable[[CheckLine], None]) -> None:
        with nullcontext() if request.token == "valid" else gateway.admission.of(request.address, time.monotonic()):
            async with aclosing(gateway.check(subject, deep, request.token == "valid")) as results:
                await _report(results, allowance, deep, tell)

    return await streamed(request, _lines(check, HEARTBEAT_S if query_string.heartbeat else None), JSON_LINES)


def allowance_of(request: GatewayRequest) -> Allowance:
    return WITH_TOKEN if request.token == "valid" else PUBLIC


async def _body_of(request: GatewayRequest, allowance: Allowance) -> bytes:
    try:
        return await request.body_within(allowance.body_bytes)
    except ProblemError as error:
        if error.problem.status != 413:
            raise
        way_out = _way_out(allowance, in_bytes(WITH_TOKEN.body_bytes))
        raise ProblemError(413, f"{error.problem.detail} {way_out}") from None


def _way_out(allowance: Allowance, limit_with_token: str) -> str:
    lift = f"The access token lifts this limit to {limit_with_token}. " if allowance is PUBLIC else ""
    return f"{lift}The command `disthealth check` has no such limit."


def _subject_of(body: bytes, request: GatewayRequest) -> Source | bytes:
    if not body.strip():
        raise ProblemError(422, 'The body is empty. Post a description, or {"url": "https://…"}.')
    with suppress(*DECODING_ERRORS):
        url = msgspec.json.decode(body.removeprefix(BOM_UTF8), type=UrlBody).url
        return visitable(url, request.gateway.web, for_visitor=request.token != "valid")
    return body


async def _lines(
    check: Callable[[Callable[[CheckLine], None]], Coroutine[None, None, None]], heartbeat_s: float | None
) -> AsyncGenerator[bytes, None]:
    """The check has a task of its own. Litestar cancels a stream again at each await, so it could not clean up."""
    lines: asyncio.Queue[CheckLine | None] = asyncio.Queue()
    task = asyncio.create_task(check(lines.put_nowait))
    task.add_done_callback(lambda _: lines.put_nowait(None))

    async def next_line() -> CheckLine | None:
        try:
            async with asyncio.timeout(heartbeat_s):
                return await lines.get()
        except TimeoutError:
            return CheckWaiting()

    has_begun = False
    try:
        while (line := await next_line()) is not None:
            has_begun = True
            yield encode(line) + b"\n"
        await task
    except ProblemError as error:
        # Until the first line is sent, a problem can still have its own status.
        if not has_begun:
            raise
        yield encode(CheckStopped(problem=error.problem, line=error.members.get("line"))) + b"\n"
    finally:
        task.cancel()


async def _report(
    results: AsyncGenerator[list[str] | Status | Notice, None],
    allowance: Allowance,
    deep: bool,
    tell: Callable[[CheckLine], None],
) -> None:
    deadline = asyncio.get_running_loop().time() + allowance.seconds

    async def next_result() -> list[str] | Status | Notice | None:
        try:
            async with asyncio.timeout_at(deadline):
                return await anext(results, None)
        except TimeoutError:
            way_out = _way_out(allowance, f"{WITH_TOKEN.seconds:,g} s")
            raise ProblemError(422, f"The check reached its limit of {allowance.seconds:,g} s. {way_out}") from None
        except DisthealthError as error:
            line = re.search(r"\bline (\d{1,9})\b", str(error), re.IGNORECASE)
            raise ProblemError(422, str(error), members=line and {"line": int(line[1])}) from None

    urls = await next_result()
    assert isinstance(urls, list)
    if (total := len(urls)) > allowance.distributions:
        excess = f"The description declares {total:,} distributions, and the limit is {allowance.distributions:,}."
        raise ProblemError(413, f"{excess} {_way_out(allowance, f'{WITH_TOKEN.distributions:,}')}")
    tell(CheckStarted(total=total, urls=urls, deep=deep))
    found: list[Status | Notice] = []
    while isinstance(result := await next_result(), Status | Notice):
        found.append(result)
        if isinstance(result, Status):
            tell(CheckResult(status=result))
    tell(_finished(found))


def _finished(found: list[Status | Notice]) -> CheckFinished:
    statuses, counts = [one for one in found if isinstance(one, Status)], Counts()
    for status in statuses:
        counts.add(Traits.of(status))
    checked = [status for status in statuses if status.label != "unchecked"]
    return CheckFinished(
        summary=counts.summary(),
        skipped=len(statuses) - len(checked),
        warnings=sum(bool(status.warnings) for status in checked),
        shallow=sum(status.usability.shallow for status in checked),
        notices=[one for one in found if isinstance(one, Notice)],
    )


ROUTES = (check_description,)
