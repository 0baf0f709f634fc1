"""The strict path on a posted description, with each result sent as it comes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext, suppress
from typing import NamedTuple

import msgspec
from litestar import Response, post

from disthealth.documents import Status, Summary
from disthealth.errors import DisthealthError
from disthealth.rule import Value
from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.sources import Source
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import GatewayRequest, visitable
from disthealth_gateway.problems import Problem, ProblemError
from disthealth_gateway.responses import streamed
from disthealth_gateway.routes.commands import Target

JSON_LINES = "application/x-ndjson"


class Allowance(NamedTuple):
    body_bytes: int
    distributions: int
    seconds: float


PUBLIC = Allowance(body_bytes=1_000_000, distributions=100, seconds=120)
WITH_TOKEN = Allowance(body_bytes=10_000_000, distributions=20_000, seconds=3600)


_REQUEST_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"$ref": "#/components/schemas/Target"}},
        "text/turtle": {"schema": {"type": "string"}},
        "text/plain": {"schema": {"type": "string"}},
    },
}
_REFUSALS = {
    401: "The token is wrong, or is missing where it is needed.",
    408: "The body came too slowly.",
    413: "The body, or what it declares, is too large.",
    422: "The description cannot be read.",
    429: "Too many checks without the token. See `Retry-After`.",
}


class CheckStarted(Value, frozen=True, kw_only=True, tag="started"):
    """The first line: how many distributions the description declares."""

    total: int


class CheckResult(Value, frozen=True, kw_only=True, tag="result"):
    status: Status


class CheckFinished(Value, frozen=True, kw_only=True, tag="finished"):
    """The last line of a check that ran to its end."""

    summary: Summary


class CheckStopped(Value, frozen=True, kw_only=True, tag="stopped"):
    """The last line of one that did not."""

    problem: Problem


@post(
    "/api/check",
    status_code=200,
    media_type=JSON_LINES,
    stream_of=CheckStarted | CheckResult | CheckFinished | CheckStopped,
    needs_bus=False,
    security=[{}, {"token": []}],
    openapi={"requestBody": _REQUEST_BODY},
    refusals=_REFUSALS,
)
async def check_description(request: GatewayRequest) -> Response[str]:
    """Check a description in any supported syntax, or the one at `{"url": …}`. Gives one JSON value a line."""
    if request.token == "wrong" or not request.gateway.settings.public_check:
        await request.require_token()
    is_trusted = request.token == "valid"
    allowance = WITH_TOKEN if is_trusted else PUBLIC
    subject = _subject_of(await request.body_within(allowance.body_bytes), request.gateway)

    async def lines() -> AsyncGenerator[bytes, None]:
        with nullcontext() if is_trusted else request.gateway.admission.of(request.address, time.monotonic()):
            async with aclosing(request.gateway.check(subject)) as results:
                async for line in _report(results, allowance):
                    yield line

    return await streamed(request, lines(), JSON_LINES)


def _subject_of(body: bytes, gateway: Gateway) -> Source | bytes:
    if not body.strip():
        raise ProblemError(422, 'The body is empty. Post a description, or {"url": "https://…"}.')
    with suppress(*DECODING_ERRORS):
        return visitable(msgspec.json.decode(body, type=Target).url, gateway.web)
    return body


async def _report(results: AsyncGenerator[int | Status, None], allowance: Allowance) -> AsyncGenerator[bytes, None]:
    deadline, counts = asyncio.get_running_loop().time() + allowance.seconds, Counts()

    async def next_result() -> int | Status | None:
        try:
            async with asyncio.timeout_at(deadline):
                return await anext(results, None)
        except TimeoutError:
            raise ProblemError(422, f"The check was stopped at its limit of {allowance.seconds:g} s.") from None
        except DisthealthError as error:
            raise ProblemError(422, str(error)) from None

    total = await next_result()
    assert isinstance(total, int)
    if total > allowance.distributions:
        limit = f"the limit here is {allowance.distributions:,}. `disthealth check` has none"
        raise ProblemError(413, f"The description declares {total:,} distributions, and {limit}.")
    yield _line(CheckStarted(total=total))
    try:
        while isinstance(status := await next_result(), Status):
            counts.add(Traits.of(status))
            yield _line(CheckResult(status=status))
    except ProblemError as error:
        yield _line(CheckStopped(problem=error.problem))
    else:
        yield _line(CheckFinished(summary=counts.summary()))


def _line(progress: Value) -> bytes:
    return encode(progress) + b"\n"


ROUTES = (check_description,)
