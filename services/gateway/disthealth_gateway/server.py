"""uvicorn as one task among others, with limits on how many connections there are and what each may cost."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import uvicorn
from litestar.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from disthealth_core.messages.events import encode
from disthealth_gateway.capacity import client_at
from disthealth_gateway.problems import PROBLEM_JSON, ProblemError

BACKLOG = 2048
HEAD_BYTES = 64 * 1024
HEAD_S = 30.0
# A client that reads nothing of its answer for this long is dropped.
STALLED_S = 10.0
_STOP_S = 0.5
_ON_EVERY_ANSWER = [
    # No cookie or other ambient credential is ever used, so another origin can do nothing that curl cannot.
    ("Access-Control-Allow-Origin", "*"),
    ("Access-Control-Expose-Headers", "ETag, Retry-After"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
]


class Connection(HttpToolsProtocol):
    """A request finds its own in `request.state.connection`. ASGI has no way to drop a client that does not read."""

    def __init__(self, pool: "_ConnectionPool", **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._pool = pool

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": self}
        self.peer = client_at(self.client[0] if self.client else "")
        self.lost = asyncio.Event()
        # How much of a request line and headers has come, while they are coming.
        self._head_bytes: int | None = None
        self._head_deadline: asyncio.TimerHandle | None = None
        self._stall_deadline: asyncio.TimerHandle | None = None
        self._waiting: asyncio.Timeout | None = None
        self._expect_head()
        self._pool.add(self)

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    @asynccontextmanager
    async def while_open(self) -> AsyncIterator[None]:
        """Raises TimeoutError when the client leaves."""
        try:
            async with asyncio.timeout(0 if self.lost.is_set() else None) as self._waiting:
                yield
        finally:
            self._waiting = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect_reading()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stall_deadline:
            self._stall_deadline.cancel()

    def make_room(self) -> None:
        """A client that has had no answer yet is told why."""
        if self.cycle is None:
            self._refuse(503, "The gateway has as many connections as it can hold. Try again.")
        self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_expecting_head()
        self._pool.remove(self)
        self.lost.set()
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.transport.is_closing():
            return
        if self.is_idle and self._head_deadline is None:
            # Any byte stops uvicorn's timer for an idle connection, also one that begins no request.
            self._expect_head()
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > HEAD_BYTES:
                self._refuse(431, f"The request line and headers are over the limit of {HEAD_BYTES:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        if self._head_deadline is None:
            self._expect_head()

    def on_headers_complete(self) -> None:
        self._stop_expecting_head()
        self._head_bytes = None
        super().on_headers_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "The request is not valid HTTP, or its URL is too long.")

    def _expect_head(self) -> None:
        self._head_deadline = self.loop.call_later(HEAD_S, self.transport.abort)

    def _stop_expecting_head(self) -> None:
        if self._head_deadline:
            self._head_deadline.cancel()
            self._head_deadline = None

    def _expect_reading(self, unsent_before: int | None = None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()
        elif unsent:
            self._stall_deadline = self.loop.call_later(STALLED_S, self._expect_reading, unsent)

    def _refuse(self, status: int, detail: str) -> None:
        body = encode(ProblemError(status, detail).problem)
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {PROBLEM_JSON}\r\n"
        self.transport.write(f"{head}content-length: {len(body)}\r\nconnection: close\r\n\r\n".encode() + body)
        self.transport.close()


class _ConnectionPool:
    """When it is full, the client with the most connections loses one, so that a flood shuts nobody else out."""

    def __init__(self, size: int) -> None:
        self._size, self._count = size, 0
        # A dict keeps each client's connections oldest first.
        self._by_peer: dict[str, dict[Connection, None]] = {}

    def add(self, connection: Connection) -> None:
        self._by_peer.setdefault(connection.peer, {})[connection] = None
        self._count += 1
        if self._count > self._size:
            most = max(self._by_peer.values(), key=len)
            dropped = next((one for one in most if one.is_idle), next(reversed(most)))
            self.remove(dropped)
            dropped.make_room()

    def remove(self, connection: Connection) -> None:
        if connection in (own := self._by_peer.get(connection.peer, {})):
            self._count -= 1
            del own[connection]
            if not own:
                del self._by_peer[connection.peer]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the business of whoever runs the loop."""
        yield


async def serve(app: ASGIApp, listener: socket.socket, most_connections: int) -> None:
    requests: set[asyncio.Timeout] = set()
    config = uvicorn.Config(
        _interruptible(app, requests),
        http=partial(Connection, _ConnectionPool(most_connections)),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        interface="asgi3",
        backlog=BACKLOG,
        headers=_ON_EVERY_ANSWER,
        server_header=False,
        log_config=None,
        # Its warnings are about strangers' malformed requests, which they could fill the log with.
        log_level="error",
        access_log=False,
    )
    server = _Server(config)
    try:
        await server.serve([listener])
    finally:
        # uvicorn's own shutdown waits for streams that never end.
        for accepting in getattr(server, "servers", ()):
            accepting.close()
        listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)
        for request in requests:
            request.reschedule(0)
        if server.server_state.tasks:
            await asyncio.wait(server.server_state.tasks, timeout=_STOP_S)


def _interruptible(app: ASGIApp, requests: set[asyncio.Timeout]) -> ASGIApp:
    """uvicorn logs a cancelled request with a traceback, so a request is ended by a timeout instead."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as request:
                requests.add(request)
                try:
                    await app(scope, receive, send)
                finally:
                    requests.discard(request)

    return call
