"""What a request brings: a token, parameters, a body, a URL to visit. Each is checked here or refused."""

import asyncio
import hmac
from codecs import BOM_UTF8
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, cast
from urllib.parse import parse_qs

import msgspec
from litestar import Request
from litestar.connection import ASGIConnection
from litestar.di import NamedDependency
from litestar.exceptions import InternalServerException
from litestar.handlers import BaseRouteHandler
from litestar.params import PathParameter, SkipValidation

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.guard import is_public
from disthealth_core.http.web import Web
from disthealth_core.messages.events import DECODING_ERRORS
from disthealth_core.messages.sources import Source
from disthealth_core.text import in_bytes
from disthealth_gateway.context import Gateway
from disthealth_gateway.problems import ProblemError

JSON_BYTES = 256_000
BODY_S = 30.0
# Of distributions and webhooks. An id goes into a subject, where a dot or a star would mean something.
ID_PATTERN = "^[0-9a-f]{20}$"

S = TypeVar("S", bound=msgspec.Struct)
# A handler's argument `query_string: QueryString[Shape]` is the whole query string as one struct. Litestar's own
# parameters would pass over a misspelt or repeated filter in silence.
QueryString: TypeAlias = NamedDependency[SkipValidation[S]]
Id = Annotated[str, PathParameter(pattern=ID_PATTERN)]
TokenState = Literal["none", "wrong", "valid"]


class GatewayRequest(Request[Any, Any, Any]):
    @property
    def gateway(self) -> Gateway:
        return cast(Gateway, self.app.state.gateway)

    @property
    def address(self) -> str:
        """The client's, also when a trusted proxy stands in between."""
        return self.client.host if self.client else ""

    @property
    def page_url(self) -> str:
        """Of the web page, for links in a feed or a report. It has no final slash."""
        return (self.gateway.settings.page_url() or str(self.base_url)).rstrip("/")

    @property
    def token(self) -> TokenState:
        scheme, _, given = self.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not given.strip():
            return "none"
        is_valid = hmac.compare_digest(given.strip().encode("latin-1"), (self.gateway.settings.token or "").encode())
        return "valid" if is_valid else "wrong"

    async def require_token(self) -> None:
        if self.token == "valid":
            return
        with suppress(ProblemError):
            await self.body_within(0)
        where = "The operator has it: it is the value of --token, or else the file `token` in the data folder."
        if self.token == "wrong":
            detail, challenge = "This is not the gateway's token.", 'Bearer error="invalid_token"'
        else:
            detail, challenge = "This needs the header `Authorization: Bearer` with the gateway's token.", "Bearer"
        raise ProblemError(401, f"{detail} {where}", {"WWW-Authenticate": challenge}, {"token": self.token})

    async def body(self) -> bytes:
        if not hasattr(self, "_received"):
            self._received = await self.body_within(JSON_BYTES)
        if not self._received:
            raise ProblemError(400, "The body is empty, and this route takes JSON.")
        return self._received

    async def json(self) -> Any:
        try:
            return msgspec.json.decode((await self.body()).removeprefix(BOM_UTF8))
        except DECODING_ERRORS as error:
            raise ProblemError(400, f"The body cannot be read as JSON: {error}.") from None

    async def body_within(self, limit: int) -> bytes:
        too_large = ProblemError(413, f"The body is over the limit of {in_bytes(limit)}.")
        if "expect" in self.headers and (self.content_length or 0) > limit:
            raise too_large
        chunks, size = [], 0
        try:
            async with asyncio.timeout(BODY_S):
                # The excess is read and dropped: a client that is cut off while it sends never sees the answer.
                async for chunk in self.stream():
                    if (size := size + len(chunk)) <= limit:
                        chunks.append(chunk)
        except (TimeoutError, InternalServerException):  # Litestar raises the second when the client has left.
            if size <= limit:
                raise ProblemError(408, f"The body did not arrive within {BODY_S:g} s.") from None
        if size > limit:
            raise too_large
        return b"".join(chunks)


async def token_guard(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    await cast(GatewayRequest, connection).require_token()


async def read_query_string(request: GatewayRequest) -> Any:
    shape = query_shape_of(request.route_handler)
    assert shape is not None
    given = parse_qs(request.scope["query_string"].decode(errors="replace"), keep_blank_values=True)
    values = {name: found if found[1:] or name in _repeatable(shape) else found[0] for name, found in given.items()}
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ProblemError(400, f"Bad parameter: {error}. /openapi.json lists what is accepted.") from None


def query_shape_of(handler: BaseRouteHandler) -> type[msgspec.Struct] | None:
    argument = handler.parsed_fn_signature.parameters.get("query_string")
    return argument.annotation if argument else None


def visitable(url: str, web: Web, *, for_visitor: bool = False) -> Source:
    """Refuses early what is sure to fail. The guard proper acts on each connection, after DNS."""
    target = Source.at_url(url)
    if not target.is_url:
        raise ProblemError(422, "`url` must start with https:// or http://.")
    try:
        host = web.visit(target.location).url.host or ""
    except RequestFailedError as failure:
        raise ProblemError(422, str(failure)) from None
    if for_visitor and _is_plainly_private(host):
        raise ProblemError(422, f"{host} is not a public address. A check without the token never requests one.")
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
    fields = msgspec.inspect.type_info(shape).fields  # type: ignore[attr-defined]
    return {
        one.encode_name
        for one in fields
        if isinstance(getattr(one.type, "type", one.type), msgspec.inspect.ListType | msgspec.inspect.VarTupleType)
    }
