"""Requests as a careful visitor makes them: redirects, cookies, logins, retries and deadlines."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote_to_bytes

import httpx

from disthealth_core.formats import Format, format_named
from disthealth_core.http.failures import RequestFailedError, failed_status, timed_out
from disthealth_core.http.headers import charset_of, link_of
from disthealth_core.http.transport import Body, Transport
from disthealth_core.urls import split_login

MAX_REDIRECTS = 20
RETRIES = 2
_RETRY_PAUSE_S = 0.1
_REDIRECTS = (301, 302, 303, 307, 308)
_UNCHECKED_SCHEMES = ("ftp", "ftps", "sftp", "s3", "gs", "rsync")
_URL_CHARACTERS = "%/:?#[]@!$&'()*+,;=~"

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class WebSettings:
    timeout_s: float = 5.0
    # Sources and whole dumps may take long, so they time out on silence instead.
    silence_s: float = 30.0
    allow_private: bool = False
    # Goes into the User-Agent, so that a host's owner can reach the operator.
    contact: str | None = None
    ca_bundle: Path | None = None
    per_host: int = 4
    policy: Path | None = None
    # A stranger's description must not make us use the operator's keys.
    sends_policy_headers: bool = True
    obeys_robots: bool = False
    # The longest pause that a host can ask for.
    longest_pause_s: float = 24 * 3600.0
    # A file by which the processes of one machine share each host's limit and pause.
    hosts_file: Path | None = None


class Web:
    """Make it inside the event loop, and close it with `async with`."""

    def __init__(self, settings: WebSettings) -> None:
        self.settings = settings
        self.transport = Transport(allow_private=settings.allow_private, ca_bundle=settings.ca_bundle)
        contact = f" (+{quote(settings.contact, _URL_CHARACTERS + ' <>')})" if settings.contact else ""
        self.user_agent = f"disthealth/{version('disthealth')}{contact}"

    async def __aenter__(self) -> "Web":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.aclose()

    def visit(self, url: str, login: str | None = None, *, is_named: bool = False) -> "Visit":
        """Raises RequestFailedError for a URL that cannot be requested."""
        return Visit(self, url, login)

    async def post(
        self, url: str, login: str | None, headers: Mapping[str, str], body: bytes, timeout_s: float
    ) -> None:
        """Deliver a webhook: one try and no redirects. Raises RequestFailedError unless the answer is a 2xx."""

        async def use(answer: Answer) -> None:
            answer.require_success()

        visit = self.visit(url, login)
        await visit.request("POST", use, headers, body=body, timeout_s=timeout_s, follow_redirects=False, retries=0)


class Answer:
    """A response whose body has not been read. Header names are lower case."""

    def __init__(self, response: httpx.Response, deadline: float) -> None:
        self._body, self._deadline = _body_of(response), deadline
        self.status, self.url, self.headers = response.status_code, self._body.url, self._body.headers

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
        if self._body.has_arrived:
            return await anext(self._body, b"")
        try:
            async with asyncio.timeout(silence_s) if silence_s else asyncio.timeout_at(self._deadline):
                return await anext(self._body, b"")
        except TimeoutError:
            return None

    async def chunks(self, silence_s: float) -> AsyncIterator[bytes]:
        """The rest of the body, for downloads that may take long."""
        while (chunk := await self.read(silence_s)) != b"":
            if chunk is None:
                raise RequestFailedError("network-error", f"Timeout: silent for {silence_s:g} s.", timed_out=True)
            yield chunk


class Visit:
    """The requests of one probe. They share cookies, and the login goes to the first origin alone."""

    def __init__(self, web: Web, url: str, login: str | None) -> None:
        self._web, self.url, self.timeout_s = web, _requestable(url), web.settings.timeout_s
        self._logins = {_origin(self.url): login} if login else {}
        self._cookies: httpx.Cookies | None = None

    async def request(
        self,
        method: str,
        use: Callable[[Answer], Awaitable[T]],
        headers: Mapping[str, str],
        *,
        body: bytes | None = None,
        query: str | None = None,
        timeout_s: float | None = None,
        follow_redirects: bool = True,
        retries: int = RETRIES,
    ) -> T:
        """Give the answer to `use`, which runs anew when the connection breaks. The timeout spans all tries.

        The method, body and query survive every redirect.
        """
        loop, timeout_s = asyncio.get_running_loop(), timeout_s or self.timeout_s
        deadline = loop.time() + timeout_s
        while True:
            try:
                try:
                    async with asyncio.timeout_at(deadline):
                        response = await self._follow(method, headers, body, query, follow_redirects)
                except TimeoutError:
                    # A timer that fires this late was held up by our own process, not by their server.
                    if loop.time() < deadline + 1 or not retries:
                        raise timed_out(timeout_s) from None
                    retries, deadline = retries - 1, loop.time() + timeout_s
                    continue
                try:
                    return await use(Answer(response, deadline))
                finally:
                    await response.aclose()
            except RequestFailedError as failure:
                if not (failure.dropped and retries):
                    raise
            retries -= 1
            await asyncio.sleep(_RETRY_PAUSE_S)
            # A download that broke after minutes still needs time to connect again.
            deadline = deadline if loop.time() < deadline else loop.time() + timeout_s

    async def _follow(
        self, method: str, headers: Mapping[str, str], body: bytes | None, query: str | None, follow: bool
    ) -> httpx.Response:
        url = self.url
        for _ in range(MAX_REDIRECTS + 1):
            if query and "query" not in url.params:
                url = url.copy_with(query=b"&".join(filter(None, (url.query, query.encode()))))
            # Given a stream, httpx leaves Host and Content-Length to the transport, and takes half the time.
            stream = httpx.ByteStream(body or b"")
            request = httpx.Request(method, url, headers=self._headers(url, headers), stream=stream)
            if self._cookies:
                self._cookies.set_cookie_header(request)
            response = await self._web.transport.handle_async_request(request)
            if "set-cookie" in _body_of(response).headers:
                self._cookies = self._cookies or httpx.Cookies()
                self._cookies.extract_cookies(response)
            if not follow or response.status_code not in _REDIRECTS:
                return response
            await response.aclose()
            url = self._destination(response)
        message = f"The redirects form a loop: no end after {MAX_REDIRECTS}."
        raise RequestFailedError("http-error", message, status=response.status_code)

    def _headers(self, url: httpx.URL, own: Mapping[str, str]) -> dict[str, str]:
        # Without "identity", the length and the ETag would depend on how the server felt like compressing.
        headers = {"User-Agent": self._web.user_agent, "Accept-Encoding": "identity", **own}
        if self._logins and (login := self._logins.get(_origin(url))):
            pair = unquote_to_bytes(login if ":" in login else f"{login}:")
            headers["Authorization"] = f"Basic {b64encode(pair).decode()}"
        return headers

    def _destination(self, redirect: httpx.Response) -> httpx.URL:
        status = redirect.status_code
        location = next((value for name, value in redirect.headers.raw if name.lower() == b"location"), b"").strip()
        if not location:
            raise RequestFailedError("http-error", f"The redirect ({status}) names no location.", status=status)
        target, login = split_login(quote(location, _URL_CHARACTERS))
        try:
            url = _requestable(str(redirect.url.join(target)))
        except (httpx.InvalidURL, ValueError, RequestFailedError) as error:
            if isinstance(error, RequestFailedError) and error.outcome == "not-checked":
                raise
            raise RequestFailedError("http-error", f"The redirect leads nowhere: {target}", status=status) from None
        if login:
            self._logins[_origin(url)] = login
        return url


def _body_of(response: httpx.Response) -> Body:
    assert isinstance(response.stream, Body)
    return response.stream


def _requestable(url: str) -> httpx.URL:
    scheme, colon, _ = url.partition(":")
    if colon and scheme in _UNCHECKED_SCHEMES:
        raise RequestFailedError("not-checked", f"Only http and https URLs are checked, and this leads to {scheme}.")
    if scheme == "file":
        raise RequestFailedError("invalid-url", "This is a relative or file: URL, which nobody else can request.")
    if not colon or scheme not in ("http", "https"):
        raise RequestFailedError("invalid-url", "This is not a URL that starts with https:// or http://.")
    try:
        parsed = httpx.URL(url)
        if not parsed.host or "%" in parsed.host or not 0 < (parsed.port or 80) < 65536:
            raise httpx.InvalidURL("it has no proper host and port")
    except (httpx.InvalidURL, ValueError) as error:
        raise RequestFailedError("invalid-url", f"This is not a valid URL ({str(error).rstrip('.')}).") from None
    return parsed


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
