"""Parsing in other processes, because a few hundred hostile bytes can hang or abort the parser.

A crash or a limit costs one call, which raises NotJudgedError. The time limit counts processor time,
so a busy machine does not trip it.
"""

import asyncio
import pickle
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any, TypeVar

from disthealth_core.content.findings import KilledError, NotJudgedError
from disthealth_core.sandbox.child import LENGTH_BYTES
from disthealth_core.text import in_bytes

MEMORY_BYTES = 256_000_000
_PATIENCE_S = 0.5

T = TypeVar("T")


class Sandbox:
    """A pool of up to `size` processes, started when needed."""

    def __init__(self, size: int, memory_bytes: int = MEMORY_BYTES) -> None:
        self._free, self._memory_bytes = asyncio.Semaphore(size), memory_bytes
        self._idle: list[Process] = []
        self._first_in_line = asyncio.Lock()

    async def __aenter__(self) -> "Sandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            await _end(self._idle.pop())

    async def call(self, function: Callable[..., T], *arguments: object, cpu_s: float) -> T:
        async with self._turn():
            while self._idle and self._idle[-1].returncode is not None:
                await _end(self._idle.pop())
            process = self._idle.pop() if self._idle else await self._start()
            try:
                await _send(process, pickle.dumps((function, arguments, cpu_s)))
                kind, value = await self._receive(process, cpu_s)
            except BaseException:
                await _end(process)
                raise
            self._idle.append(process)
        return _unwrapped(kind, value)  # type: ignore[no-any-return]

    async def stream(
        self,
        function: Callable[..., T],
        *arguments: object,
        chunks: AsyncIterator[bytes],
        cpu_s: float,
        on_progress: Callable[[int], None],
    ) -> T:
        """Call `function` in a process of its own, where it reads `child.streamed_input()`."""
        process = await self._start()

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
            while (message := await self._receive(process, cpu_s))[0] == "progress":
                on_progress(message[1])
        except NotJudgedError:
            if feeding.done() and (failure := feeding.exception()):
                raise failure from None
            raise
        finally:
            feeding.cancel()
            await asyncio.gather(feeding, _end(process), return_exceptions=True)
        return _unwrapped(*message)  # type: ignore[no-any-return]

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """One process takes all calls, until it keeps one waiting. Each more costs 40 MB."""
        is_first = False
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S) if self._first_in_line.locked() else nullcontext():
                is_first = await self._first_in_line.acquire()
        try:
            async with self._free:
                yield
        finally:
            if is_first:
                self._first_in_line.release()

    async def _start(self) -> Process:
        # -P: the working directory may be anybody's, so nothing is imported from it.
        command = (sys.executable, "-P", "-m", "disthealth_core.sandbox.child", str(self._memory_bytes))
        try:
            return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        except OSError as error:
            raise NotJudgedError(f"The parser's process could not be started: {error.strerror}.") from error

    async def _receive(self, process: Process, cpu_s: float) -> tuple[str, Any]:
        assert process.stdout
        try:
            length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
            message: tuple[str, Any] = pickle.loads(await process.stdout.readexactly(length))
            return message
        except (asyncio.IncompleteReadError, ConnectionError):
            ended_by = -await process.wait()
        if ended_by == signal.SIGPROF:
            raise NotJudgedError(f"The parser was stuck on it for the limit of {cpu_s:g} s.")
        if ended_by in (signal.SIGKILL, signal.SIGTERM):
            raise KilledError("The parser's process was killed.")
        raise NotJudgedError(
            f"The parser crashed on it: it is nested too deeply, or needs more than {in_bytes(self._memory_bytes)}."
        )


def _unwrapped(kind: str, value: Any) -> Any:
    if kind == "error":
        raise value
    return value


async def _send(process: Process, data: bytes) -> None:
    assert process.stdin
    # A process that has died says how when it is read from.
    with suppress(ConnectionError, RuntimeError):
        if not process.stdin.is_closing():
            process.stdin.write(len(data).to_bytes(LENGTH_BYTES) + data)
            await process.stdin.drain()
            return
    await process.wait()


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    if process.stdin:
        process.stdin.close()
    await process.wait()
