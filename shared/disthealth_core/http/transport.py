"""One request on aiohttp's connections, through the guard and any proxy. Every error is a RequestFailedError.

aiohttp keeps the connections, sets up TLS and tunnels, and parses the answer. Its session would add redirects, cookies,
retries, timeouts and decompression, each of which a probe must do in its own way. With all of them turned off it
still took a fifth of a probe's time, so requests are written straight to the connection.
"""

import asyncio
import re
import resource
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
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
_REMEMBERED_ROUTES = 1024
_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]").search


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
        self._direct = self._connector(guarded=not allow_private)
        # The proxy is the operator's own choice, and usually has a private address.
        self._proxied = self._connector(guarded=False)
        self._route = lru_cache(_REMEMBERED_ROUTES)(self._new_route)

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Answer:
        """Raises TimeoutError at `deadline`, which is a time on `clock`."""
        return await self.clock.until(deadline, self._send(method, url, headers, body, deadline))

    async def aclose(self) -> None:
        await self._direct.close()
        await self._proxied.close()
        await self._resolver.close()

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Answer:
        try:
            proxy = await self._proxy_for(url) if self._proxies else None
            route, connection, over_old_tls = await self._connect(url, proxy)
            try:
                protocol = connection.protocol
                if protocol is None or protocol.transport is None or connection.closed:
                    raise aiohttp.ServerDisconnectedError
                protocol.set_response_params(
                    skip_payload=method == "HEAD",
                    read_until_eof=True,
                    auto_decompress=False,
                    max_line_size=HEADER_BYTES,
                    max_field_size=HEADER_BYTES,
                    max_headers=MAX_HEADERS,
                )
                protocol.transport.write(self._written(method, url, route, headers, body))
                head, rest = await protocol.read()
                if proxy and head.code == 407:
                    raise RequestFailedError("not-checked", f"The proxy answered 407 when asked for {url.host}.")
            except BaseException:
                connection.close()
                raise
        except LIBRARY_ERRORS as error:
            raise translated(error, url.host or "") from error
        return Answer(method, url, head, rest, connection, self.clock, deadline, over_old_tls=over_old_tls)

    async def _connect(self, url: URL, proxy: str | None) -> tuple[aiohttp.ClientRequest, Connection, bool]:
        """Also tells whether the connection has an old cipher suite."""
        connector, origin = self._proxied if proxy else self._direct, f"{url.scheme}://{url.raw_authority}"
        try:
            route = self._route(origin, proxy, False)
            return route, await connector.connect(route, [], _NO_TIMEOUT), False
        except aiohttp.ClientConnectorError as error:
            if url.scheme != "https" or not may_need_old_suites(error.os_error):
                raise
        route = self._route(origin, proxy, True)
        connection = await connector.connect(route, [], _NO_TIMEOUT)
        # The first handshake may have failed by chance, so only the suite that was agreed tells.
        suite = connection.transport and connection.transport.get_extra_info("cipher")
        return route, connection, bool(suite and is_old_suite(suite[0]))

    def _new_route(self, origin: str, proxy: str | None, offers_old_suites: bool) -> aiohttp.ClientRequest:
        """How to connect to an origin, in the form that the connector takes. It is never sent."""
        tls = tls_context(self._ca_bundle, old=offers_old_suites) if origin.startswith("https:") else True
        through = URL(proxy) if proxy else None
        loop = asyncio.get_running_loop()
        return aiohttp.ClientRequest("GET", URL(origin, encoded=True), proxy=through, ssl=tls, loop=loop)

    def _written(
        self, method: str, url: URL, route: aiohttp.ClientRequest, headers: Mapping[str, str], body: bytes | None
    ) -> bytes:
        sent, target = {"Host": route.headers["Host"], "Accept": "*/*", **headers}, url.raw_path_qs
        # Without a tunnel, the proxy reads the request itself (RFC 9112, 3.2.2).
        if route.proxy and url.scheme == "http":
            target = f"http://{sent['Host']}{target}"
            if login := route.headers.get("Proxy-Authorization"):
                sent["Proxy-Authorization"] = login
        if body is not None:
            sent["Content-Length"] = str(len(body))
        if self.max_requests:
            sent["Connection"] = "close"
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, sent.items())]
        if " " in target or _CONTROL_CHARACTER("".join(lines)):
            raise ValueError("it or a header for it holds a blank or a control character")
        return "\r\n".join([*lines, "", ""]).encode() + (body or b"")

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

    def _connector(self, *, guarded: bool) -> LenientConnector:
        keeping = {"force_close": True} if self.max_requests else {"keepalive_timeout": 4}
        factory = guarded_socket if guarded else None
        return LenientConnector(limit=0, resolver=self._resolver, socket_factory=factory, **keeping)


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
