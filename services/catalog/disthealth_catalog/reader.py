"""Reading sources to their last page.

One failed page refuses the whole source, since half a catalogue would withdraw the other half.
"""

import asyncio
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path

from disthealth.documents import Notice
from disthealth.errors import SourceError
from disthealth_catalog.catalogue import Catalogue
from disthealth_catalog.conclusions import conclude, survey
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.iris import WITHOUT_SCHEME
from disthealth_catalog.linked import read_linked
from disthealth_catalog.loading import STUCK_CPU_S, PageLoader, PartialReadError
from disthealth_catalog.paging import Paged, read_pages
from disthealth_catalog.scratch import scratch_folder
from disthealth_catalog.settings import SourceLimits
from disthealth_catalog.sources import first_url
from disthealth_catalog.sources.endpoint import read_endpoint
from disthealth_catalog.spool import no_room
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Web
from disthealth_core.messages.sources import STANDARD_INPUT, Source
from disthealth_core.sandbox.pool import Sandbox
from disthealth_core.secrets import without_secrets
from disthealth_core.text import counted, tidy

PASTED = "the description"
# A limit for hostile input. Reading a million distributions takes under 100 MB.
_PARSER_MEMORY_BYTES = 1_000_000_000
_DATA_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pdf")
_ATTEMPTS, _PAUSE_S = 3, 0.5
_FAILED_LINKS_SHOWN = 10


@asynccontextmanager
async def reading(
    web: Web,
    sources: Sequence[Source | bytes],
    limits: SourceLimits,
    on_page: Callable[[], object] = lambda: None,
    *,
    with_mentions: bool = False,
) -> AsyncIterator[Catalogue]:
    """What the sources declare, for as long as the block lasts. Bytes are a pasted description.

    Only a check needs the mentions, which tell where each URL was given.
    Raises SourceError, naming the source, the cause and the place.
    """
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(scratch_folder())
            catalogue = stack.enter_context(closing(Catalogue(folder / "distributions")))
        except (OSError, sqlite3.Error) as error:
            raise SourceError(f"Cannot read sources: our temporary folder (TMPDIR) cannot be used: {error}.") from None
        async with Sandbox(1, _PARSER_MEMORY_BYTES) as sandbox:
            for source in sources:
                await _SourceReader(web, sandbox, folder, source, limits, on_page, catalogue).read(with_mentions)
        yield catalogue


class _SourceReader:
    def __init__(
        self,
        web: Web,
        sandbox: Sandbox,
        folder: Path,
        source: Source | bytes,
        limits: SourceLimits,
        on_page: Callable[[], object],
        catalogue: Catalogue,
    ) -> None:
        self._sandbox, self._folder, self._limits, self._catalogue = sandbox, folder, limits, catalogue
        self._text = source if isinstance(source, bytes) else None
        self._source = Source(location=PASTED) if isinstance(source, bytes) else source
        # A URL that lacks its scheme is taken for a path, and so still has its key.
        location = without_secrets(self._source.location)
        self._shown = "standard input" if location == STANDARD_INPUT else tidy(location)
        self._new_loader = partial(PageLoader, web, sandbox, folder, self._source, limits, on_page)
        self._loader = self._new_loader()
        self._unread_parts = ""

    async def read(self, with_mentions: bool) -> None:
        try:
            await self._spool_until_whole()
            loader, output = self._loader, self._folder / "distributions"
            arguments = (loader.spool, output, self._source.location, self._limits, with_mentions, self._disclosure())
            outcome = await self._sandbox.call(conclude, *arguments, cpu_s=STUCK_CPU_S)
            loader.spool.unlink()
        except (RequestFailedError, NotJudgedError, OSError, sqlite3.Error) as error:
            place = f", at its page {at}" if (at := self._loader.at) and at != self._source.location else ""
            raise SourceError(self._safe(f"Cannot read {self._shown}{place}: {self._cause(error)}")) from None
        if not outcome.is_catalogue:
            lack = f"it declares no dataset in DCAT, schema.org or VoID. {self._unread_parts}"
            raise SourceError(self._safe(f"Cannot use {self._shown}: {lack}".strip()))
        if self._unread_parts:
            self._warn("linked-catalogues", self._unread_parts)
        for warning in loader.warnings:
            self._warn(warning.code, warning.message)
        if loader.records_without_rdf:
            self._warn("unread-records", f"{counted(loader.records_without_rdf, 'record')} held no DCAT.")
        if not outcome.distributions:
            self._warn("nothing-to-check", "There is nothing to check: none of its datasets has a distribution.")

    async def _spool_until_whole(self) -> None:
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._spool()
            except PartialReadError:
                self._loader.spool.unlink(missing_ok=True)
                self._loader = self._new_loader()
                await asyncio.sleep(_PAUSE_S)
        try:
            return await self._spool()
        except PartialReadError as error:
            raise NotJudgedError(f"{error} It was read {_ATTEMPTS} times, and never came whole.") from None

    async def _spool(self) -> None:
        loader, source = self._loader, self._source
        if source.is_endpoint:
            await read_endpoint(loader)
            return
        if self._text is not None:
            first = loader.pasted(self._text)
        elif source.is_url:
            first = await loader.download(first_url(source.location))
        else:
            first = await loader.open(source.location)
        paged = await read_pages(loader, first)
        found = await self._sandbox.call(survey, loader.spool, self._limits, bool(paged.promised), cpu_s=STUCK_CPU_S)
        self._require_whole(paged, found.items)
        if parts := ", ".join(without_secrets(url) for url in found.subcatalogues if url not in paged.pages):
            self._unread_parts = f"Catalogues that it only links to are not read. Give each as a source: {parts}"
        links = [link for link in found.links if link and link not in paged.pages] if source.is_url else []
        if unfollowed := found.links.total() - sum(found.links[link] for link in links):
            why = "" if source.is_url else " Such links are only followed when the catalogue is read from a URL."
            self._warn("linked-datasets", f"It names {counted(unfollowed, 'dataset')} without describing them.{why}")
        failures = await read_linked(loader, links)
        self._catalogue.failed_links.update(failures)
        for link, cause in sorted(failures.items())[:_FAILED_LINKS_SHOWN]:
            self._warn("linked-dataset-failed", f"Cannot read the linked dataset {link}: {cause}")
        if (more := len(failures) - _FAILED_LINKS_SHOWN) > 0:
            self._warn("linked-dataset-failed", f"Cannot read {counted(more, 'further linked dataset')} either.")

    def _require_whole(self, paged: Paged, items: int) -> None:
        if paged.promised and items < paged.promised:
            shortfall = f"It says that it has {counted(paged.promised, 'dataset')}, and its pages hold {items:,}."
            # A saved page cannot have shifted or been cut on its way: it is all that the user means to give us.
            if self._source.is_url and not paged.is_estimate:
                raise PartialReadError(shortfall)
            self._warn("partial-source", shortfall)
        if paged.starts_late:
            self._warn("partial-source", "This is not the first page of its catalogue, and earlier pages are not read.")

    def _warn(self, code: str, message: str) -> None:
        self._catalogue.warnings.append(Notice(code=code, message=self._safe(f"{self._shown}: {message}")))

    def _safe(self, message: str) -> str:
        if self._loader.is_private:
            # A quoted line that was shortened may start in the middle of a key.
            message = re.sub(r"…\S+", "…", self._disclosure().shown(message))
        return tidy(message, 3000)

    def _disclosure(self) -> Disclosure:
        keys = tuple(secret.partition("=")[2] for secret in self._loader.secrets)
        return Disclosure(is_private=self._loader.is_private, keys=keys)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, sqlite3.Error):
            return str(no_room(error))
        if isinstance(error, NotJudgedError) and self._source.location.lower().endswith(_DATA_EXTENSIONS):
            option = "--url" if self._source.is_url else "--file"
            return f"It seems to be data, and not a description of data. Check it with `disthealth check {option}`."
        if not isinstance(error, OSError):
            return str(error)
        typed = self._source.location.removeprefix(f"{Path.cwd()}/")
        is_url = isinstance(error, FileNotFoundError) and WITHOUT_SCHEME.fullmatch(typed)
        return f"{error.strerror}." + (" If this is a URL, put https:// before it." if is_url else "")
