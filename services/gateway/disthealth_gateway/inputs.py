"""What a request brings: a token, parameters, a body, a URL to visit. Each is checked here or refused."""

import asyncio
import hmac
from contextlib import suppress
from functools import cache
from typing import TypeVar, get_origin, get_type_hints

import msgspec
from starlette.requests import ClientDisconnect, Request

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.guard import is_public
from disthealth_core.http.web import Web
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_core.messages.sources import Source
from disthealth_core.text import in_bytes
from disthealth_gateway.problems import ProblemError

JSON_BYTES = 256_000
BODY_S = 30.0

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)


def has_token(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    is_bearer = bool(token) and scheme.lower() == "bearer"
    return is_bearer and hmac.compare_digest(given.strip().encode("latin-1"), token.encode())


async def require_token(request: Request, token: str) -> None:
    if not has_token(request, token):
        with suppress(ProblemError):
            await body_of(request, 0)
        detail = "This needs the header `Authorization: Bearer` with the gateway's token."
        raise ProblemError(401, detail, {"WWW-Authenticate": "Bearer"})


def parameters_of(request: Request, shape: type[S]) -> S:
    given: dict[str, str | list[str]] = {}
    for name in request.query_params:
        values = request.query_params.getlist(name)
        given[name] = values if len(values) > 1 or name in _repeatable(shape) else values[0]
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ProblemError(400, f"Bad parameter: {error}. /openapi.json lists what is accepted.") from None


async def json_of(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await body_of(request, JSON_BYTES), type=shape)
    except msgspec.ValidationError as error:
        raise ProblemError(422, f"The body does not fit: {error}.") from None
    except DECODING_ERRORS as error:
        raise ProblemError(400, f"The body cannot be read as JSON: {error}.") from None


async def body_of(request: Request, limit: int) -> bytes:
    too_large = ProblemError(413, f"The body is over the limit of {in_bytes(limit)}.")
    if "expect" in request.headers and int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    try:
        async with asyncio.timeout(BODY_S):
            # The excess is read and dropped: a client that is cut off while it sends never sees the answer.
            async for chunk in request.stream():
                if (size := size + len(chunk)) <= limit:
                    chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        if size <= limit:
            raise ProblemError(408, f"The body did not arrive within {BODY_S:g} s.") from None
    if size > limit:
        raise too_large
    return b"".join(chunks)


def visitable(url: str, web: Web) -> Source:
    """Refuses early what is sure to fail. The guard proper acts on each connection, after DNS."""
    target = Source.at_url(url)
    if not target.is_url:
        raise ProblemError(422, "`url` must start with https:// or http://.")
    try:
        host = web.visit(target.location).url.host
    except RequestFailedError as failure:
        raise ProblemError(422, str(failure)) from None
    if not web.settings.allow_private and _is_plainly_private(host):
        raise ProblemError(422, f"{host} is not a public address. The gateway needs --allow-private to request it.")
    return target


def _is_plainly_private(host: str) -> bool:
    try:
        return not is_public(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


@cache
def _repeatable(shape: type[msgspec.Struct]) -> set[str]:
    fields = msgspec.structs.fields(shape)
    return {field.encode_name for field in fields if get_origin(get_type_hints(shape)[field.name]) is list}
