"""Following a source's pages to the last."""

from collections import deque
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from disthealth.documents import Notice
from disthealth_catalog.loading import Download, PageLoader
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.messages.sources import Source
from disthealth_core.secrets import without_secrets
from disthealth_core.urls import normal_url

_PAGES_WITHOUT_NEWS = 20


class Paged(NamedTuple):
    # The URL of each page that was read.
    pages: set[str]
    # How many items those pages should hold, if they say.
    promised: int | None
    is_estimate: bool
    # The first page that we were given is not the first that there is.
    starts_late: bool


async def read_pages(loader: PageLoader, first: Download) -> Paged:
    source, download = loader.source, first
    seen, waiting = {first.base, source.location}, deque[tuple[str, str]]()
    digests, without_news = set[int](), 0
    summary = opening = await loader.parse(first)
    total = None
    while True:
        # The highest, since a dataset that is deleted during the reading moves another to a page already read.
        total = total if summary.total is None else max(total or 0, summary.total)
        without_news = 0 if summary.has_content and summary.digest not in digests else without_news + 1
        digests.add(summary.digest)
        for link in summary.next_pages or filter(None, [download.next_page]):
            # A saved answer of an API names a next page that only its server has.
            is_own_file = link.startswith("file:") and link.partition("?")[0] == download.base
            if (name := without_secrets(link) if loader.secrets else link) not in seen and not is_own_file:
                seen.add(name)
                waiting.append((link, download.base))
        if not waiting:
            break
        if without_news == _PAGES_WITHOUT_NEWS:
            raise NotJudgedError(f"Its pages have no end: the last {without_news} declared nothing new.")
        link, linked_from = waiting.popleft()
        loader.at = without_secrets(normal_url(link))
        if link.startswith("file:") and linked_from.startswith("file:"):
            download = await loader.open(_local_page(link, source))
        else:
            download = await loader.download(link)
        summary = await loader.parse(download)
        if not summary.unpacked_bytes:
            # It may be how the list ends, or a script that crashed.
            loader.warnings[Notice(code="partial-source", message=f"Its page {loader.at} is empty.")] = None
    loader.at = None
    before = opening.items_before
    promised = None if total is None or before is None else total - before
    return Paged(seen, promised, opening.total_is_estimate, starts_late=before != 0)


def _local_page(link: str, source: Source) -> str:
    """Only a local source may name local pages, and only beside it."""
    path, first = Path(url2pathname(urlsplit(link).path)).resolve(), Path(source.location)
    if not (first.is_absolute() and path.is_relative_to(first.resolve().parent)):
        raise NotJudgedError("A next page must be an http URL, or a file in the folder of the first.")
    return str(path)
