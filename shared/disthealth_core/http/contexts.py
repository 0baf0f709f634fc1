"""Fetching JSON-LD contexts for the parser: guarded, bounded, and cached, failures too."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urljoin

from disthealth_core.content.findings import MissingContextError, NotJudgedError
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.signatures import without_gzip
from disthealth_core.formats import JSON, JSON_LD
from disthealth_core.http.failures import RequestFailedError, timed_out
from disthealth_core.http.web import Answer, Web
from disthealth_core.text import in_bytes
from disthealth_core.urls import split_login

MAX_CONTEXTS = 20
MAX_CONTEXT_BYTES = 2_000_000
_CACHE_BYTES = 32_000_000
_CACHE_ENTRIES = 1000
_FRESH_S, _FAILURE_FRESH_S = 600.0, 30.0
_ALTERNATE = re.compile(r'<([^>]*)>(?=[^,]*rel="?alternate)(?=[^,]*type="?application/ld\+json)')

T = TypeVar("T")


class ContextLoader:
    def __init__(self, web: Web) -> None:
        self._web = web
        self._cache: dict[str, tuple[float, bytes | str]] = {}
        self._fetching: dict[str, asyncio.Future[None]] = {}

    async def supplying(
        self, parse: Callable[[Contexts], Awaitable[T]], contexts: dict[str, bytes | str], *, fetch: bool = True
    ) -> T:
        """Run `parse` until it asks for no more contexts. Those it gets are added to `contexts`."""
        while True:
            try:
                return await parse(contexts)
            except MissingContextError as missing:
                url = missing.args[0]
                if not fetch and self._cached(url) is None:
                    raise
            if len(contexts) >= MAX_CONTEXTS:
                raise NotJudgedError(f"It needs more than the limit of {MAX_CONTEXTS} JSON-LD contexts.")
            contexts[url] = await self._get(url)

    async def _get(self, url: str) -> bytes | str:
        # A thousand files with one context ask for it once.
        while url in self._fetching:
            await asyncio.shield(self._fetching[url])
        if (context := self._cached(url)) is not None:
            return context
        self._fetching[url] = asyncio.get_running_loop().create_future()
        try:
            context = await self._fetch(url)
        except RequestFailedError as failure:
            context = str(failure)
        finally:
            self._fetching.pop(url).set_result(None)
        self._remember(url, context)
        return context

    def _cached(self, url: str) -> bytes | str | None:
        fresh_until, context = self._cache.get(url, (0.0, ""))
        return context if time.monotonic() < fresh_until else None

    def _remember(self, url: str, context: bytes | str) -> None:
        self._cache.pop(url, None)
        self._cache[url] = time.monotonic() + (_FRESH_S if isinstance(context, bytes) else _FAILURE_FRESH_S), context
        while len(self._cache) > _CACHE_ENTRIES or sum(len(kept) for _, kept in self._cache.values()) > _CACHE_BYTES:
            del self._cache[next(iter(self._cache))]

    async def _fetch(self, url: str) -> bytes:
        found = await self._request(url)
        # A web page may point at its context with a Link header.
        found = await self._request(found) if isinstance(found, str) else found
        return found if isinstance(found, bytes) else b""

    async def _request(self, url: str) -> bytes | str:
        async def read(answer: Answer) -> bytes | str:
            answer.require_success()
            alternate = _ALTERNATE.search(answer.headers.get("link", ""))
            if alternate and "json" not in answer.headers.get("content-type", ""):
                return urljoin(answer.url, alternate[1].replace("[", "%5B").replace("]", "%5D"))
            body = bytearray()
            while len(body) <= MAX_CONTEXT_BYTES and (chunk := await answer.read()) != b"":
                if chunk is None:
                    raise timed_out(self._web.settings.timeout_s)
                body += chunk
            context = without_gzip(bytes(body), MAX_CONTEXT_BYTES + 1)
            if len(context) > MAX_CONTEXT_BYTES:
                raise RequestFailedError("not-checked", f"It is over the limit of {in_bytes(MAX_CONTEXT_BYTES)}.")
            return context

        return await self._web.visit(*split_login(url)).request("GET", read, {"Accept": f"{JSON_LD}, {JSON};q=0.9"})
