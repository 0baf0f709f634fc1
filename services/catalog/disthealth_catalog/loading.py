"""Getting one page of a source, from the web or a file, and having it parsed into the spool."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import TypeVar

from disthealth.documents import Notice
from disthealth.verdicts import RDF_TYPES
from disthealth_catalog.disclosure import Disclosure
from disthealth_catalog.downloads import Download, Role, Snapshot, conditions_in, stamp_of, version_of
from disthealth_catalog.iris import parameters_of
from disthealth_catalog.pages import PageSummary, SourcePage
from disthealth_catalog.parsing import parse_page
from disthealth_catalog.settings import SourceLimitError, SourceLimits
from disthealth_core import formats
from disthealth_core.backoff import backoff_s
from disthealth_core.content.chunks import CHUNK_BYTES
from disthealth_core.content.findings import MissingContextError, NotJudgedError
from disthealth_core.content.rdf.reading import ANY_BASE, Contexts
from disthealth_core.http.contexts import ContextLoader
from disthealth_core.http.failures import RequestFailedError, failed_status
from disthealth_core.http.web import Answer, Web
from disthealth_core.iris import as_iri
from disthealth_core.messages.fingerprint import content_length
from disthealth_core.messages.sources import STANDARD_INPUT, Source
from disthealth_core.sandbox.pool import Sandbox
from disthealth_core.secrets import split_secrets, without_secrets
from disthealth_core.text import in_bytes, tidy
from disthealth_core.urls import host_of, split_login

ACCEPT_RDF = f"{formats.TURTLE}, {formats.N_TRIPLES}, {formats.JSON_LD};q=0.9, {formats.RDF_XML};q=0.9"
_ACCEPT = {"Accept": f"{ACCEPT_RDF}, {formats.TRIG};q=0.8, {formats.N_QUADS};q=0.8, {formats.HTML};q=0.3, */*;q=0.2"}
# Processor time for the parser without progress.
_STUCK_CPU_S = 10.0
# A page gets ten minutes, and a second more for each 100 kB that has come.
_PAGE_TIME_S, _SLOWEST_BYTES_PER_S = 600, 100_000
_LINKED_BYTES = 50_000_000
_HINTS = frozenset({*RDF_TYPES, formats.HTML, formats.JSON})
_TRIES, _FIRST_WAIT_S, _LONGEST_WAIT_S = 4, 1.0, 300.0
_GATEWAY_ERRORS = (502, 503, 504)

T = TypeVar("T")
log = logging.getLogger("disthealth.catalog")


class PartialReadError(NotJudgedError):
    """Fewer items came than the source says it has. An edit during the reading does that, so another try may help."""


def wait_before_retry(failure: RequestFailedError, tries: int, role: Role) -> float | None:
    """None to give up."""
    wait_s = max(failure.retry_after_s or 0, backoff_s(tries, _FIRST_WAIT_S, _LONGEST_WAIT_S))
    is_busy = failure.outcome == "rate-limited" or failure.status in _GATEWAY_ERRORS
    is_unsteady = role == "page" and (failure.status in (408, 500) or failure.outcome == "network-error")
    return wait_s if (is_busy or is_unsteady) and tries < _TRIES and wait_s <= _LONGEST_WAIT_S else None


class PageLoader:
    """For one try at one source. Downloads may run side by side; the parser takes one page at a time."""

    def __init__(
        self,
        web: Web,
        sandbox: Sandbox,
        folder: Path,
        source: Source,
        limits: SourceLimits,
        on_page: Callable[[], object],
    ) -> None:
        self._web, self._sandbox, self._folder, self._on_page = web, sandbox, folder, on_page
        self.source, self.limits, self.spool = source, limits, folder / "statements"
        self.secrets = split_secrets(source.keyed_url or "")[1]
        self.is_private = bool(source.login or source.keyed_url or web.policy.current().terms(source.url).headers)
        self._contexts, self._parsing, self._names = ContextLoader(web), asyncio.Lock(), count()
        self.pages = self._downloaded = self._unpacked = self._distributions = self.records_without_rdf = 0
        self.waited_s = 0.0
        self.warnings: dict[Notice, None] = {}
        # The later page that is being read, for the message of an error.
        self.at: str | None = None
        # Set it to have the pages noted. It is dropped when a page cannot be noted.
        self.snapshot: Snapshot | None = None
        # What `finds_unchanged` has fetched, which the reading need not fetch again.
        self._fetched: dict[str, Download] = {}

    def warn(self, code: str, message: str) -> None:
        self.warnings[Notice(code=code, message=message)] = None

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        return await self._sandbox.call(function, *arguments, cpu_s=_STUCK_CPU_S)

    async def finds_unchanged(self, earlier: Snapshot) -> bool:
        """Whether each page of that reading is still the same. It parses nothing."""
        for number, (link, version) in enumerate(earlier.pages.items()):
            headers = _ACCEPT | dict(version.conditions)
            try:
                download = await (
                    self._open(link) if version.role == "file" else self._persist(link, headers, None, version.role)
                )
            except (RequestFailedError, NotJudgedError, OSError):
                if number == 0:
                    raise
                return False
            if download.path.exists():
                self._fetched[link] = download
                if (await asyncio.to_thread(version_of, download, version.role)).digest != version.digest:
                    return False
            elif download.place != version.place:
                return False

        async def has_the_same(contexts: Contexts) -> bool:
            if lacking := earlier.contexts.keys() - contexts.keys():
                raise MissingContextError(lacking.pop())
            return contexts == earlier.contexts

        is_same = bool(earlier.pages) and self.is_private == earlier.is_private
        return is_same and await self._contexts.supplying(has_the_same, {})

    async def download(
        self, link: str, headers: Mapping[str, str] = _ACCEPT, form: bytes | None = None, *, role: Role = "page"
    ) -> Download:
        try:
            download = self._fetched.pop(link, None) or await self._persist(link, headers, form, role)
        except (RequestFailedError, NotJudgedError):
            self.snapshot = None
            raise
        return await self._noted(link, role, download)

    async def open(self, location: str) -> Download:
        download = self._fetched.pop(location) if location in self._fetched else await self._open(location)
        return await self._noted(location, "file", download)

    def posted(self, text: bytes, base: str, media_type: str | None = None, charset: str | None = None) -> Download:
        (path := self._new_path()).write_bytes(text)
        return Download(path, base, hint=media_type if media_type in _HINTS else None, charset=charset)

    async def parse(
        self,
        download: Download,
        *,
        described_at: str | None = None,
        expected_statements: int = 0,
        is_pushed: bool = False,
    ) -> PageSummary:
        async with self._parsing:
            self.pages += 1
            self.limits.require_pages(self.pages)
            page = SourcePage(
                path=download.path,
                spool=self.spool,
                base=as_iri(download.base) or ANY_BASE,
                hint=download.hint,
                charset=download.charset,
                link_context=download.link_context,
                number=self.pages,
                described_at=described_at,
                is_pushed=is_pushed,
                expected_statements=expected_statements,
                limits=self.limits,
                bytes_before=self._unpacked,
                distributions_before=self._distributions,
            )
            contexts: dict[str, bytes | str] = {}
            try:
                summary = await self._contexts.supplying(lambda known: self.call(parse_page, page, known), contexts)
            finally:
                if download.stamp is None:
                    download.path.unlink(missing_ok=True)
            self._unpacked += summary.unpacked_bytes
            self._distributions += summary.distributions
        if self.snapshot and (download.stamp is None or download.stamp == stamp_of(download.path)):
            self.snapshot.contexts |= contexts
        else:
            self.snapshot = None
        self.records_without_rdf += summary.records_without_rdf
        self.warnings |= dict.fromkeys(summary.warnings)
        self._on_page()
        return summary

    async def _open(self, location: str) -> Download:
        is_input, path = location == STANDARD_INPUT, Path(location)
        base = "file:///input" if is_input else path.as_uri()
        with nullcontext(sys.stdin.buffer) if is_input else open(location, "rb") as file:
            if not is_input and path.is_file():
                self._downloaded += path.stat().st_size
                self.limits.require_size(self._downloaded)
                # Such a name as /dev/fd/3 means another file in the parser's process.
                return Download(path.resolve(), base, hint=_hint(location), stamp=stamp_of(path))

            async def chunks() -> AsyncIterator[bytes]:
                while chunk := file.read(8 * CHUNK_BYTES):
                    yield chunk
                    await asyncio.sleep(0)

            await self._copy(chunks(), copy := self._new_path())
        return Download(copy, base, hint=_hint(location))

    async def _persist(self, link: str, headers: Mapping[str, str], form: bytes | None, role: Role) -> Download:
        """One failed request must not cost a source the hundred pages that were read before it."""
        tries = 1
        while True:
            try:
                return await self._request(link, headers, form, role)
            except RequestFailedError as failure:
                # A source whose first page fails has lost nothing, and whoever named it wants to hear soon.
                wait_s = wait_before_retry(failure, tries, role) if self.pages or self._downloaded else None
                if wait_s is None or self.waited_s + wait_s > self.limits.max_wait_s:
                    raise
                # A request that a host's pause kept back is no try.
                tries += failure.outcome != "rate-limited" or failure.status is not None
                said = Disclosure.of(self.source, True).shown(tidy(f"{link}: {failure}"))
                log.info("%s Trying again in %.0f s.", said, wait_s)
            self.waited_s += wait_s
            await asyncio.sleep(wait_s)

    async def _request(self, link: str, headers: Mapping[str, str], form: bytes | None, role: Role) -> Download:
        """The source's login and keys go with it to the source's own origin, and nowhere else. A 304 saves no file."""
        (url, login), silence_s, path = split_login(link), self._web.settings.silence_s, self._new_path()
        if _origin(url) == _origin(self.source.url):
            login, url = login or self.source.login, self._with_keys(url)

        async def save(answer: Answer) -> Download:
            base = without_secrets(answer.url) if self.secrets else answer.url
            if answer.status == 304 and any(name.startswith("If-") for name in headers):
                return Download(path, base)
            # CKAN and SPARQL endpoints explain what is wrong with a query.
            if answer.status in (400, 409, 500) and answer.served.media_type in (formats.TEXT, formats.JSON):
                words = (await answer.read_up_to(500)).decode(errors="replace").strip().partition("\n\n")[0]
                failure = failed_status(answer.status, answer.headers)
                raise RequestFailedError(failure.outcome, f"{failure} {tidy(words)}", status=answer.status)
            answer.require_success()
            if sign := _sign_of_a_part(answer, is_counted=form is not None):
                raise NotJudgedError(f"The server says that its answer is partial {tidy(sign, 300)}")
            chunks, length = _at_pace(answer.chunks(silence_s)), content_length(answer.headers) or 0
            if role != "dataset":
                self.limits.require_size(self._downloaded + length)
            await self._copy(_small(chunks, length) if role == "dataset" else chunks, path)
            served = answer.served.media_type
            return Download(
                path,
                base,
                served=served,
                hint=served if served in _HINTS else _hint(url),
                charset=answer.charset,
                link_context=answer.link("http://www.w3.org/ns/json-ld#context") if served == formats.JSON else None,
                next_page=answer.link("next"),
                conditions=conditions_in(answer.headers),
            )

        visit = self._web.visit(url, login, is_named=role == "page")
        try:
            return await visit.request("POST" if form else "GET", save, headers, body=form, timeout_s=silence_s)
        finally:
            policy = self._web.policy.current()
            self.is_private |= bool(login) or any(policy.terms(step.url).headers for step in visit.trail.answers)

    async def _noted(self, link: str, role: Role, download: Download) -> Download:
        if self.snapshot:
            version = await asyncio.to_thread(version_of, download, role)
            # Another download may have failed meanwhile.
            (self.snapshot or Snapshot()).pages[link] = version
        return download

    def _with_keys(self, url: str) -> str:
        if url == self.source.url:
            return self.source.keyed_url or url
        given = parameters_of(url)
        lacking = [secret for secret in self.secrets if not parameters_of(f"?{secret}").keys() & given.keys()]
        return url + ("&" if "?" in url else "?") + "&".join(lacking) if lacking else url

    def _new_path(self) -> Path:
        return self._folder / f"page-{next(self._names)}"

    async def _copy(self, chunks: AsyncIterator[bytes], path: Path) -> None:
        """The parser may have to read a page twice, and a pipe or a download can be read only once."""
        try:
            with path.open("wb") as copy:
                async for chunk in chunks:
                    self.limits.require_size(self._downloaded + copy.tell() + len(chunk))
                    copy.write(chunk)
                self._downloaded += copy.tell()
        except (RequestFailedError, NotJudgedError):
            path.unlink(missing_ok=True)
            raise
        except OSError as error:
            raise SourceLimitError(f"Our temporary folder (TMPDIR) cannot hold it: {error.strerror}.") from None


def _sign_of_a_part(answer: Answer, *, is_counted: bool) -> str | None:
    """`is_counted` is for our own queries to an endpoint, which expect a limit on rows and work within it."""
    headers = answer.headers
    if "x-sql-state" in headers:
        return f"(X-SQL-State): {headers.get('x-sql-message') or headers['x-sql-state']}"
    if "x-sparql-maxrows" in headers and not is_counted:
        return f"(X-SPARQL-MaxRows): it ends at {headers['x-sparql-maxrows']} rows. Use --catalog-endpoint."
    return "(status 206), though all of it was asked for." if answer.status == 206 else None


async def _at_pace(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    clock = asyncio.get_running_loop().time
    deadline = clock() + _PAGE_TIME_S
    async for chunk in chunks:
        if clock() > (deadline := deadline + len(chunk) / _SLOWEST_BYTES_PER_S):
            raise NotJudgedError(f"One page took over {_PAGE_TIME_S} s, and came more slowly than 100 kB a second.")
        yield chunk


async def _small(chunks: AsyncIterator[bytes], length: int) -> AsyncIterator[bytes]:
    """A dataset's link may lead to the data itself, which must not use up the limit of the whole source."""
    size = 0
    async for chunk in chunks:
        if max(size := size + len(chunk), length) > _LINKED_BYTES:
            raise NotJudgedError(f"It is over the limit of {in_bytes(_LINKED_BYTES)} for a linked description.")
        yield chunk


def _hint(name: str) -> str | None:
    guess = formats.guessed_format(name).media_type
    return guess if guess in _HINTS else None


def _origin(url: str) -> tuple[str, str]:
    return url.partition(":")[0], host_of(url)
