"""The start of a download, and its shallow parse. The probe and the importer share both, and so their fingerprints."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from copy import copy
from itertools import zip_longest
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from disthealth_core.content.findings import KilledError, MissingContextError, NotJudgedError, Parsed
from disthealth_core.content.rdf.reader import RDF
from disthealth_core.content.rdf.reading import Contexts
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import reader_for
from disthealth_core.content.shallow import Arguments, is_harmless, parse_start, parse_starts
from disthealth_core.content.signatures import SLICE_BYTES, compression_of, raw_bytes_needed
from disthealth_core.http.contexts import ContextLoader
from disthealth_core.http.expectation import Judge, Scope
from disthealth_core.http.failures import own_trouble, own_trouble_in
from disthealth_core.http.web import Web
from disthealth_core.messages.fingerprint import digest_of
from disthealth_core.sandbox.pool import Sandbox
from disthealth_core.settings import WebSettings

# A slice takes some milliseconds.
SHALLOW_CPU_S = 2.0
# Two keep up with the probes, and one that is stuck on a hostile file leaves the other free.
_SHALLOW_PARSERS = 2
_SIGNATURE_BYTES = 8
# With this many small files waiting for the sandbox, it is the slower of the two processes.
_MOST_UNDER_WAY = 12

T = TypeVar("T")
_Answer = asyncio.Future[Parsed | None]


class Sample(Struct, frozen=True):
    raw: bytes
    is_whole: bool
    timed_out: bool = False
    # What was read beyond the sample, for a download that goes on.
    surplus: bytes = b""


def require_known_encoding(headers: Mapping[str, str]) -> None:
    """Raises NotJudgedError for a transport encoding that was not asked for, and that the bytes do not give away."""
    if (encoding := headers.get("content-encoding", "").strip().lower()) in ("br", "deflate", "compress"):
        raise NotJudgedError(f"It was sent with Content-Encoding: {encoding}, though none was asked for.")


async def sample_of(
    read: Callable[[], Awaitable[bytes | None]], size: int | None = None, expected: Expected | None = None
) -> Sample:
    """`read` gives the next bytes: empty at the end, None when time is up. Without a size, enough for a slice."""
    chunks: list[bytes] = []
    start, length, needed = b"", 0, size or SLICE_BYTES
    while length <= needed:
        chunk = await read()
        if not chunk:
            return Sample(b"".join(chunks), is_whole=chunk is not None, timed_out=chunk is None)
        chunks.append(chunk)
        length += len(chunk)
        if not size and len(start) < _SIGNATURE_BYTES:
            start += chunk[:_SIGNATURE_BYTES]
            needed = raw_bytes_needed(start, is_rdf=expected is None or expected.media_type in RDF)
    data = b"".join(chunks)
    return Sample(data[:needed], is_whole=False, surplus=data[needed:])


class Sampler:
    def __init__(self, web: Web, sandbox: Sandbox, scope: Scope) -> None:
        self.scope = scope
        self.web, self.sandbox, self.contexts = web, sandbox, ContextLoader(web)
        self._describes, self._small = False, _SmallFiles(sandbox)

    def describing(self) -> "Sampler":
        """For a caller that takes the parse of a small file as its deep parse, and so wants its columns and digest."""
        other = copy(self)
        other._describes = True
        return other

    async def parse(self, sample: Sample, expected: Expected, contexts: Contexts) -> Parsed:
        """Raises MissingContextError, and RequestFailedError when the trouble is with our own machine."""
        arguments = (sample.raw, sample.is_whole, expected, contexts, self._describes)
        try:
            parsed = await self._small.parse(arguments) if is_harmless(sample.raw, expected) else None
            parsed = parsed or await self.in_sandbox(parse_start, *arguments, cpu_s=SHALLOW_CPU_S)
        except NotJudgedError as error:
            return not_judged(sample, expected, str(error))
        # A sample that came in time always has the same length.
        return parsed if parsed.settled or sample.timed_out else replace(parsed, settled=True)

    async def in_sandbox(self, function: Callable[..., T], *arguments: object, cpu_s: float) -> T:
        """Raises NotJudgedError, and RequestFailedError when the trouble is with our own machine."""
        try:
            return await self.sandbox.call(function, *arguments, cpu_s=cpu_s)
        except KilledError:
            raise own_trouble("its parser was killed") from None
        except NotJudgedError as error:
            raise (error.__cause__ and own_trouble_in(error.__cause__)) or error from None

    async def judge(self, sample: Sample, expected: Expected, headers: Mapping[str, str]) -> Parsed:
        try:
            require_known_encoding(headers)
            return await self.contexts.supplying(lambda contexts: self.parse(sample, expected, contexts), {})
        except NotJudgedError as error:
            return not_judged(sample, expected, str(error))


class _SmallFiles:
    """Harmless files need no sandbox, but a process that runs anyway has another core, and leaves this one to the
    requests. The trip there costs about as much as the parse, so those that arrive together travel together.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._under_way = sandbox, 0
        self._boarding: list[tuple[Arguments, _Answer]] = []

    async def parse(self, arguments: Arguments) -> Parsed | None:
        """None when the trip failed. Any of the files may be the cause, so each must then go alone."""
        if self._under_way >= _MOST_UNDER_WAY or not self._sandbox.has_time:
            return parse_start(*arguments)
        self._under_way += 1
        try:
            if self._boarding:
                answer = _Answer()
                self._boarding.append((arguments, answer))
                return await answer
            return await self._lead(arguments)
        finally:
            self._under_way -= 1

    async def _lead(self, own: Arguments) -> Parsed | None:
        batch = self._boarding = [(own, _Answer())]
        found: list[Parsed] = []
        try:
            try:
                await asyncio.sleep(0)
            finally:
                self._boarding = []
            with suppress(NotJudgedError, MissingContextError):
                found = await self._sandbox.call(parse_starts, [one for one, _ in batch], cpu_s=SHALLOW_CPU_S)
        finally:
            for (_, answer), parsed in zip_longest(batch, found):
                if not answer.done():
                    answer.set_result(parsed)
        return batch[0][1].result()


@asynccontextmanager
async def sampling(settings: WebSettings, judge: Judge = "all") -> AsyncIterator[Sampler]:
    async with Web(settings) as web, Sandbox(_SHALLOW_PARSERS) as sandbox:
        yield Sampler(web, sandbox, Scope(judge))


def not_judged(sample: Sample, expected: Expected, why: str) -> Parsed:
    return Parsed(
        "not-judged",
        why,
        digest=digest_of(sample.raw[:SLICE_BYTES]),
        # A parse would have given the digest of what is inside the compression.
        settled=not sample.timed_out and not compression_of(sample.raw),
        syntax=expected.media_type if reader_for(expected.media_type) else None,
    )
