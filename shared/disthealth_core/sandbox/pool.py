"""Parsing in other processes, because a few hundred hostile bytes can hang or abort the parser.

A crash or a limit costs one call, which raises NotJudgedError. The time limit counts processor time,
so a busy machine does not trip it.
"""

import asyncio
import pickle
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from disthealth_core.content.findings import KilledError, NotJudgedError
from disthealth_core.sandbox.child import LENGTH_BYTES
from disthealth_core.text import in_bytes

MEMORY_BYTES = 256_000_000
_HELD_UP_AFTER_S = 0.5
_SHORT_QUEUE = 12

T = TypeVar("T")
# Its kind, which is "progress", "result" or "error", and its value.
_Message = tuple[str, Any]


class Sandbox:
    """A pool of up to `size` processes, started when needed."""

    def __init__(self, size: int, memory_bytes: int = MEMORY_BYTES) -> None:
        self._size, self._memory_bytes = size, memory_bytes
        self._workers: list[_Worker] = []

    async def __aenter__(self) -> "Sandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._workers:
            await self._workers.pop().stop()

    @property
    def has_time(self) -> bool:
        """A process is running already, and would get to a new call at once."""
        return any(one.is_alive and len(one.calls) < _SHORT_QUEUE and not one.is_held_up for one in self._workers)

    async def call(self, function: Callable[..., T], *arguments: object, cpu_s: float) -> T:
        request, message = pickle.dumps((function, arguments, cpu_s)), None
        while message is None:
            message = await self._worker().answer(request, cpu_s)
        return _unwrapped(*message)  # type: ignore[no-any-return]

    async def stream(
        self,
        function: Callable[..., T],
        *arguments: object,
        chunks: AsyncIterator[bytes],
        cpu_s: float,
        on_progress: Callable[[int], None],
    ) -> T:
        """Call `function` in a process of its own, where it reads `child.streamed_input()`."""
        process = await _start(self._memory_bytes)

        async def feed() -> None:
            try:
                await _send(process, pickle.dumps((function, arguments, cpu_s)))
                async for chunk in chunks:
                    await _send(process, chunk)
                await _send(process, b"")
            except Exception:
                # The parser still has what came before the failure, and may find an error in it.
                assert process.stdin
                process.stdin.close()
                raise

        feeding = asyncio.ensure_future(feed())
        try:
            while (message := await _receive(process)) and message[0] == "progress":
                on_progress(message[1])
            if message is None:
                raise await _cause_of_end(process, cpu_s, self._memory_bytes)
        except NotJudgedError:
            if feeding.done() and (failure := feeding.exception()):
                raise failure from None
            raise
        finally:
            feeding.cancel()
            await asyncio.gather(feeding, _end(process), return_exceptions=True)
        return _unwrapped(*message)  # type: ignore[no-any-return]

    def _worker(self) -> "_Worker":
        """One process takes all calls, until it keeps one waiting. Each more costs 40 MB."""
        alive = [worker for worker in self._workers if worker.is_alive]
        free = next((worker for worker in alive if not worker.is_held_up), None)
        if free is None and len(alive) < self._size:
            free = _Worker(self._memory_bytes)
            self._workers = [*(worker for worker in self._workers if not worker.has_ended), free]
        return free or min(alive, key=lambda worker: len(worker.calls))


class _Call(NamedTuple):
    request: bytes
    cpu_s: float
    # None when the process ended before it came to this call.
    answer: "asyncio.Future[_Message | None]"


class _Worker:
    """One process. Calls are sent ahead of its answers, so that neither side waits for the other."""

    def __init__(self, memory_bytes: int) -> None:
        self.calls: deque[_Call] = deque()
        self.is_alive = True
        self._memory_bytes, self._busy_since = memory_bytes, time.monotonic()
        self._process: Process | None = None
        self._answering = asyncio.create_task(self._answer_all())

    @property
    def has_ended(self) -> bool:
        return self._answering.done()

    @property
    def is_held_up(self) -> bool:
        return bool(self.calls) and time.monotonic() - self._busy_since > _HELD_UP_AFTER_S

    async def answer(self, request: bytes, cpu_s: float) -> _Message | None:
        if not self.calls:
            self._busy_since = time.monotonic()
        self.calls.append(call := _Call(request, cpu_s, asyncio.get_running_loop().create_future()))
        if self._process:
            _write(self._process, request)
        try:
            return await call.answer
        except asyncio.CancelledError:
            if all(other.answer.cancelled() for other in self.calls):
                await self.stop()
            raise

    async def stop(self) -> None:
        if self.is_alive:
            self.is_alive = False
            self._answering.cancel()
        await asyncio.wait([self._answering])

    async def _answer_all(self) -> None:
        try:
            process = self._process = await _start(self._memory_bytes)
            for call in self.calls:
                _write(process, call.request)
            while message := await _receive(process):
                self._busy_since = time.monotonic()
                if not (answer := self.calls.popleft().answer).done():
                    answer.set_result(message)
            if self.calls:
                raise await _cause_of_end(process, self.calls[0].cpu_s, self._memory_bytes)
        except Exception as error:
            if self.calls and not self.calls[0].answer.done():
                self.calls[0].answer.set_exception(error)
        finally:
            self.is_alive = False
            for call in self.calls:
                if not call.answer.done():
                    call.answer.set_result(None)
            if self._process:
                await _end(self._process)


async def _start(memory_bytes: int) -> Process:
    # -P: the working directory may be anybody's, so nothing is imported from it.
    command = (sys.executable, "-P", "-m", "disthealth_core.sandbox.child", str(memory_bytes))
    try:
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    except OSError as error:
        raise NotJudgedError(f"The parser's process could not be started: {error.strerror}.") from error


async def _receive(process: Process) -> _Message | None:
    """None when the process has ended."""
    assert process.stdout
    try:
        length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
        message: _Message = pickle.loads(await process.stdout.readexactly(length))
        return message
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


async def _cause_of_end(process: Process, cpu_s: float, memory_bytes: int) -> NotJudgedError:
    ended_by = -await process.wait()
    if ended_by == signal.SIGPROF:
        return NotJudgedError(f"The parser was stuck on it for the limit of {cpu_s:g} s.")
    if ended_by in (signal.SIGKILL, signal.SIGTERM):
        return KilledError("The parser's process was killed.")
    return NotJudgedError(
        f"The parser crashed on it: it is nested too deeply, or needs more than {in_bytes(memory_bytes)}."
    )


def _unwrapped(kind: str, value: Any) -> Any:
    if kind == "error":
        raise value
    return value


def _write(process: Process, data: bytes) -> None:
    assert process.stdin
    # A process that has died says how when it is read from.
    with suppress(ConnectionError, RuntimeError):
        if not process.stdin.is_closing():
            process.stdin.write(len(data).to_bytes(LENGTH_BYTES) + data)


async def _send(process: Process, data: bytes) -> None:
    """Waits until the process has room for more."""
    assert process.stdin
    _write(process, data)
    with suppress(ConnectionError, RuntimeError):
        if not process.stdin.is_closing():
            await process.stdin.drain()
            return
    await process.wait()


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    if process.stdin:
        process.stdin.close()
    await process.wait()
