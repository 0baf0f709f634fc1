"""A download that goes on where it broke off, if the server can vouch that the file is still the same."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from disthealth_core.backoff import backoff_s
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.ranges import continues, validator_of
from disthealth_core.http.web import Answer, Visit

MAX_RESUMPTIONS = 50
# Tries in a row that bring no new byte.
_FRUITLESS_TRIES = 3
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 2.0


class RestartError(Exception):
    """The download broke off, and the rest of the same file cannot be had."""

    def __init__(self, failure: RequestFailedError) -> None:
        super().__init__(failure)
        self.failure = failure


class ResumingDownload:
    """A task of its own makes the requests, one after the other, and hands over the first answer and the bytes."""

    def __init__(self, visit: Visit, headers: Mapping[str, str], silence_s: float, count: Callable[[int], None]):
        self._visit, self._headers, self._silence_s, self._count = visit, headers, silence_s, count
        self._handed: asyncio.Queue[Answer | bytes | Exception] = asyncio.Queue(2)
        self._first: Answer | None = None
        self._received = 0

    @asynccontextmanager
    async def started(self) -> AsyncIterator[Answer]:
        """The answer is for its headers and its `start`. Its body comes from `chunks`."""
        fetching = asyncio.create_task(self._fetch())
        try:
            answer = await self._next()
            assert isinstance(answer, Answer)
            yield answer
        finally:
            fetching.cancel()
            await asyncio.wait([fetching])

    async def chunks(self) -> AsyncIterator[bytes]:
        """Raises RequestFailedError or RestartError."""
        while chunk := await self._next():
            assert isinstance(chunk, bytes)
            yield chunk

    async def _next(self) -> Answer | bytes:
        handed = await self._handed.get()
        if isinstance(handed, Exception):
            raise handed
        return handed

    async def _fetch(self) -> None:
        try:
            await self._fetch_all()
        except Exception as error:  # it is raised where the bytes are read
            await self._handed.put(error)
        else:
            await self._handed.put(b"")

    async def _fetch_all(self) -> None:
        broken = await self._visit.request("GET", self._begin, self._headers, timeout_s=self._silence_s)
        resumptions = fruitless = 0
        while broken:
            assert self._first
            validator, before = validator_of(self._first.headers), self._received
            if resumptions == MAX_RESUMPTIONS or fruitless == _FRUITLESS_TRIES:
                raise broken
            if validator is None:
                raise RestartError(broken) if broken.dropped else broken
            await asyncio.sleep(backoff_s(fruitless + 1, _FIRST_PAUSE_S, _LONGEST_PAUSE_S))
            headers = {**self._headers, "Range": f"bytes={before}-", "If-Range": validator}
            resume = partial(self._resume, broken)
            broken = await self._visit.request("GET", resume, headers, timeout_s=self._silence_s)
            resumptions, fruitless = resumptions + 1, fruitless + 1 if self._received == before else 0

    async def _begin(self, answer: Answer) -> RequestFailedError | None:
        answer.require_success()
        self._first = answer
        await self._handed.put(answer)
        return await self._pass_on(answer)

    async def _resume(self, broken: RequestFailedError, answer: Answer) -> RequestFailedError | None:
        assert self._first
        if answer.status == 429 or answer.status >= 500:
            answer.require_success()
        if not continues(answer, self._first.headers, self._received):
            raise RestartError(broken)
        return await self._pass_on(answer)

    async def _pass_on(self, answer: Answer) -> RequestFailedError | None:
        """A break is returned, since the visit would answer an exception by starting from the first byte."""
        try:
            async for chunk in answer.chunks(self._silence_s):
                self._received += len(chunk)
                self._count(len(chunk))
                await self._handed.put(chunk)
        except RequestFailedError as failure:
            return failure
        return None
