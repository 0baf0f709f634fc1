"""The answer at the end of a request's redirects, and whether it is the thing that was asked for."""

from collections.abc import AsyncIterator
from contextlib import suppress

from disthealth_core.content.signatures import without_gzip
from disthealth_core.formats import HTML, Format, format_named
from disthealth_core.http.deadlines import Deadlines
from disthealth_core.http.failures import RequestFailedError, failed_status, not_checked, not_ready
from disthealth_core.http.headers import charset_of, link_of
from disthealth_core.http.transport import Response
from disthealth_core.http.walls import WALL_BYTES, wall_in_headers, wall_in_page
from disthealth_core.messages.observations import BOT_WALL

# An error page that drips must not hold up the verdict that its status already gives.
_LOOK_S = 2.0


class Answer:
    """A response whose body has not been read. Header names are lower case."""

    def __init__(self, response: Response, url: str, deadlines: Deadlines, deadline: float) -> None:
        self._response, self._deadlines, self._deadline = response, deadlines, deadline
        self.status, self.url, self.headers = response.status, url, response.headers
        # The first bytes that were read, for evidence.
        self.start = b""
        self._unread = b""

    @property
    def served(self) -> Format:
        """What the Content-Type names."""
        return format_named(self.headers.get("content-type", "")) or Format()

    @property
    def charset(self) -> str | None:
        return charset_of(self.headers)

    def link(self, rel: str, media_type: str | None = None) -> str | None:
        return link_of(self.headers, self.url, rel, media_type)

    def require_success(self) -> None:
        if not 200 <= self.status < 300:
            raise failed_status(self.status, self.headers)

    async def read(self, silence_s: float | None = None) -> bytes | None:
        """The next raw bytes; empty at the end; None after the silence, or else at the request's deadline."""
        if self._unread:
            chunk, self._unread = self._unread, b""
            return chunk
        return await self._read_until(self._deadlines.now() + silence_s if silence_s else self._deadline)

    async def read_up_to(self, size: int) -> bytes:
        """All of a small body, or else its first `size` bytes."""
        body = bytearray()
        while len(body) < size and (chunk := await self.read()) != b"":
            if chunk is None:
                raise RequestFailedError("network-error", "Timeout: the body did not arrive in time.", timed_out=True)
            body += chunk
        return bytes(body[:size])

    async def chunks(self, silence_s: float) -> AsyncIterator[bytes]:
        """The rest of the body, for downloads that may take long."""
        while (chunk := await self.read(silence_s)) != b"":
            if chunk is None:
                raise RequestFailedError("network-error", f"Timeout: silent for {silence_s:g} s.", timed_out=True)
            yield chunk

    async def screen(self) -> None:
        """Raises RequestFailedError for a bot wall's challenge or a 202. What it reads is read again by `read`."""
        wall = wall_in_headers(self.headers)
        if self.status >= 300 or self.status == 202 or self.served.media_type == HTML or wall:
            await self._look_ahead()
            wall = wall or wall_in_page(without_gzip(self._unread, WALL_BYTES))
        if wall:
            message = (
                f"A bot wall ({wall}) answered with a challenge, so the data was not seen. To let this check and "
                "other programs in, exempt the URL or the User-Agent disthealth from it."
            )
            raise not_checked(BOT_WALL, message, status=self.status)
        if self.status == 202:
            raise not_ready(self.headers)

    async def _look_ahead(self) -> None:
        deadline = min(self._deadline, self._deadlines.now() + _LOOK_S)
        # A body that breaks raises its error again for whoever reads on.
        with suppress(RequestFailedError):
            while len(self._unread) < WALL_BYTES and (chunk := await self._read_until(deadline)):
                self._unread += chunk
        self.start = self._unread

    async def _read_until(self, deadline: float) -> bytes | None:
        try:
            reading = self._response.read()
            chunk = await (reading if self._response.has_arrived else self._deadlines.until(deadline, reading))
        except TimeoutError:
            return None
        self.start = self.start or chunk
        return chunk
