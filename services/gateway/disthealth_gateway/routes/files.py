"""What never changes while the gateway runs: the web page, the badge element and the two specifications."""

from collections.abc import Iterator
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from disthealth_core.messages.events import encode
from disthealth_gateway import asyncapi
from disthealth_gateway.context import Gateway
from disthealth_gateway.operation import Operation
from disthealth_gateway.responses import JSON, revalidated

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_PUBLIC_PATHS = {"index.html": "/", "badge.js": "/badge.js"}


def operations(openapi: object) -> Iterator[Operation]:
    yield _fixed("/openapi.json", encode(openapi), JSON)
    yield _fixed("/asyncapi.json", encode(asyncapi.describe()), JSON)
    for file in (files("disthealth_gateway") / "web").iterdir():
        if media_type := _TYPES.get(file.name.rpartition(".")[2]):
            yield _fixed(_PUBLIC_PATHS.get(file.name, f"/web/{file.name}"), file.read_bytes(), media_type)


def _fixed(path: str, content: bytes, media_type: str) -> Operation:
    async def get_file(gateway: Gateway, request: Request, _: None) -> Response:
        return revalidated(request, content, media_type)

    return Operation("GET", path, get_file, needs_bus=False)
