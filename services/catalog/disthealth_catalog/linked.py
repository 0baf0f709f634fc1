"""Fetching the descriptions of datasets that a catalogue only links to."""

import asyncio
from collections import Counter

from disthealth_catalog.loading import PageLoader
from disthealth_catalog.settings import SourceLimitError
from disthealth_core.content.findings import NotJudgedError
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.secrets import without_secrets
from disthealth_core.urls import host_of, normal_url

# The client holds each host to its own limit as well.
_AT_ONCE = 4
# Thousands of links to a host that is down would otherwise take hours to time out.
_SILENCES_IN_A_ROW = 8


async def read_linked(loader: PageLoader, links: list[str]) -> dict[str, str]:
    """Tells why, for each link that could not be read. Links and next pages in these descriptions are not followed."""
    loader.limits.require_pages(loader.pages + len(links))
    waiting, failures, silences = iter(links), dict[str, str](), Counter[str]()

    async def read(link: str) -> None:
        host = host_of(link)
        if silences[host] >= _SILENCES_IN_A_ROW:
            raise NotJudgedError(f"It was not requested, since {host} has stopped answering.")
        try:
            download = await loader.download(link, is_linked=True)
        except RequestFailedError as failure:
            is_silent = failure.outcome in ("network-error", "rate-limited")
            silences[host] = silences[host] + 1 if is_silent else 0
            raise
        silences[host] = 0
        if not (await loader.parse(download, described_at=without_secrets(normal_url(link)))).has_content:
            raise NotJudgedError("It describes no dataset.")

    async def work() -> None:
        for link in waiting:
            try:
                await read(link)
            except SourceLimitError:
                raise
            except (RequestFailedError, NotJudgedError) as error:
                failures[without_secrets(normal_url(link))] = str(error)

    workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    return failures
