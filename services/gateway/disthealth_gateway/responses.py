"""The answers that are more than a JSON value: one that a browser may keep, a stream, and a page for people."""

from collections.abc import AsyncGenerator, Mapping
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader
from litestar import Response
from litestar.background_tasks import BackgroundTask
from litestar.response import Stream

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_gateway.inputs import GatewayRequest
from disthealth_gateway.server import Connection

JSON = "application/json"
HTML = "text/html"
_TEMPLATES = Environment(
    loader=PackageLoader("disthealth_gateway"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def encoded(json: bytes) -> Response[Any]:
    """Passes on what is JSON already."""
    return Response(json, media_type=JSON)


def revalidated(request: GatewayRequest, body: bytes, media_type: str) -> Response[Any]:
    """May be kept, but is asked for again at each use: a stale badge is worse than a slow one."""
    etag = f'"{sha256(body).hexdigest()[:20]}"'
    headers = {"etag": etag, "cache-control": "no-cache"}
    known = {tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")}
    if known & {etag, "*"}:
        return Response(b"", status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=media_type)


async def streamed(
    request: GatewayRequest,
    chunks: AsyncGenerator[bytes, None],
    media_type: str,
    headers: Mapping[str, str] | None = None,
) -> Response[Any]:
    """The headers wait for the first chunk, so until then `chunks` can still raise a problem."""
    connection: Connection = request.state.connection
    async with connection.while_open():
        first = await anext(chunks, b"")

    async def all_chunks() -> AsyncGenerator[bytes, None]:
        yield first
        if request.state.get("is_head"):
            return
        try:
            async for chunk in chunks:
                yield chunk
        except BUS_ERRORS:
            # It is too late for a status. A cut connection at least cannot pass for a whole answer.
            connection.transport.abort()
            await connection.lost.wait()

    async def close() -> None:
        await body.aclose()
        await chunks.aclose()

    body = all_chunks()
    # X-Accel-Buffering tells nginx to pass each chunk on at once.
    headers = {"x-accel-buffering": "no", **(headers or {})}
    return Stream(body, media_type=media_type, headers=headers, background=BackgroundTask(close))


def attachment(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}


def plain_page(request: GatewayRequest, title: str, *paragraphs: str, button: str = "", action: str = "") -> str:
    """For a person who followed a link to something other than the web page. The button posts to `action`."""
    # Relative, since a proxy may serve the gateway under a path.
    root = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
    template = _TEMPLATES.get_template("page.html")
    return template.render(root=root, title=title, paragraphs=paragraphs, button=button, action=action)
