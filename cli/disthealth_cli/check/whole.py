"""A whole check, from what the user named to its statuses. The command, the Python call and the validator share it."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from disthealth.documents import Notice, Status
from disthealth_catalog.catalogue import Catalogue
from disthealth_catalog.distributions import Distribution, combined
from disthealth_catalog.reader import reading
from disthealth_catalog.settings import SourceLimits
from disthealth_cli.check.strict import StrictCheck
from disthealth_cli.check.targets import declared_url
from disthealth_cli.progress import progress
from disthealth_cli.settings import CheckSettings
from disthealth_core.http.samples import Sampler, sampling
from disthealth_core.http.web import Web
from disthealth_core.messages.sources import Source
from disthealth_core.text import in_bytes
from disthealth_importer.importing import ImportProgress
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.data_warnings import overdue_among, with_overdue
from disthealth_rollup.views.status import status_of

Warn = Callable[[Notice], object]


@dataclass(frozen=True, kw_only=True)
class Targets:
    sources: Sequence[Source] = ()
    urls: Sequence[str] = ()
    endpoints: Sequence[str] = ()
    files: Sequence[Path] = ()
    # Of the URLs and the files.
    media_type: str | None = None


@asynccontextmanager
async def catalogue_of(
    web: Web, sources: Sequence[Source], limits: SourceLimits, *, quiet: bool = False, with_mentions: bool = False
) -> AsyncIterator[Catalogue]:
    async with AsyncExitStack() as stack:
        with progress("Reading pages", quiet=quiet or not sources) as advance:
            pages = count(1)
            catalogue = await stack.enter_async_context(
                reading(web, sources, limits, lambda: advance(next(pages), None), with_mentions=with_mentions)
            )
        yield catalogue


async def declared_by(
    web: Web, targets: Targets, limits: SourceLimits, *, quiet: bool = False, on_warning: Warn = lambda _: None
) -> list[Distribution]:
    single = [declared_url(url, targets.media_type) for url in targets.urls]
    single += [declared_url(url, None, is_endpoint=True) for url in targets.endpoints]
    found = [Distribution(declaration, login=login) for declaration, login in single]
    if targets.sources:
        async with catalogue_of(web, targets.sources, limits, quiet=quiet, with_mentions=True) as catalogue:
            found += catalogue
        for warning in catalogue.warnings:
            on_warning(warning)
    return combined(found) if single else found


async def check(
    targets: Targets,
    settings: CheckSettings,
    *,
    quiet: bool = False,
    on_warning: Warn = lambda _: None,
) -> list[tuple[Distribution, Status]]:
    """In the order in which they were declared. `on_warning` hears what concerns a source as a whole."""
    async with sampling(settings.web, settings.judge) as sampler:
        distributions = await declared_by(sampler.web, targets, settings.reading, quiet=quiet, on_warning=on_warning)
        strict, total = StrictCheck(sampler, settings), len(distributions) + len(targets.files)
        records: dict[int, Record] = {}
        with progress("Checking", lambda: _downloads(dict(strict.importing)), quiet=quiet) as advance:
            advance(0, total)
            files = [await strict.file(path, targets.media_type) for path in targets.files]
            async for distribution, record in strict.results(distributions):
                records[id(distribution)] = record
                advance(len(files) + len(records), total)
    checked = files + [(distribution, records[id(distribution)]) for distribution in distributions]
    overdue = overdue_among(records.values())
    return [(distribution, with_overdue(status_of(record), overdue)) for distribution, record in checked]


async def check_description(
    sampler: Sampler, settings: CheckSettings, description: Source | bytes
) -> AsyncGenerator[list[str] | Status | Notice, None]:
    """For the gateway's validator: the distributions' URLs, each status as it comes, and the source's warnings."""
    async with reading(sampler.web, [description], settings.reading, with_mentions=True) as catalogue:
        distributions = list(catalogue)
    yield [one.declaration.url for one in distributions]
    async with aclosing(StrictCheck(sampler, settings, deep_if_read_whole=True).results(distributions)) as results:
        async for _, record in results:
            yield status_of(record)
    for warning in catalogue.warnings:
        yield warning


def _downloads(importing: dict[str, ImportProgress]) -> list[str]:
    lines = []
    for url, so_far in importing.items():
        seconds, of = max(time.monotonic() - so_far.started, 0.1), f" of {in_bytes(so_far.size)}" if so_far.size else ""
        read, speed = f"{in_bytes(so_far.bytes_read)}{of}", f"{in_bytes(int(so_far.bytes_read / seconds))}/s"
        if so_far.triples:
            read, speed = f"{read}, {so_far.triples:,} triples", f"{speed}, {so_far.triples / seconds:,.0f} triples/s"
        lines.append(f"  {read} ({speed})  {url}")
    return lines
