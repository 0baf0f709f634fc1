"""Where aiohttp and curl disagree on where a body ends, we side with curl.

aiohttp refuses an answer that gives its length twice, as a list or beside chunks, that has an untidy status
line or header, or that is followed by stray bytes. And it takes a TCP reset for the end of a body that has no
length. It has no public hook for any of these, so this module extends its private protocol class. Its version
is pinned, and tests hold each case.
"""

import asyncio
import errno
import re
import socket
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

# Beyond this, aiohttp gets the head as it is, and refuses it.
_MAX_HEAD_BYTES = 1024 * 1024
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_INTERIM = re.compile(rb"HTTP/\S+ +1(?!01)\d\d")
_TIDY_STATUS = re.compile(rb"HTTP/1\.[01] \d")
_STATUS = re.compile(rb"HTTP/(?:(1\.0)|[\d.]+)[ \t]+")
_NAME = rb"[0-9a-z!#$%&'*+.^_`|~-]+"
_HEADER = re.compile(rb"(%b)[ \t]*:(.*)" % _NAME, re.IGNORECASE | re.DOTALL)
_ODD_LINE = re.compile(rb"\n(?!%b:[^\r\n]*\r?\n|\r?\n|\Z)" % _NAME)
_FRAMING = re.compile(rb"\n(?:content-length|transfer-encoding):[ \t]*(?:(\d+|chunked)\r?(?=\n))?")
_FOLD = re.compile(rb"\r?\n[ \t]+")


def mended(head: bytes) -> tuple[bytes, bool]:
    """A response's status line and headers as a strict parser takes them, and whether they say where the body ends."""
    lowered = head.lower()
    framing = _FRAMING.findall(lowered)
    if len(framing) <= 1 and all(framing) and _TIDY_STATUS.match(head) and not _ODD_LINE.search(lowered):
        return head, bool(framing)
    status_line, *lines = _FOLD.sub(b" ", head).replace(b"\r", b"").split(b"\n")
    status_line = _STATUS.sub(lambda found: b"HTTP/%b " % (found[1] or b"1.1"), status_line, count=1)
    kept: list[bytes] = []
    values: dict[bytes, list[bytes]] = {b"content-length": [], b"transfer-encoding": []}
    for header in filter(None, map(_HEADER.fullmatch, lines)):
        if (name := header[1].lower()) in values:
            values[name] += [value.strip().lower() for value in header[2].split(b",")]
        else:
            kept.append(b"%b:%b" % header.groups())
    if b"chunked" in values[b"transfer-encoding"]:
        framing = [b"Transfer-Encoding: chunked"]
    else:
        # Lengths that differ stay, and are refused: nobody can tell which is right.
        lengths = {length.lstrip(b"0"): length for length in values[b"content-length"]}
        framing = [b"Content-Length: " + length for length in lengths.values()]
    return b"\r\n".join([status_line, *kept, *framing, b"", b""]), bool(framing)


class LenientConnector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        handler: type[ResponseHandler] = _LenientHandler
        self._factory = partial(handler, loop=asyncio.get_running_loop())


class _LenientHandler(ResponseHandler):
    # What has come of a head that is not complete. None while no head is awaited.
    _head: bytes | None = None
    _ends_with_connection = False

    def set_response_params(self, **parameters: Any) -> None:
        self._head, self._ends_with_connection = b"", False
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        if self._head is not None and data:
            data = self._after_head(self._head + data)
        super().data_received(data)

    def _after_head(self, data: bytes) -> bytes:
        """Gives aiohttp the mended head once it is complete, and returns what follows it."""
        self._head, start = None, 0
        while b"HTTP/".startswith(data[start : start + 5]):
            if (end := _END_OF_HEAD.search(data, start)) is None:
                if len(data) > _MAX_HEAD_BYTES:
                    break
                self._head = data[start:]
                return b""
            if not _INTERIM.match(data, start):
                head, is_framed = mended(data[start : end.end()])
                self._ends_with_connection = not is_framed
                # By itself, or stray bytes after the body would make aiohttp drop the whole answer.
                super().data_received(head)
                return data[end.end() :]
            # Nobody here reads a 100 or a 103, and the real head follows it.
            start = end.end()
        return data[start:]

    def set_exception(self, exc: Any, *args: Any, **kwargs: Any) -> None:
        # After a malformed chunk, aiohttp would leave the body's reader waiting until its timeout.
        if isinstance(exc, aiohttp.http.HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)
        super().set_exception(exc, *args, **kwargs)

    def eof_received(self) -> None:
        # uvloop reports a reset that arrives together with the last bytes as a clean end.
        connection = self.transport and self.transport.get_extra_info("socket")
        with suppress(OSError):
            if connection and connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNRESET:
                self._break_body()
        super().eof_received()

    def connection_lost(self, exc: BaseException | None) -> None:
        if isinstance(exc, ConnectionError | TimeoutError):
            self._break_body()
        super().connection_lost(exc)

    def _break_body(self) -> None:
        if self._ends_with_connection and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError("The connection was reset."))
