"""A route, described once. The router enforces what is stated here, and the OpenAPI document repeats it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from disthealth_gateway.context import Gateway
from disthealth_gateway.responses import JSON

# Of distributions and webhooks. An id goes into a subject, where a dot or a star would mean something.
ID_PATTERN = "^[0-9a-f]{20}$"

# The third argument is the operation's `parameters` or `body`, checked; or else None.
Handler = Callable[[Gateway, Request, Any], Awaitable[Response]]


@dataclass(frozen=True)
class Operation:
    """The handler's name is the operation's id, and its docstring the description."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    handler: Handler
    parameters: type[Struct] | None = None
    body: type[Struct] | None = None
    # A body of another type than JSON is the handler's to read.
    other_bodies: tuple[str, ...] = ()
    gives: object = None
    media_type: str = JSON
    status: int = 200
    access: Literal["open", "token", "token-unless-public"] = "open"
    needs_bus: bool = True
    # Beyond those that follow from the fields above.
    refusals: Mapping[int, str] = field(default_factory=dict)
