"""The start of a download, and its shallow parse. The probe and the importer share both, and so their fingerprints."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Literal

from msgspec import Struct

from disthealth_core import formats
from disthealth_core.content.findings import NotJudgedError, Parsed
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.shallow import parse_start
from disthealth_core.content.signatures import SLICE_BYTES, compression_of, raw_bytes_needed
from disthealth_core.http.contexts import ContextLoader
from disthealth_core.http.web import Web, WebSettings
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.sandbox.pool import Sandbox

# A slice takes some milliseconds.
SHALLOW_CPU_S = 2.0
# Two keep up with the probes, and one that is stuck on a hostile file leaves the other free.
_SHALLOW_PARSERS = 2
Judged = Literal["all", "rdf"]
_LINE_BASED = (formats.N_TRIPLES, formats.N_QUADS)
_SMALL_BYTES = 16 * 1024


class Sample(Struct, frozen=True):
    raw: bytes
    is_whole: bool
    timed_out: bool = False
    # What was read beyond the sample, for a download that goes on.
    surplus: bytes = b""


def accept(media_type: str | None) -> dict[str, str]:
    return {"Accept": f"{media_type}, */*;q=0.5" if media_type else "*/*"}


def unknown_encoding(headers: Mapping[str, str]) -> str | None:
    """A transport encoding that was not asked for, and that the bytes do not give away."""
    encoding = headers.get("content-encoding", "").strip().lower()
    return encoding if encoding in ("br", "deflate", "compress") else None


async def sample_of(read: Callable[[], Awaitable[bytes | None]], size: int | None = None) -> Sample:
    """`read` gives the next bytes: empty at the end, None when time is up. Without a size, enough for a slice."""
    data = bytearray()
    while len(data) <= (needed := size or raw_bytes_needed(bytes(data[:8]))):
        chunk = await read()
        if not chunk:
            return Sample(bytes(data), is_whole=chunk is not None, timed_out=chunk is None)
        data += chunk
    return Sample(bytes(data[:needed]), is_whole=False, surplus=bytes(data[needed:]))


class Sampler:
    def __init__(self, web: Web, sandbox: Sandbox, judged: Judged = "all") -> None:
        self.judged = judged
        self.web, self.sandbox, self.contexts = web, sandbox, ContextLoader(web)

    async def parse(self, sample: Sample, syntax: str, url: str, contexts: Contexts) -> Parsed:
        """Raises only MissingContextError."""
        arguments = (sample.raw, sample.is_whole, syntax, url, contexts)
        if _is_harmless(sample.raw, syntax):
            return parse_start(*arguments)
        try:
            return await self.sandbox.call(parse_start, *arguments, cpu_s=SHALLOW_CPU_S)
        except NotJudgedError as error:
            return not_judged(sample, str(error))

    async def judge(self, sample: Sample, syntax: str, url: str) -> Parsed:
        try:
            return await self.contexts.supplying(lambda contexts: self.parse(sample, syntax, url, contexts), {})
        except NotJudgedError as error:
            return not_judged(sample, str(error))


@asynccontextmanager
async def sampling(settings: WebSettings, judged: Judged = "all") -> AsyncIterator[Sampler]:
    async with Web(settings) as web, Sandbox(_SHALLOW_PARSERS) as sandbox:
        yield Sampler(web, sandbox, judged)


def not_judged(sample: Sample, why: str) -> Parsed:
    return Parsed("not-judged", why, digest=digest_of(sample.raw[:SLICE_BYTES]), settled=not sample.timed_out)


def _is_harmless(raw: bytes, syntax: str) -> bool:
    """Too small and plain to hurt, and quicker to parse than to send to another process.

    Only triple terms make these parsers recurse, and only long prefixes make their work outgrow the input.
    """
    is_plain = syntax in _LINE_BASED or (syntax in (formats.TURTLE, formats.TRIG) and b"{|" not in raw)
    return is_plain and len(raw) <= _SMALL_BYTES and b"<<" not in raw and compression_of(raw) is None
