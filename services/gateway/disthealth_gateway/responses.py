"""The three ways to answer: a JSON document, something a browser may keep, and a stream."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from hashlib import sha256

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.messages.events import encode
from disthealth_gateway.server import Connection

JSON = "application/json"
# A client whose socket buffers stay full this long is dropped.
STALLED_S = 10.0

Write = Callable[[bytes], Awaitable[None]]


def document(value: object, status: int = 200) -> Response:
    """Bytes are taken to be JSON already."""
    return Response(value if isinstance(value, bytes) else encode(value), status, {"Cache-Control": "no-store"}, JSON)


def revalidated(request: Request, body: bytes, media_type: str) -> Response:
    """May be kept, but is asked for again at each use: a stale badge is worse than a slow one."""
    etag = f'"{sha256(body).hexdigest()[:20]}"'
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    known = {tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")}
    return Response(None, 304, headers) if known & {etag, "*"} else Response(body, 200, headers, media_type)


class _HeadSentError(Exception):
    """A HEAD request has all that it asked for."""


class Streamed(Response):
    """What `produce` writes. It runs in the request's task, and is cancelled when the client leaves or stalls.

    The headers go with the first write, so until then it can still raise a problem.
    """

    def __init__(
        self, produce: Callable[[Write], Awaitable[None]], media_type: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self._produce, self._started, self.media_type, self.status_code = produce, False, media_type, 200
        # The second tells nginx to pass each write on at once.
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no", **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["connection"]

        async def deliver(message: Message) -> None:
            alarm = connection.loop.call_later(STALLED_S, connection.transport.abort)
            try:
                if not connection.transport.is_closing():
                    await send(message)
            finally:
                alarm.cancel()

        async def write(chunk: bytes) -> None:
            if not self._started:
                self._started = True
                await deliver({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if scope["method"] == "HEAD":
                raise _HeadSentError
            await deliver({"type": "http.response.body", "body": chunk, "more_body": True})

        try:
            with suppress(_HeadSentError):
                await _while_open(connection, self._produce(write))
            await deliver({"type": "http.response.body"})
        except BUS_ERRORS:
            if not self._started and not connection.lost.is_set():
                raise
            # Too late for a status. A cut connection at least cannot pass for a whole answer.
            connection.transport.abort()
        if connection.transport.is_closing():
            await connection.lost.wait()


async def _while_open(connection: Connection, work: Awaitable[None]) -> None:
    """Raises TimeoutError when the connection is lost first."""

    async def interrupt() -> None:
        await connection.lost.wait()
        scope.reschedule(0)

    async with asyncio.timeout(None) as scope:
        watcher = asyncio.create_task(interrupt())
        try:
            await work
        finally:
            watcher.cancel()
