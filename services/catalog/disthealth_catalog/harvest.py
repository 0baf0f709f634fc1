"""Everything that a source leads to: its pages, and the catalogues and datasets that it only links to."""

import asyncio
from collections import Counter, deque
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from disthealth_catalog.catalogue import survey, unread_datasets
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.downloads import Download
from disthealth_catalog.loading import PageLoader
from disthealth_catalog.pages import QueryRefusedError
from disthealth_catalog.settings import SourceLimitError
from disthealth_catalog.sources import first_url
from disthealth_catalog.sources.csw_windows import USUAL_WINDOWS, read_in_parts
from disthealth_catalog.spool import Rows
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.messages.sources import Source
from disthealth_core.secrets import without_secrets
from disthealth_core.text import counted
from disthealth_core.urls import host_of, normal_url

_PAGES_WITHOUT_NEWS = 20
_CATALOGUE_DEPTH = 10
# The client holds each host to its own limit as well.
_LINKS_AT_ONCE = 4
# Thousands of links to a host that is down would otherwise take hours to time out.
_SILENCES_IN_A_ROW = 8
_FAILURES_SHOWN = 10


class Shortfall(NamedTuple):
    """A catalogue gave fewer datasets than it says that it has."""

    # None for the source itself.
    link: str | None
    promised: int
    given: int


class _Paged(NamedTuple):
    # How many items the pages should hold, if they say.
    promised: int | None
    is_estimate: bool
    # The first page that we were given is not the first that there is.
    starts_late: bool
    has_content: bool
    # The last position for which a CSW gave records, when it may have more than it lets one query page through.
    window: int | None


class Harvest:
    """One try at reading a source into the spool."""

    def __init__(self, loader: PageLoader, disclosure: Disclosure) -> None:
        self._loader, self._source, self._disclosure = loader, loader.source, disclosure
        self._seen, self._silences, self._rows = {loader.source.url}, Counter[str](), Rows()
        self.shortfalls: list[Shortfall] = []
        self.met_an_empty_page = False
        # The same for two tries that were given the same datasets and URLs.
        self.digest = 0
        # The links that were read, and why the others were not.
        self.read_links: set[str] = set()
        self.failed_catalogues: dict[str, str] = {}
        self.failed_datasets: dict[str, str] = {}

    async def read(self, first: Download) -> None:
        parts = await self._read_catalogue(first, None)
        if not self._source.is_url:
            why = "Links are only followed when the catalogue is read from a URL."
            self.failed_catalogues = dict.fromkeys(map(_name_of, parts), why)
        else:
            await self._read_linked_catalogues(parts)
        await self._read_linked_datasets()
        self._warn_of("linked-catalogues", "catalogue", self.failed_catalogues)
        self._warn_of("linked-dataset-failed", "dataset", self.failed_datasets)

    async def _read_catalogue(self, first: Download, link: str | None) -> list[str]:
        """Gives the links to its own parts. `link` is None for the source itself."""
        loader, since = self._loader, self._rows
        paged = await self._read_pages(first, link)
        if paged.window and self._source.is_url:

            async def read_part(url: str) -> None:
                await self._read_pages(await loader.download(url), link)

            is_split = await read_in_parts(loader, first.base, link, paged.window, read_part)
            if not is_split and paged.promised == paged.window:
                loader.warn("partial-source", f"It stops counting at {paged.window:,} records, and may have more.")
        found = await loader.call(survey, loader.spool, since, bool(paged.promised), loader.limits.max_pages)
        self._rows = found.rows
        if link and not (paged.has_content or found.subcatalogues):
            raise NotJudgedError("It describes no dataset.")
        if paged.promised and found.items < paged.promised:
            # A saved page cannot have shifted on its way: it is all that the user means to give us.
            if self._source.is_url and not paged.is_estimate:
                self.shortfalls.append(Shortfall(link, paged.promised, found.items))
            else:
                promise = f"It says that it has {counted(paged.promised, 'dataset')}"
                loader.warn("partial-source", f"{promise}, and its pages hold {found.items:,}.")
        if paged.starts_late:
            loader.warn(
                "partial-source", "This is not the first page of its catalogue, and earlier pages are not read."
            )
        parts = (part for part in found.subcatalogues if not self._disclosure.hides_link(part))
        return [part for part in parts if without_secrets(part) not in self._seen]

    async def _read_pages(self, first: Download, link: str | None) -> _Paged:
        """Each page once, to the last."""
        loader, download, waiting = self._loader, first, deque[tuple[str, str]]()
        self._seen.add(first.base)
        summary = opening = await loader.parse(first, described_at=link)
        digests, without_news, total, reached, was_refused = set[int](), 0, None, 0, False
        while True:
            # The highest, since a dataset that is deleted during the reading moves another to a page already read.
            total = total if summary.total is None else max(total or 0, summary.total)
            reached = summary.csw_position or reached
            without_news = 0 if summary.has_content and summary.digest not in digests else without_news + 1
            if summary.has_content:
                digests.add(summary.digest)
            for page in summary.next_pages or filter(None, [download.next_page]):
                # A saved answer of an API names a next page that only its server has.
                is_own_file = page.startswith("file:") and page.partition("?")[0] == download.base
                if (name := without_secrets(page) if loader.secrets else page) not in self._seen and not is_own_file:
                    self._seen.add(name)
                    waiting.append((page, download.base))
            # Empty pages within a stated total stand for records that are counted and not given.
            if not waiting or (without_news == _PAGES_WITHOUT_NEWS and total and not summary.has_content):
                break
            if without_news == _PAGES_WITHOUT_NEWS:
                raise NotJudgedError(f"Its pages have no end: the last {without_news} declared nothing new.")
            try:
                download = await self._next_page(*waiting.popleft())
                summary = await loader.parse(download, described_at=link)
            except (QueryRefusedError, RequestFailedError) as error:
                if not (was_refused := bool(reached) and getattr(error, "status", 400) in (400, 500)):
                    raise
                break
            if not summary.unpacked_bytes:
                # It may be how the list ends, or a script that crashed.
                self.met_an_empty_page = self._source.is_url
                loader.warn("partial-source", f"Its page {loader.at} is empty.")
        loader.at, before = None, opening.items_before
        self.digest += sum(digests)
        is_cut = was_refused or (reached < (total or 0) and reached % 10 == 0) or reached in USUAL_WINDOWS
        return _Paged(
            promised=None if total is None or before is None else total - before,
            is_estimate=opening.total_is_estimate,
            starts_late=before != 0,
            has_content=bool(digests),
            window=reached if is_cut and before == 0 else None,
        )

    async def _next_page(self, page: str, linked_from: str) -> Download:
        self._loader.at = _name_of(page)
        if page.startswith("file:") and linked_from.startswith("file:"):
            return await self._loader.open(_local_page(page, self._source))
        return await self._loader.download(page)

    async def _read_linked_catalogues(self, links: list[str]) -> None:
        """One after another, so that what each adds to the spool can be held against its own total."""
        waiting = deque((link, 1) for link in links)
        while waiting:
            link, depth = waiting.popleft()
            if (name := _name_of(link)) in self._seen:
                continue
            self._seen.add(name)
            self._loader.limits.require_pages(self._loader.pages + len(self.failed_catalogues) + 1)
            try:
                if depth > _CATALOGUE_DEPTH:
                    raise NotJudgedError(f"It lies more than the limit of {_CATALOGUE_DEPTH} catalogues deep.")
                first = await self._download_link(first_url(link), is_dataset=False)
                waiting += ((part, depth + 1) for part in await self._read_catalogue(first, name))
                self.read_links.add(name)
            except SourceLimitError:
                raise
            except (RequestFailedError, NotJudgedError) as error:
                self.failed_catalogues[name] = f"At its page {at}: {error}" if (at := self._loader.at) else str(error)
                self._loader.at = None

    async def _read_linked_datasets(self) -> None:
        """Links and next pages in these descriptions are not followed."""
        loader, is_url = self._loader, self._source.is_url
        named = await loader.call(unread_datasets, loader.spool, loader.limits.max_pages)
        named = Counter({link: count for link, count in named.items() if not self._disclosure.hides_link(link)})
        links = [link for link in named if link and link not in self._seen] if is_url else []
        if unfollowed := named.total() - sum(named[link] for link in links):
            why = "" if is_url else " Such links are only followed when the catalogue is read from a URL."
            loader.warn("linked-datasets", f"It names {counted(unfollowed, 'dataset')} without describing them.{why}")
        loader.limits.require_pages(loader.pages + len(links))
        waiting = iter(links)

        async def work() -> None:
            for link in waiting:
                name = _name_of(link)
                try:
                    download = await self._download_link(link, is_dataset=True)
                    if not (await loader.parse(download, described_at=name)).has_content:
                        raise NotJudgedError("It describes no dataset.")
                    self.read_links.add(name)
                except SourceLimitError:
                    raise
                except (RequestFailedError, NotJudgedError) as error:
                    self.failed_datasets[name] = str(error)

        workers = [asyncio.create_task(work()) for _ in range(_LINKS_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _download_link(self, link: str, *, is_dataset: bool) -> Download:
        host = host_of(link)
        if self._silences[host] >= _SILENCES_IN_A_ROW:
            raise NotJudgedError(f"It was not requested, since {host} has stopped answering.")
        try:
            download = await self._loader.download(link, role="dataset" if is_dataset else "catalogue")
        except RequestFailedError as failure:
            is_silent = failure.outcome in ("network-error", "rate-limited") or failure.status in (502, 503, 504)
            self._silences[host] = self._silences[host] + 1 if is_silent else 0
            raise
        self._silences[host] = 0
        return download

    def _warn_of(self, code: str, noun: str, failures: dict[str, str]) -> None:
        for link, cause in sorted(failures.items())[:_FAILURES_SHOWN]:
            self._loader.warn(code, f"Cannot read the linked {noun} {link}: {cause}")
        if (more := len(failures) - _FAILURES_SHOWN) > 0:
            self._loader.warn(code, f"Cannot read {counted(more, f'further linked {noun}')} either.")


def _name_of(link: str) -> str:
    return without_secrets(normal_url(link))


def _local_page(link: str, source: Source) -> str:
    """Only a local source may name local pages, and only beside it."""
    path, first = Path(url2pathname(urlsplit(link).path)).resolve(), Path(source.location)
    if not (first.is_absolute() and path.is_relative_to(first.resolve().parent)):
        raise NotJudgedError("A next page must be an http URL, or a file in the folder of the first.")
    return str(path)
