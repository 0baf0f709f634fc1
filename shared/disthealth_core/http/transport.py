"""httpx's requests and responses on aiohttp's connections, which are ten times as fast under load.

Bodies come raw, redirects are not followed, and every error is a RequestFailedError.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from disthealth.errors import DisthealthError
from disthealth_core.http.failures import RequestFailedError, translated
from disthealth_core.http.guard import guarded_socket, require_public

# Real servers send cookies and policies far longer than aiohttp's 8 KiB.
HEADER_BYTES = 64 * 1024
MAX_HEADERS = 256
_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError)


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, *, allow_private: bool, ca_bundle: Path | None) -> None:
        self._allow_private, self._ca_bundle = allow_private, ca_bundle
        self._resolver, self._proxies = _Resolver(), getproxies_environment()
        if ca_bundle:
            _tls_context(ca_bundle)
        self._direct = self._session(guarded=not allow_private)
        # The proxy is the operator's own choice, and usually has a private address.
        self._proxied = self._session(guarded=False)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            url = _target(spelt := str(request.url), request.url.raw_host)
            proxy = self._proxies and await self._proxy_for(url)
            response = await (self._proxied if proxy else self._direct).request(
                request.method,
                url,
                headers=request.headers.multi_items(),
                data=request.read() if request.method == "POST" else None,
                allow_redirects=False,
                proxy=proxy or None,
                ssl=_tls_context(self._ca_bundle) if url.scheme == "https" else True,
            )
        except _ERRORS as error:
            raise translated(error, request.url.host) from error
        if proxy and response.status == 407:
            response.release()
            raise RequestFailedError("not-checked", f"The proxy answered 407 when asked for {request.url.host}.")
        body = Body(response, spelt)
        # httpx checks each header that it is given, and needs them only for cookies and redirects.
        headers = response.raw_headers if "set-cookie" in body.headers or "location" in body.headers else None
        return httpx.Response(response.status, headers=headers, stream=body, request=request)

    async def aclose(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._resolver.close()

    async def _proxy_for(self, url: URL) -> str | None:
        proxy: str | None = self._proxies.get(url.scheme)
        if proxy is None or proxy_bypass_environment(f"{url.raw_host}:{url.port}", self._proxies):
            return None
        if not self._allow_private:
            # The proxy connects, so our own view of the name is all that the guard has. It may have none.
            with suppress(socket.gaierror):
                for found in await self._resolver.resolve(url.raw_host or "", 0, socket.AF_UNSPEC):
                    require_public(found["host"])
        return proxy if "://" in proxy else f"http://{proxy}"

    def _session(self, *, guarded: bool) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0, keepalive_timeout=4, resolver=self._resolver, socket_factory=guarded_socket if guarded else None
        )
        session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            max_line_size=HEADER_BYTES,
            max_field_size=HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )
        # aiohttp would repeat each dropped request, doubling our retries. It has no public switch for that.
        session._retry_connection = False
        return session


class Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, url: str) -> None:
        self._response, self.url = response, url
        self.headers: Mapping[str, str] = {
            name.lower().decode("latin-1"): value.decode("latin-1") for name, value in response.raw_headers
        }

    @property
    def has_arrived(self) -> bool:
        """All of it is here, so reading cannot wait."""
        return self._response.content.is_eof()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except _ERRORS as error:
            raise translated(error, self._response.url.host or "") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        # This keeps the connection if the body was read to its end, and closes it otherwise.
        self._response.release()


class _Resolver(AbstractResolver):
    """The loop's own few threads would let a handful of dead name servers time out every other probe."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(256, "dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        look_up = partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        found = await asyncio.get_running_loop().run_in_executor(self._threads, look_up)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=family, proto=protocol, flags=flags)
            for family, _, protocol, _, address in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _target(url: str, host: bytes) -> URL:
    target, address = URL(url, encoded=True), _respelt_address(host)
    return target.with_host(address) if address else target


@lru_cache(maxsize=4096)
def _respelt_address(host: bytes) -> str | None:
    """2130706433 and 0x7f.1 are addresses too, and browsers read them so."""
    with suppress(OSError):
        canonical = socket.inet_ntoa(socket.inet_aton(host.decode()))
        return None if canonical == host.decode() else canonical
    return None


@cache
def _tls_context(ca_bundle: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 turns this on, and then refuses certificates that browsers accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if ca_bundle:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise DisthealthError(f"Cannot use {ca_bundle} as a CA bundle: {error.strerror}.") from error
    return context
