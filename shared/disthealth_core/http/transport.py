"""One request on aiohttp's connections, through the guard and any proxy.

Bodies come raw, redirects are not followed, and every error is a RequestFailedError.
"""

import asyncio
import resource
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from disthealth_core.http.answer import Answer
from disthealth_core.http.deadlines import Deadlines
from disthealth_core.http.failures import LIBRARY_ERRORS, RequestFailedError, own_trouble, translated
from disthealth_core.http.framing import LenientConnector
from disthealth_core.http.guard import guarded_socket, require_public
from disthealth_core.http.tls import is_old_suite, may_need_old_suites, tls_context

# Real servers send cookies and policies far longer than aiohttp's 8 KiB.
HEADER_BYTES = 64 * 1024
MAX_HEADERS = 256
# With fewer descriptors than this, connections are counted and none is kept open.
_AMPLE_DESCRIPTORS = 1024
# For the event loop, the parsers' pipes and the files that Python opens as it goes.
_SPARE_DESCRIPTORS = 40


class Transport:
    def __init__(self, *, allow_private: bool, ca_bundle: Path | None) -> None:
        self._allow_private, self._ca_bundle = allow_private, ca_bundle
        self.clock = Deadlines()
        self._resolver, self._proxies = _Resolver(), getproxies_environment()
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        is_scarce = 0 <= descriptors < _AMPLE_DESCRIPTORS
        # How many requests may run at once. Connecting takes two descriptors where a host has two addresses.
        self.max_requests = max((descriptors - _SPARE_DESCRIPTORS) // 2, 2) if is_scarce else None
        if ca_bundle:
            tls_context(ca_bundle, old=False)
        self._direct = self._session(guarded=not allow_private)
        # The proxy is the operator's own choice, and usually has a private address.
        self._proxied = self._session(guarded=False)

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Answer:
        """Raises TimeoutError at `deadline`, which is a time on `clock`."""
        response, over_old_tls = await self.clock.until(deadline, self._send(method, url, headers, body))
        return Answer(response, self.clock, deadline, over_old_tls)

    async def aclose(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._resolver.close()

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> tuple[aiohttp.ClientResponse, bool]:
        try:
            proxy = await self._proxy_for(url) if self._proxies else None
            session = self._proxied if proxy else self._direct
            request = partial(
                session.request, method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy
            )
            response, over_old_tls = (
                await self._over_tls(request) if url.scheme == "https" else (await request(), False)
            )
        except LIBRARY_ERRORS as error:
            raise translated(error, url.host or "") from error
        if proxy and response.status == 407:
            response.release()
            raise RequestFailedError("not-checked", f"The proxy answered 407 when asked for {url.host}.")
        return response, over_old_tls

    async def _over_tls(self, request: "partial[Any]") -> tuple[aiohttp.ClientResponse, bool]:
        try:
            return await request(ssl=tls_context(self._ca_bundle, old=False)), False
        except aiohttp.ClientConnectorError as error:
            if not may_need_old_suites(error.os_error):
                raise
        response = await request(ssl=tls_context(self._ca_bundle, old=True))
        # The first handshake may have failed by chance, so only the suite that was agreed tells.
        return response, is_old_suite(response.suite)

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
        keeping = {"force_close": True} if self.max_requests else {"keepalive_timeout": 4}
        connector = LenientConnector(
            limit=0, resolver=self._resolver, socket_factory=guarded_socket if guarded else None, **keeping
        )
        session = aiohttp.ClientSession(
            connector=connector,
            response_class=_ResponseWithSuite,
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


class _ResponseWithSuite(aiohttp.ClientResponse):
    """A short answer has given its connection back by the time that we get it, so its TLS suite is noted first."""

    suite = ""

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        if self.url.scheme == "https" and connection.transport:
            self.suite = connection.transport.get_extra_info("cipher", ("",))[0]
        return await super().start(connection)


class _Resolver(AbstractResolver):
    """The loop's own few threads would let a handful of dead name servers time out every other probe."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(256, "dns")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        try:
            looking_up = asyncio.get_running_loop().run_in_executor(self._threads, _look_up, host, port, family)
        except RuntimeError as error:
            raise own_trouble("it cannot start a thread") from error
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=family, proto=protocol, flags=flags)
            for family, _, protocol, _, address in await looking_up
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _look_up(host: str, port: int, family: int) -> Sequence[tuple[Any, ...]]:
    try:
        return socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
    except socket.gaierror:
        # Without a descriptor to ask with, the C library says that the name does not exist. This says why.
        socket.socket().close()
        raise
