"""Reading sources to their last page.

A page that still fails after some tries refuses the whole source, since half a catalogue would withdraw the other half.
"""

import asyncio
import fcntl
import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from disthealth.documents import Notice
from disthealth.errors import SourceError
from disthealth_catalog.catalogue import Catalogue, Wanted, conclude
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.downloads import Snapshot
from disthealth_catalog.harvest import Harvest, Shortfall
from disthealth_catalog.loading import PageLoader, PartialReadError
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

if TYPE_CHECKING:  # `list` and `check` have no use for the broker's client, which is slow to load.
    from disthealth_core.records.erased import ErasedSet

PASTED = "the description"
# A limit for hostile input. Reading a million distributions takes under 100 MB.
_PARSER_MEMORY_BYTES = 1_000_000_000
_DATA_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".pdf")
_TRIES, _PAUSE_S = 3, 0.5
_FOLDER_PREFIX = "disthealth-source-"
# A folder this young may be one that its owner is about to lock.
_YOUNG_S = 60


class AccessRefusedError(SourceError):
    """The server answered 401 or 403."""


class Pushed(NamedTuple):
    """A description of some datasets of a source. No link in it is followed."""

    source: Source
    text: bytes
    media_type: str | None
    charset: str | None
    # As the source's last reading found them, so that the same datasets get the same IRIs.
    base: str
    is_private: bool


@asynccontextmanager
async def reading(
    web: Web,
    sources: Sequence[Source | Pushed | bytes],
    limits: SourceLimits,
    on_page: Callable[[], object] = lambda: None,
    *,
    with_mentions: bool = False,
    erased: "ErasedSet | None" = None,
    earlier: Snapshot | None = None,
) -> AsyncIterator[Catalogue]:
    """What the sources declare, for as long as the block lasts. Bytes are a pasted description.

    Only a check needs the mentions, which tell where each URL was given. With `earlier`, which may be empty, the
    catalogue tells whether it `is_unchanged`. It has distributions and a snapshot only if its pages were parsed.
    Raises SourceError, naming the source, the cause and the place.
    """
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_scratch_folder())
            catalogue = stack.enter_context(closing(Catalogue(folder / "distributions")))
        except (OSError, sqlite3.Error) as error:
            raise SourceError(f"Cannot read sources: our temporary folder (TMPDIR) cannot be used: {error}.") from None
        async with Sandbox(1, _PARSER_MEMORY_BYTES) as sandbox:
            for source in sources:
                new_loader = partial(PageLoader, web, sandbox, folder, limits=limits, on_page=on_page)
                await _SourceReader(new_loader, source, catalogue, erased).read(with_mentions, earlier)
        yield catalogue


class _SourceReader:
    def __init__(
        self,
        new_loader: Callable[[Source], PageLoader],
        given: Source | Pushed | bytes,
        catalogue: Catalogue,
        erased: "ErasedSet | None",
    ) -> None:
        self._new_loader, self._given, self._catalogue, self._erased = new_loader, given, catalogue, erased
        self._source = (
            given.source
            if isinstance(given, Pushed)
            else Source(location=PASTED)
            if isinstance(given, bytes)
            else given
        )
        location = without_secrets(self._source.location) if isinstance(given, Source) else PASTED
        self._shown = "standard input" if location == STANDARD_INPUT else tidy(location)
        self._loader = new_loader(self._source)

    async def read(self, with_mentions: bool, earlier: Snapshot | None) -> None:
        catalogue, is_pushed = self._catalogue, isinstance(self._given, Pushed)
        try:
            if earlier and await self._loader.finds_unchanged(earlier):
                catalogue.is_unchanged = True
                return
            await self._spool_until_steady(notes_pages=earlier is not None and not self._source.is_endpoint)
            loader = self._loader
            wanted = Wanted(
                self._source.location,
                loader.limits,
                self._disclosure(),
                with_mentions,
                with_datasets=is_pushed,
                with_digest=loader.snapshot is not None,
            )
            outcome = await loader.call(conclude, loader.spool, catalogue.path, wanted)
            loader.spool.unlink()
        except (RequestFailedError, NotJudgedError, OSError, sqlite3.Error) as error:
            place = f", at its page {at}" if (at := self._loader.at) and at != self._source.url else ""
            kind = AccessRefusedError if getattr(error, "outcome", None) == "auth-required" else SourceError
            raise kind(self._safe(f"Cannot read {self._shown}{place}: {self._cause(error)}")) from None
        if not outcome.is_catalogue:
            unread = (one.message for one in loader.warnings if one.code == "linked-catalogues")
            lack = " ".join(("it declares no dataset in DCAT, schema.org or VoID.", *unread))
            raise SourceError(self._safe(f"Cannot use {self._shown}: {lack}"))
        if loader.records_without_rdf:
            loader.warn("unread-records", f"{counted(loader.records_without_rdf, 'record')} held no DCAT.")
        if not (outcome.distributions or is_pushed):
            loader.warn("nothing-to-check", "There is nothing to check: none of its datasets has a distribution.")
        for warning in loader.warnings:
            catalogue.warnings.append(
                Notice(code=warning.code, message=self._safe(f"{self._shown}: {warning.message}"))
            )
        catalogue.datasets, catalogue.is_private, catalogue.snapshot = (
            outcome.datasets,
            loader.is_private,
            loader.snapshot,
        )
        if earlier and (snapshot := loader.snapshot):
            snapshot.is_private = loader.is_private
            snapshot.result = (outcome.digest, catalogue.base, loader.is_private, *catalogue.warnings)
            catalogue.is_unchanged = snapshot.result == earlier.result

    async def _spool_until_steady(self, *, notes_pages: bool) -> None:
        """An edit during the reading can hide a dataset. Some portals also count records that they never give."""
        tries: list[Harvest] = []
        for number in range(1, _TRIES + 1):
            if number > 1:
                self._loader.spool.unlink(missing_ok=True)
                self._loader, before = self._new_loader(self._source), self._loader
                self._loader.waited_s = before.waited_s
                await asyncio.sleep(_PAUSE_S)
            self._loader.snapshot = Snapshot() if notes_pages else None
            try:
                tries.append(harvest := await self._spool())
            except PartialReadError as error:
                if number == _TRIES:
                    raise NotJudgedError(f"{error} That was so on each of {_TRIES} tries.") from None
                continue
            is_in_doubt = harvest.shortfalls or (harvest.met_an_empty_page and number < _TRIES)
            if not is_in_doubt or _agree(tries):
                break
        else:
            raise NotJudgedError(f"{_in_words(tries[-1].shortfalls[0])}, and other numbers on {_TRIES - 1} more tries.")
        for shortfall in harvest.shortfalls:
            lack = f"Nothing is known of the other {shortfall.promised - shortfall.given:,}."
            self._loader.warn("partial-source", f"{_in_words(shortfall)} on repeated tries. {lack}")
        self._catalogue.failed_links |= harvest.failed_datasets.keys() | harvest.failed_catalogues.keys()
        self._catalogue.read_links = harvest.read_links if harvest.failed_catalogues else None

    async def _spool(self) -> Harvest:
        loader, source, given = self._loader, self._source, self._given
        harvest = Harvest(loader, self._disclosure())
        if isinstance(given, Pushed):
            loader.is_private |= given.is_private
            await loader.parse(loader.posted(given.text, given.base, given.media_type, given.charset), is_pushed=True)
        elif isinstance(given, bytes):
            await harvest.read(loader.posted(given, "file:///pasted"))
        elif source.is_endpoint:
            await read_endpoint(loader)
        else:
            first = await (loader.download(first_url(source.url)) if source.is_url else loader.open(source.location))
            self._catalogue.base = first.base
            await harvest.read(first)
        return harvest

    def _disclosure(self) -> Disclosure:
        return Disclosure.of(self._source, self._loader.is_private, self._erased)

    def _safe(self, message: str) -> str:
        if self._loader.is_private:
            # A quoted line that was shortened may start in the middle of a key.
            message = re.sub(r"…\S+", "…", self._disclosure().shown(message))
        return tidy(message, 3000)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, sqlite3.Error):
            return str(no_room(error))
        if isinstance(error, NotJudgedError) and self._shown.lower().endswith(_DATA_EXTENSIONS):
            option = "--url" if self._source.is_url else "--file"
            return f"It seems to be data, and not a description of data. Check it with `disthealth check {option}`."
        return f"{error.strerror}." if isinstance(error, OSError) else str(error)


def _agree(tries: Sequence[Harvest]) -> bool:
    """The last two were given the same. A busy portal never gives that, so it is enough that all lack as many."""
    lacking = {tuple((link, promised - given) for link, promised, given in one.shortfalls) for one in tries}
    is_repeated = len(tries) > 1 and (tries[-1].digest, tries[-1].shortfalls) == (
        tries[-2].digest,
        tries[-2].shortfalls,
    )
    return is_repeated or (len(tries) == _TRIES and len(lacking) == 1)


def _in_words(shortfall: Shortfall) -> str:
    which = f"The linked catalogue {shortfall.link}" if shortfall.link else "The catalogue"
    return f"{which} says that it has {counted(shortfall.promised, 'dataset')}, but gave {shortfall.given:,}"


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """It may hold gigabytes, so those that a killed process left behind are removed first."""
    # Python remembers the temporary folder, and a cleaning job may have removed it since.
    parent = Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _YOUNG_S:
                with _locked(old):
                    shutil.rmtree(old)
    with (
        tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, ignore_cleanup_errors=True) as folder,
        _locked(Path(folder)),
    ):
        yield Path(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
