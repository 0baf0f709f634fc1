"""Fetching JSON-LD contexts for the parser: guarded, bounded, and cached, failures too."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from disthealth_core.content.findings import MissingContextError, NotJudgedError
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.signatures import without_gzip
from disthealth_core.formats import JSON, JSON_LD
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.fetch_cache import FetchCache
from disthealth_core.http.web import Answer, Web
from disthealth_core.text import in_bytes
from disthealth_core.urls import split_login

MAX_CONTEXTS = 20
MAX_CONTEXT_BYTES = 2_000_000
_CACHE_BYTES = 32_000_000
# So that the cache holds at most 1,000 entries, however small.
_LEAST_BYTES = 32_000
_FRESH_S, _FAILURE_FRESH_S = 600.0, 30.0

T = TypeVar("T")


class ContextLoader:
    def __init__(self, web: Web) -> None:
        self._web = web
        # A context's bytes, or why it cannot be had.
        self._cache = FetchCache[bytes | str](
            fresh_s=lambda context: _FRESH_S if isinstance(context, bytes) else _FAILURE_FRESH_S,
            size_of=lambda context: max(len(context), _LEAST_BYTES),
            max_size=_CACHE_BYTES,
        )

    async def supplying(
        self, parse: Callable[[Contexts], Awaitable[T]], contexts: dict[str, bytes | str], *, fetch: bool = True
    ) -> T:
        """Run `parse` until it asks for no more contexts. Those it gets are added to `contexts`."""
        while True:
            try:
                return await parse(contexts)
            except MissingContextError as missing:
                url = missing.args[0]
                if not fetch and url not in self._cache:
                    raise
            if len(contexts) >= MAX_CONTEXTS:
                raise NotJudgedError(f"It needs more than the limit of {MAX_CONTEXTS} JSON-LD contexts.")
            contexts[url] = await self._cache.get(url, self._fetch)

    async def _fetch(self, url: str) -> bytes | str:
        try:
            found = await self._request(url)
            # A web page may point at its context with a Link header.
            found = await self._request(found) if isinstance(found, str) else found
        except RequestFailedError as failure:
            return str(failure)
        return found if isinstance(found, bytes) else b""

    async def _request(self, url: str) -> bytes | str:
        async def read(answer: Answer) -> bytes | str:
            answer.require_success()
            if (alternate := answer.link("alternate", JSON_LD)) and "json" not in str(answer.served):
                return alternate
            context = without_gzip(await answer.read_up_to(MAX_CONTEXT_BYTES + 1), MAX_CONTEXT_BYTES + 1)
            if len(context) > MAX_CONTEXT_BYTES:
                raise RequestFailedError("not-checked", f"It is over the limit of {in_bytes(MAX_CONTEXT_BYTES)}.")
            return context

        return await self._web.visit(*split_login(url)).request("GET", read, {"Accept": f"{JSON_LD}, {JSON};q=0.9"})
