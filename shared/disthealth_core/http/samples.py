"""The start of a download, and its shallow parse. The probe and the importer share both, and so their fingerprints."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from disthealth_core.content.findings import KilledError, NotJudgedError, Parsed
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import reader_for
from disthealth_core.content.shallow import is_harmless, parse_start
from disthealth_core.content.signatures import SLICE_BYTES, compression_of, raw_bytes_needed
from disthealth_core.http.contexts import ContextLoader
from disthealth_core.http.expectation import Judged as Judged
from disthealth_core.http.failures import own_trouble, own_trouble_in
from disthealth_core.http.web import Web
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.sandbox.pool import Sandbox
from disthealth_core.settings import WebSettings

# A slice takes some milliseconds.
SHALLOW_CPU_S = 2.0
# Two keep up with the probes, and one that is stuck on a hostile file leaves the other free.
_SHALLOW_PARSERS = 2


class Sample(Struct, frozen=True):
    raw: bytes
    is_whole: bool
    timed_out: bool = False
    # What was read beyond the sample, for a download that goes on.
    surplus: bytes = b""


def unknown_encoding(headers: Mapping[str, str]) -> str | None:
    """A transport encoding that was not asked for, and that the bytes do not give away."""
    encoding = headers.get("content-encoding", "").strip().lower()
    return encoding if encoding in ("br", "deflate", "compress") else None


async def sample_of(
    read: Callable[[], Awaitable[bytes | None]], size: int | None = None, expected: Expected | None = None
) -> Sample:
    """`read` gives the next bytes: empty at the end, None when time is up. Without a size, enough for a slice."""
    data, is_rdf = bytearray(), expected is None or expected.media_type in RDF
    while len(data) <= (needed := size or raw_bytes_needed(bytes(data[:8]), is_rdf=is_rdf)):
        chunk = await read()
        if not chunk:
            return Sample(bytes(data), is_whole=chunk is not None, timed_out=chunk is None)
        data += chunk
    return Sample(bytes(data[:needed]), is_whole=False, surplus=bytes(data[needed:]))


class Sampler:
    def __init__(self, web: Web, sandbox: Sandbox, judged: Judged = "all") -> None:
        self.judged: Judged = judged
        self.web, self.sandbox, self.contexts = web, sandbox, ContextLoader(web)
        self._describes = False

    def describing(self) -> "Sampler":
        """For a caller that takes the parse of a small file as its deep parse, and so wants its columns and digest."""
        other = copy(self)
        other._describes = True
        return other

    async def parse(self, sample: Sample, expected: Expected, contexts: Contexts) -> Parsed:
        """Raises MissingContextError, and RequestFailedError when the trouble is with our own machine."""
        arguments = (sample.raw, sample.is_whole, expected, contexts, self._describes)
        try:
            # A process that is running anyway has another core, and leaves this one to the requests.
            if not self.sandbox.has_time and is_harmless(sample.raw, expected):
                parsed = parse_start(*arguments)
            else:
                parsed = await self.sandbox.call(parse_start, *arguments, cpu_s=SHALLOW_CPU_S)
        except KilledError:
            raise own_trouble("its parser was killed") from None
        except NotJudgedError as error:
            if ours := error.__cause__ and own_trouble_in(error.__cause__):
                raise ours from None
            return not_judged(sample, expected, str(error))
        # A sample that came in time always has the same length.
        return parsed if parsed.settled or sample.timed_out else replace(parsed, settled=True)

    async def judge(self, sample: Sample, expected: Expected) -> Parsed:
        try:
            return await self.contexts.supplying(lambda contexts: self.parse(sample, expected, contexts), {})
        except NotJudgedError as error:
            return not_judged(sample, expected, str(error))


@asynccontextmanager
async def sampling(settings: WebSettings, judged: Judged = "all") -> AsyncIterator[Sampler]:
    async with Web(settings) as web, Sandbox(_SHALLOW_PARSERS) as sandbox:
        yield Sampler(web, sandbox, judged)


def not_judged(sample: Sample, expected: Expected, why: str) -> Parsed:
    return Parsed(
        "not-judged",
        why,
        digest=digest_of(sample.raw[:SLICE_BYTES]),
        # A parse would have given the digest of what is inside the compression.
        settled=not sample.timed_out and not compression_of(sample.raw),
        syntax=expected.media_type if reader_for(expected.media_type) else None,
    )
