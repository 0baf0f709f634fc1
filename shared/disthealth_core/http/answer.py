"""What a server answered to one request: its status, its headers, and as much of its body as has been read."""

import re
from collections.abc import AsyncIterator, Mapping
from urllib.parse import urljoin

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage
from yarl import URL

from disthealth_core.formats import Format, format_named
from disthealth_core.http.deadlines import Deadlines
from disthealth_core.http.failures import LIBRARY_ERRORS, RequestFailedError, failed_status, translated

_REPEATABLE_HEADERS = ("link", "www-authenticate")
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s";,]*))')
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^",<])*+)')
_NO_FORMAT = Format()


class Answer:
    """Header names are lower case. The body comes raw, and can be read until `close`."""

    def __init__(
        self,
        method: str,
        url: URL,
        head: RawResponseMessage,
        body: aiohttp.StreamReader,
        connection: Connection,
        clock: Deadlines,
        deadline: float,
        *,
        over_old_tls: bool,
    ) -> None:
        self._body, self._connection, self._clock, self._deadline = body, connection, clock, deadline
        self.method, self.url, self.status, self.over_old_tls = method, str(url), head.code, over_old_tls
        raw = self._raw_headers = head.raw_headers
        self.headers = {name.lower().decode("latin-1"): value.decode("latin-1") for name, value in raw}
        if len(self.headers) < len(raw):
            self.headers |= {
                name: ", ".join(self.values_of(name)) for name in _REPEATABLE_HEADERS if name in self.headers
            }
        # What the Content-Type names.
        self.served = format_named(self.headers.get("content-type", "")) or _NO_FORMAT
        # What `look` has seen of the body, and whether that is all of it.
        self.start, self.is_whole = b"", False
        self._is_start_unread = False
        # The silence with which `look` ended, which counts towards that of the next read.
        self._silent_s = 0.0

    @property
    def charset(self) -> str | None:
        return charset_of(self.headers)

    def link(self, rel: str, media_type: str | None = None) -> str | None:
        return link_of(self.headers, self.url, rel, media_type)

    def values_of(self, header: str) -> list[str]:
        wanted = header.encode()
        return [value.decode("latin-1") for name, value in self._raw_headers if name.lower() == wanted]

    def require_success(self) -> None:
        if not 200 <= self.status < 300:
            raise failed_status(self.status, self.headers)

    async def look(self, size: int, within_s: float | None = None) -> None:
        """Fill `start` with `size` bytes or more, as far as they come in time. Reading still begins with them."""
        deadline = min(self._deadline, self._clock.now() + within_s) if within_s else self._deadline
        while len(self.start) < size and not self.is_whole:
            since = self._clock.now()
            try:
                chunk = await self._read_until(deadline)
            except RequestFailedError:
                # A body that breaks raises its error again for whoever reads on.
                return
            if chunk is None:
                self._silent_s += self._clock.now() - since
                return
            self.start += chunk
            self._is_start_unread, self._silent_s = bool(self.start), 0.0
            self.is_whole = not chunk or (self._body.at_eof() and not self._body.exception())

    async def read(self, silence_s: float | None = None) -> bytes | None:
        """The next bytes; empty at the end; None after the silence, or else at the request's deadline."""
        if self._is_start_unread:
            self._is_start_unread = False
            return self.start
        if self.is_whole:
            return b""
        deadline = self._clock.now() + silence_s - self._silent_s if silence_s else self._deadline
        self._silent_s = 0.0
        return await self._read_until(deadline)

    async def read_up_to(self, size: int) -> bytes:
        """All of a small body, or else its first `size` bytes."""
        body = bytearray()
        while len(body) < size and (chunk := await self.read()) != b"":
            if chunk is None:
                raise RequestFailedError("network-error", "Timeout: the body did not arrive in time.", timed_out=True)
            body += chunk
        return bytes(body[:size])

    async def chunks(self, silence_s: float) -> AsyncIterator[bytes]:
        """The whole body, for downloads that may take long."""
        while (chunk := await self.read(silence_s)) != b"":
            if chunk is None:
                raise RequestFailedError("network-error", f"Timeout: silent for {silence_s:g} s.", timed_out=True)
            yield chunk

    def close(self) -> None:
        # This keeps the connection if the body was read to its end, and closes it otherwise.
        self._connection.release()

    async def _read_until(self, deadline: float) -> bytes | None:
        body = self._body
        try:
            # What has arrived needs no timer.
            return body.read_nowait() or (b"" if body.is_eof() else await self._clock.until(deadline, body.readany()))
        except TimeoutError:
            return None
        except LIBRARY_ERRORS as error:
            raise translated(error, URL(self.url, encoded=True).host or "") from error


def charset_of(headers: Mapping[str, str]) -> str | None:
    content_type = headers.get("content-type", "")
    return _parameters(content_type).get("charset", "").strip("' ").lower() or None if ";" in content_type else None


def link_of(headers: Mapping[str, str], base: str, rel: str, media_type: str | None = None) -> str | None:
    """The absolute URL of the first `Link` with this relation, and with this type if one is asked for."""
    for target, written in _LINK.findall(headers.get("link", "")):
        parameters = _parameters(written)
        is_of_type = media_type is None or parameters.get("type", "").lower().startswith(media_type)
        if is_of_type and rel.lower() in parameters.get("rel", "").lower().split():
            try:
                return urljoin(base, target.strip())
            except ValueError:
                continue
    return None


def _parameters(text: str) -> dict[str, str]:
    return {name.lower(): quoted or plain for name, quoted, plain in reversed(_PARAMETER.findall(text))}
