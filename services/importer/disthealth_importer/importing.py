"""One deep parse, of a download or a local file, from its first byte to its outcome."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from yarl import URL

from disthealth.documents import ImportOutcome
from disthealth.verdicts import RDF_TYPES
from disthealth_core.content.chunks import CHUNK_BYTES
from disthealth_core.content.findings import KilledError, NeedsWholeFileError, NotJudgedError, Parsed
from disthealth_core.content.reader import Expected
from disthealth_core.content.signatures import START_BYTES, is_web_page, without_gzip
from disthealth_core.formats import HTML
from disthealth_core.http.answer import Answer
from disthealth_core.http.credentials import Credentials
from disthealth_core.http.expectation import accept, overruling_format
from disthealth_core.http.failures import RequestFailedError, own_trouble_in
from disthealth_core.http.samples import Sampler, require_known_encoding, sample_of
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ImportReport
from disthealth_core.messages.fingerprint import Version, content_length, version_of
from disthealth_core.messages.imports import report_of
from disthealth_core.messages.observations import pause_after_429
from disthealth_core.secrets import masked
from disthealth_core.text import in_bytes
from disthealth_importer.checksums import Checksum
from disthealth_importer.download import RestartError, ResumingDownload
from disthealth_importer.settings import STUCK_CPU_S, ImportLimits
from disthealth_importer.whole import parse_whole

# For a download that breaks off and cannot be resumed.
_RESTARTS = 2


@dataclass
class ImportProgress:
    """Updated while an import runs, for whoever wants to show it."""

    size: int | None = None
    bytes_read: int = 0
    triples: int = 0
    started: float = field(default_factory=time.monotonic)


class Import:
    """`syntax` is what the probe read the file as. It counts only if the download's own headers say nothing."""

    def __init__(self, sampler: Sampler, limits: ImportLimits, declared: Declaration, syntax: str) -> None:
        self._sampler, self._limits, self._declared, self._syntax = sampler.describing(), limits, declared, syntax
        self._contexts: dict[str, bytes | str] = {}
        self._spool = False
        self._downloaded_bytes = 0
        self._credentials = Credentials(URL())
        self.progress = ImportProgress()
        # Set when the outcome is "aborted" before a parse could say why.
        self.failure: RequestFailedError | None = None
        self.parsed: Parsed | None = None

    async def download(self, login: str | None) -> ImportOutcome:
        async def attempt() -> ImportOutcome:
            restarts = 0
            while True:
                try:
                    return await self._download_once(login)
                except RestartError as error:
                    if (restarts := restarts + 1) > _RESTARTS:
                        raise error.failure from None

        try:
            outcome = await self._run(attempt)
        except (OSError, MemoryError) as error:
            message = f"The importer could not go on: {error}."
            outcome = self._aborted(own_trouble_in(error) or RequestFailedError("not-judged", message))
        return replace(outcome, downloaded_bytes=self._downloaded_bytes)

    async def read(self, path: Path, expected: Expected) -> ImportOutcome:
        """Raises OSError when the file cannot be read."""

        async def attempt() -> ImportOutcome:
            with path.open("rb") as file:

                async def chunks() -> AsyncIterator[bytes]:
                    while chunk := file.read(2 * CHUNK_BYTES):
                        yield chunk

                size = path.stat().st_size or None
                return await self._parse(chunks(), expected, Version(size=size), size, self._declared.checksum)

        return await self._run(attempt)

    async def _download_once(self, login: str | None) -> ImportOutcome:
        declared, web = self._declared, self._sampler.web
        visit = web.visit(declared.url, login)
        self._credentials = visit.credentials
        download = ResumingDownload(visit, accept(declared), web.settings.silence_s, self._note_downloaded)
        async with download.started() as answer:
            expected = self._sampler.scope.expected_of(declared, answer)
            if _is_web_page(declared, answer, expected):
                message = "The server sent a web page (text/html) in place of the file."
                raise RequestFailedError("content-type-mismatch", message)
            require_known_encoding(answer.headers)
            expected = expected or Expected(media_type=self._syntax, url=answer.url, certainty="guessed")
            # Whether a checksum covers what a server compresses on the way is anybody's guess.
            checksum = None if "gzip" in answer.headers.get("content-encoding", "").lower() else declared.checksum
            version, size = version_of(declared, answer.headers), content_length(answer.headers)
            return await self._parse(download.chunks(), expected, version, size, checksum)

    async def _run(self, attempt: Callable[[], Awaitable[ImportOutcome]]) -> ImportOutcome:
        async def with_second_chances(_: object) -> ImportOutcome:
            try:
                return await attempt()
            except (NeedsWholeFileError, KilledError) as error:
                self._spool |= isinstance(error, NeedsWholeFileError)
                return await attempt()

        try:
            async with asyncio.timeout(self._limits.max_time_s):
                # A context is fetched between two attempts, so that the host never sees two requests at once.
                return await self._sampler.contexts.supplying(with_second_chances, self._contexts)
        except RequestFailedError as failure:
            return self._aborted(failure)
        except NotJudgedError as error:
            return self._aborted(RequestFailedError("not-judged", str(error)))
        except TimeoutError:
            message = f"It took longer than the limit of {self._limits.max_time_s:g} s (--max-import-time)."
            return self._aborted(RequestFailedError("not-judged", message))

    def _aborted(self, failure: RequestFailedError) -> ImportOutcome:
        self.failure, wait_s = failure, failure.retry_after_s
        return ImportOutcome(
            url=masked(self._declared.url),
            media_type=self._declared.media_type,
            outcome="aborted",
            error=self._credentials.hidden_in(str(failure)),
            retry_after_s=pause_after_429(wait_s) if failure.reason == "rate-limited" or wait_s else None,
            download_failed=failure.reason is None,
        )

    async def _parse(
        self, body: AsyncIterator[bytes], expected: Expected, version: Version, size: int | None, declared: str | None
    ) -> ImportOutcome:
        self.progress.size, self.progress.bytes_read, self.progress.triples = size, 0, 0
        self._require_within_limit(size or 0)
        checksum, is_read_whole = Checksum(declared), False

        async def counted() -> AsyncIterator[bytes]:
            nonlocal is_read_whole
            async for chunk in body:
                self.progress.bytes_read += len(chunk)
                self._require_within_limit(self.progress.bytes_read)
                checksum.update(chunk)
                yield chunk
            is_read_whole = True

        chunks = counted()
        sample = await sample_of(lambda: anext(chunks, b""), expected=expected)
        # The probe's own code gives the digest, and settles most files without another process.
        parsed = start = await self._sampler.contexts.supplying(
            lambda contexts: self._sampler.parse(sample, expected, contexts), self._contexts, fetch=False
        )

        async def everything() -> AsyncIterator[bytes]:
            for chunk in filter(None, (sample.raw, sample.surplus)):
                yield chunk
            async for chunk in chunks:
                yield chunk

        if not start.conclusive:
            arguments = (expected, self._contexts, self._limits, self._spool)
            parsed = await self._sampler.sandbox.stream(
                parse_whole, *arguments, chunks=everything(), cpu_s=STUCK_CPU_S, on_progress=self._note_triples
            )
        self._note_triples(parsed.triples)
        parsed = self._credentials.hidden_in_parse(parsed)
        self.parsed = replace(parsed, warnings=parsed.warnings + (checksum.warnings() if is_read_whole else ()))
        return outcome_of(self._declared, self.parsed, version.fingerprint(start.digest))

    def _require_within_limit(self, size: int) -> None:
        if size > self._limits.max_download_bytes:
            limit = in_bytes(self._limits.max_download_bytes)
            raise NotJudgedError(f"It is larger than the limit of {limit} (--max-download).")

    def _note_triples(self, triples: int) -> None:
        self.progress.triples = triples

    def _note_downloaded(self, size: int) -> None:
        self._downloaded_bytes += size


def _is_web_page(declared: Declaration, answer: Answer, expected: Expected | None) -> bool:
    """The probe got the file, so this is a failed download, and no verdict on that file."""
    if answer.served.media_type != HTML or overruling_format(declared, answer):
        return False
    is_guessed = expected is not None and expected.certainty == "guessed"
    return not is_guessed or is_web_page(without_gzip(answer.start, START_BYTES))


def own_report(outcome: ImportOutcome, parsed: Parsed | None, job: str) -> ImportReport:
    outcome = replace(outcome, job=job)
    return report_of(outcome, parsed.data_digest, parsed.columns) if parsed else report_of(outcome)


def outcome_of(declared: Declaration, parsed: Parsed, fingerprint: str | None) -> ImportOutcome:
    """For a conclusive parse."""
    url = masked(declared.url)
    outcome = ImportOutcome(url=url, media_type=declared.media_type, outcome="aborted", error=parsed.message)
    if parsed.finding == "not-judged":
        return outcome
    outcome = replace(outcome, fingerprint=fingerprint, outcome="failed", warnings=parsed.warnings)
    if parsed.finding == "syntax-error":
        return outcome
    is_rdf = parsed.syntax in RDF_TYPES
    if parsed.finding == "empty":
        return replace(
            outcome, outcome="successful", triple_count=0 if is_rdf else None, record_count=None if is_rdf else 0
        )
    return replace(outcome, outcome="successful", triple_count=parsed.triples or None, record_count=parsed.records)
