"""Reading a source to its last page.

One failed page refuses the whole source, since half a catalogue would withdraw the other half.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode, urlsplit
from urllib.request import url2pathname

from disthealth.errors import SourceError
from disthealth.verdicts import RDF_TYPES
from disthealth_catalog import endpoint, vocabulary
from disthealth_catalog.distributions import Distribution, distributions_in, has_dataset
from disthealth_catalog.graph import Graph, text_of
from disthealth_catalog.iris import as_iri, joined
from disthealth_catalog.page import SourcePage, statements_in
from disthealth_catalog.vocabulary import Statement
from disthealth_core import formats
from disthealth_core.content.chunks import CHUNK_BYTES
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.formats import Format, format_named, format_of_file
from disthealth_core.http.contexts import ContextLoader
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Answer, Web
from disthealth_core.messages.sources import STANDARD_INPUT, Source
from disthealth_core.sandbox.pool import MEMORY_BYTES, Sandbox
from disthealth_core.text import in_bytes, tidy
from disthealth_core.urls import host_of, split_login

PASTED = "the description"
_STUCK_CPU_S = 10.0
_PAGE_TIME_S = 600
_PAGES_WITHOUT_NEWS = 20
_RDF = f"{formats.TURTLE}, {formats.N_TRIPLES}, {formats.JSON_LD};q=0.9, {formats.RDF_XML};q=0.9"
_ACCEPT = {"Accept": f"{_RDF}, {formats.TRIG};q=0.8, {formats.N_QUADS};q=0.8, {formats.HTML};q=0.3, */*;q=0.2"}


@dataclass(frozen=True, kw_only=True)
class SourceLimits:
    # For all pages together, and for each after decompression. A catalogue of 18,000 distributions is 10 MB.
    max_bytes: int = 250_000_000
    max_pages: int = 2000


async def read_source(
    web: Web, source: Source | bytes, limits: SourceLimits, on_page: Callable[[], object] = lambda: None
) -> list[Distribution]:
    """Raises SourceError, naming the source, the cause and the place."""
    name = PASTED if isinstance(source, bytes) else source.location
    shown = "standard input" if name == STANDARD_INPUT else tidy(name)
    # The statements that we keep take about as much memory as the text of the whole page.
    async with Sandbox(1, max(MEMORY_BYTES, limits.max_bytes)) as sandbox:
        with TemporaryDirectory(prefix="disthealth-") as folder:
            reader = _Reader(web, sandbox, Path(folder, "page"), limits, on_page)
            try:
                await reader.read(source)
            except (RequestFailedError, NotJudgedError, OSError) as error:
                cause = f"{error.strerror}." if isinstance(error, OSError) else str(error)
                place = f", at its page {reader.at}" if reader.at and reader.at != name else ""
                raise SourceError(tidy(f"Cannot read {shown}{place}: {cause}", 3000)) from None
    distributions = await asyncio.to_thread(distributions_in, reader.graph, name)
    if not (has_dataset(reader.graph) or any(one.declaration.via == "dcat:endpointURL" for one in distributions)):
        raise SourceError(f"Cannot use {shown}: it declares no dataset in DCAT, schema.org or VoID.")
    return distributions


class _Reader:
    def __init__(
        self, web: Web, sandbox: Sandbox, copy: Path, limits: SourceLimits, on_page: Callable[[], object]
    ) -> None:
        self._web, self._sandbox, self._copy, self._limits, self._on_page = web, sandbox, copy, limits, on_page
        self._contexts = ContextLoader(web)
        self._pages = self._bytes = 0
        self.graph = Graph()
        self.at: str | None = None

    async def read(self, source: Source | bytes) -> None:
        if isinstance(source, bytes):
            self._copy.write_bytes(source)
            await self._pages_from(await self._parse("file:///pasted", None), "file:///pasted", None)
        elif source.is_endpoint:
            await self._query(source, in_named_graphs=False)
            if not self.graph.nodes:
                await self._query(source, in_named_graphs=True)
        elif source.is_url:
            await self._pages_from(*await self._fetch(source.location, source.login), source)
        else:
            await self._pages_from(*await self._open(source.location), source)

    async def _pages_from(self, statements: list[Statement], base: str, source: Source | None) -> None:
        seen, waiting, without_news = {base, source.location if source else ""}, list[tuple[str, str]](), 0
        while True:
            has_news = any(name in vocabulary.URLS and s not in self.graph.nodes for s, name, _ in statements)
            has_news |= any(name == vocabulary.TYPE and s not in self.graph.nodes for s, name, _ in statements)
            without_news = 0 if has_news else without_news + 1
            self.graph.add(statements, base)
            links = (joined(base, text_of(value)) for _, name, value in statements if name in vocabulary.NEXT_PAGE)
            waiting += [(link, base) for link in dict.fromkeys(links) if link not in seen and not link.startswith("_:")]
            seen.update(link for link, _ in waiting)
            if not waiting:
                return
            if without_news == _PAGES_WITHOUT_NEWS:
                raise NotJudgedError(f"Its pages have no end: the last {without_news} declared nothing new.")
            statements, base = await self._next_page(*waiting.pop(0), source)

    async def _next_page(self, link: str, linked_from: str, source: Source | None) -> tuple[list[Statement], str]:
        url, login = split_login(link)
        self.at = url
        if url.startswith("file:") and linked_from.startswith("file:"):
            path = Path(url2pathname(urlsplit(url).path)).resolve()
            # Only a local source may name local pages, and only beside it.
            if (
                source
                and source.location != STANDARD_INPUT
                and path.is_relative_to(Path(source.location).resolve().parent)
            ):
                return await self._open(str(path))
            raise NotJudgedError("A next page must be an http URL, or a file in the folder of the first.")
        if (
            source
            and url.partition(":")[0] == source.location.partition(":")[0]
            and host_of(url) == host_of(source.location)
        ):
            login = login or source.login
        return await self._fetch(url, login)

    async def _query(self, source: Source, *, in_named_graphs: bool) -> None:
        offset, limit, last_members = 0, endpoint.DATASETS_PER_PAGE, set[str]()
        while True:
            query = endpoint.page_query(offset, limit, in_named_graphs=in_named_graphs)
            statements, base = await self._fetch(source.location, source.login, urlencode({"query": query}))
            members = {subject for subject, _, value in statements if value == endpoint.PAGE_MEMBER}
            # A cut answer looks shorter here, since repeats and most rdf:type statements are dropped.
            if len(statements) >= 0.5 * endpoint.SILENT_CUT_STATEMENTS and limit > 1:
                limit = max(limit // 4, 1)
                continue
            if not members:
                return
            if members == last_members:
                raise NotJudgedError("The endpoint ignores OFFSET, and gives the same page again.")
            self.graph.add((statement for statement in statements if statement[2] != endpoint.PAGE_MEMBER), base)
            offset, last_members = offset + len(members), members
            if len(statements) < 0.2 * endpoint.SILENT_CUT_STATEMENTS:
                limit = min(2 * limit, endpoint.DATASETS_PER_PAGE)

    async def _fetch(self, url: str, login: str | None, form: str | None = None) -> tuple[list[Statement], str]:
        silence_s = self._web.settings.silence_s

        async def save(answer: Answer) -> tuple[str, str | None]:
            answer.require_success()
            served = (format_named(answer.headers.get("content-type", "")) or Format()).media_type
            if form and served in (formats.HTML, *formats.SPARQL_TYPES):
                raise NotJudgedError(f"It answers a CONSTRUCT query with {served}, and not with RDF.")
            await self._save(answer.chunks(silence_s))
            return answer.url, served if served in (*RDF_TYPES, formats.HTML) else format_of_file(url).media_type

        visit = self._web.visit(url, login)
        try:
            async with asyncio.timeout(_PAGE_TIME_S):
                if form:
                    headers = {"Accept": _RDF, "Content-Type": "application/x-www-form-urlencoded"}
                    base, hint = await visit.request("POST", save, headers, body=form.encode(), timeout_s=silence_s)
                else:
                    base, hint = await visit.request("GET", save, _ACCEPT, timeout_s=silence_s)
        except TimeoutError:
            raise NotJudgedError(f"One page took longer than the limit of {_PAGE_TIME_S} s.") from None
        return await self._parse(base, hint), base

    async def _open(self, location: str) -> tuple[list[Statement], str]:
        is_input = location == STANDARD_INPUT

        async def chunks() -> AsyncIterator[bytes]:
            with nullcontext(sys.stdin.buffer) if is_input else open(location, "rb") as file:
                while chunk := file.read(8 * CHUNK_BYTES):
                    yield chunk
                    await asyncio.sleep(0)

        await self._save(chunks())
        base = "file:///input" if is_input else Path(location).as_uri()
        hint = formats.HTML if location.lower().endswith((".html", ".htm")) else format_of_file(location).media_type
        return await self._parse(base, hint), base

    async def _save(self, chunks: AsyncIterator[bytes]) -> None:
        """The parser may have to read a page twice, and a pipe or a download can be read only once."""
        with self._copy.open("wb") as copy:
            async for chunk in chunks:
                if self._bytes + copy.tell() + len(chunk) > self._limits.max_bytes:
                    limit = in_bytes(self._limits.max_bytes)
                    raise NotJudgedError(f"It is larger than the limit of {limit} (--max-source-size).")
                copy.write(chunk)
            self._bytes += copy.tell()

    async def _parse(self, base: str, hint: str | None) -> list[Statement]:
        self._pages += 1
        if self._pages > self._limits.max_pages:
            raise NotJudgedError(f"It has more than the limit of {self._limits.max_pages:,} pages (--max-pages).")
        page = SourcePage(
            path=self._copy, base=as_iri(base), hint=hint, number=self._pages, max_bytes=self._limits.max_bytes
        )
        statements = await self._contexts.supplying(
            lambda contexts: self._sandbox.call(statements_in, page, contexts, cpu_s=_STUCK_CPU_S), {}
        )
        self._on_page()
        return statements
