"""One deep parse, of a download or a local file, from its first byte to its outcome."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from disthealth.documents import ImportOutcome
from disthealth_core.content.chunks import CHUNK_BYTES
from disthealth_core.content.findings import KilledError, NeedsWholeFileError, NotJudgedError, Parsed
from disthealth_core.formats import HTML, Format, format_named
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.samples import Sampler, accept, sample_of, unknown_encoding
from disthealth_core.http.web import Answer
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.fingerprint import Version, content_length, version_of
from disthealth_core.messages.observations import pause_after_429
from disthealth_core.text import in_bytes
from disthealth_importer.limits import STUCK_CPU_S, ImportLimits
from disthealth_importer.whole import parse_whole


@dataclass
class Progress:
    """Updated while an import runs, for whoever wants to show it."""

    size: int | None = None
    bytes_read: int = 0
    triples: int = 0
    started: float = field(default_factory=time.monotonic)


class Import:
    def __init__(self, sampler: Sampler, limits: ImportLimits, declared: Declaration, syntax: str) -> None:
        self._sampler, self._limits, self._declared, self._syntax = sampler, limits, declared, syntax
        self._contexts: dict[str, bytes | str] = {}
        self._spool = False
        self.progress = Progress()
        # Set when the outcome is "aborted" because the download failed.
        self.failure: RequestFailedError | None = None

    async def download(self, login: str | None) -> ImportOutcome:
        silence_s = self._sampler.web.settings.silence_s

        async def use(answer: Answer) -> ImportOutcome:
            answer.require_success()
            if (format_named(answer.headers.get("content-type", "")) or Format()).media_type == HTML:
                raise NotJudgedError("The server sent a web page (text/html) in place of the file.")
            if encoding := unknown_encoding(answer.headers):
                raise NotJudgedError(f"It was sent with Content-Encoding: {encoding}, though none was asked for.")
            version, size = version_of(self._declared, answer.headers), content_length(answer.headers)
            return await self._parse(answer.chunks(silence_s), answer.url, version, size)

        async def attempt() -> ImportOutcome:
            visit = self._sampler.web.visit(self._declared.url, login)
            return await visit.request("GET", use, accept(self._declared.media_type), timeout_s=silence_s)

        return await self._run(attempt)

    async def read(self, path: Path) -> ImportOutcome:
        """Raises OSError when the file cannot be read."""

        async def attempt() -> ImportOutcome:
            with path.open("rb") as file:

                async def chunks() -> AsyncIterator[bytes]:
                    while chunk := file.read(2 * CHUNK_BYTES):
                        yield chunk

                size = path.stat().st_size or None
                return await self._parse(chunks(), self._declared.url, Version(size=size), size)

        return await self._run(attempt)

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
            self.failure, why = failure, str(failure)
        except NotJudgedError as error:
            why = str(error)
        except TimeoutError:
            why = f"It took longer than the limit of {self._limits.max_time_s:g} s (--max-import-time)."
        return ImportOutcome(
            url=self._declared.url,
            media_type=self._declared.media_type,
            outcome="aborted",
            error=why,
            retry_after_s=pause_after_429(self.failure.retry_after_s)
            if self.failure and self.failure.status == 429
            else None,
        )

    async def _parse(self, body: AsyncIterator[bytes], url: str, version: Version, size: int | None) -> ImportOutcome:
        self.progress.size, self.progress.bytes_read, self.progress.triples = size, 0, 0
        self._require_within_limit(size or 0)
        chunks = self._counted(body)
        sample = await sample_of(lambda: anext(chunks, b""))
        # The probe's own code gives the digest, and settles most files without another process.
        start = await self._sampler.contexts.supplying(
            lambda contexts: self._sampler.parse(sample, self._syntax, url, contexts), self._contexts, fetch=False
        )

        async def everything() -> AsyncIterator[bytes]:
            for chunk in filter(None, (sample.raw, sample.surplus)):
                yield chunk
            async for chunk in chunks:
                yield chunk

        parsed = start
        if not start.conclusive:
            arguments = (self._syntax, url, self._contexts, self._limits, self._spool)
            parsed = await self._sampler.sandbox.stream(
                parse_whole, *arguments, chunks=everything(), cpu_s=STUCK_CPU_S, on_progress=self._note_triples
            )
        self._note_triples(parsed.triples)
        return outcome_of(self._declared, parsed, version.fingerprint(start.digest))

    async def _counted(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            self.progress.bytes_read += len(chunk)
            self._require_within_limit(self.progress.bytes_read)
            yield chunk

    def _require_within_limit(self, size: int) -> None:
        if size > self._limits.max_download_bytes:
            limit = in_bytes(self._limits.max_download_bytes)
            raise NotJudgedError(f"It is larger than the limit of {limit} (--max-download).")

    def _note_triples(self, triples: int) -> None:
        self.progress.triples = triples


def outcome_of(declared: Declaration, parsed: Parsed, fingerprint: str | None) -> ImportOutcome:
    """For a conclusive parse."""
    failed = parsed.finding == "syntax-error"
    return ImportOutcome(
        url=declared.url,
        media_type=declared.media_type,
        fingerprint=fingerprint,
        outcome="failed" if failed else "successful",
        triple_count=None if failed else parsed.triples,
        error=parsed.message,
    )
