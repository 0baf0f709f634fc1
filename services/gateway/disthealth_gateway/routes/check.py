"""The strict path on a posted description, with each result sent as it comes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext, suppress
from typing import NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from disthealth.documents import Status, Summary
from disthealth.errors import DisthealthError
from disthealth.rule import Value
from disthealth_core.exports.summary import Counts, Traits
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.sources import Source
from disthealth_gateway.context import Gateway
from disthealth_gateway.inputs import body_of, has_token, visitable
from disthealth_gateway.operation import Operation
from disthealth_gateway.problems import Problem, ProblemError
from disthealth_gateway.responses import Streamed, Write
from disthealth_gateway.routes.commands import Target

JSON_LINES = "application/x-ndjson"


class Allowance(NamedTuple):
    body_bytes: int
    distributions: int
    seconds: float


PUBLIC = Allowance(body_bytes=1_000_000, distributions=100, seconds=120)
WITH_TOKEN = Allowance(body_bytes=10_000_000, distributions=20_000, seconds=3600)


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


async def check_description(gateway: Gateway, request: Request, _: None) -> Response:
    """Check a description in any supported syntax, or the one at `{"url": …}`. Gives one JSON value a line."""
    is_trusted = has_token(request, gateway.settings.token)
    allowance = WITH_TOKEN if is_trusted else PUBLIC
    subject = _subject_of(await body_of(request, allowance.body_bytes), gateway)
    client = request.client.host if request.client else ""

    async def produce(write: Write) -> None:
        with nullcontext() if is_trusted else gateway.admission.of(client, time.monotonic()):
            async with aclosing(gateway.check(subject)) as results:
                await _report(results, allowance, write)

    return Streamed(produce, JSON_LINES)


def _subject_of(body: bytes, gateway: Gateway) -> Source | bytes:
    if not body.strip():
        raise ProblemError(422, 'The body is empty. Post a description, or {"url": "https://…"}.')
    with suppress(*DECODING_ERRORS):
        return visitable(msgspec.json.decode(body, type=Target).url, gateway.web)
    return body


async def _report(results: AsyncGenerator[int | Status, None], allowance: Allowance, write: Write) -> None:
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
    await write(_line(CheckStarted(total=total)))
    try:
        while isinstance(status := await next_result(), Status):
            counts.add(Traits.of(status))
            await write(_line(CheckResult(status=status)))
    except ProblemError as error:
        await write(_line(CheckStopped(problem=error.problem)))
    else:
        await write(_line(CheckFinished(summary=counts.summary())))


def _line(progress: Value) -> bytes:
    return encode(progress) + b"\n"


OPERATIONS = (
    Operation(
        "POST",
        "/api/check",
        check_description,
        body=Target,
        other_bodies=("text/turtle", "text/plain"),
        gives=CheckStarted | CheckResult | CheckFinished | CheckStopped,
        media_type=JSON_LINES,
        access="token-unless-public",
        needs_bus=False,
        refusals={429: "Too many checks without the token. See `Retry-After`."},
    ),
)
