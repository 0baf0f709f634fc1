"""Child processes that never outlive us, however we end."""

import asyncio
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from disthealth.errors import DisthealthError

_STOP_PATIENCE_S = 3.0
# Its input is a pipe that only we hold, so it reads the end of that pipe when we are gone, even by kill -9.
_REAPER = """read _; kill -TERM "$0"; kill -CONT "$0"
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; kill -0 "$0" || exit; done; kill -KILL "$0"
"""


class Child:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self.pid = process, process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    async def until_ended(self) -> None:
        """Always raises, since no child is meant to end."""
        while self.is_alive:
            await asyncio.sleep(0.1)
        status = self._process.returncode
        how = f"on signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        raise DisthealthError(f"Its process ended {how}.")


@asynccontextmanager
async def child_process(command: Sequence[str], stdin: bytes, **options: Any) -> AsyncIterator[Child]:
    """Settings go in by `stdin`: that needs no room on a disk, and other users cannot read it."""
    # A process group of its own: Ctrl-C then reaches only us, and we stop the broker last.
    process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0, **options)
    child, reaper = Child(process), None
    try:
        reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, str(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(stdin)
        yield child
    finally:
        try:
            await _ask_to_end(process)
        finally:
            process.kill()
            if reaper:
                reaper.kill()
                reaper.communicate()
            # A process that waits for a dead disk does not even end on SIGKILL.
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)


async def _ask_to_end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.send_signal(signal.SIGCONT)
    with suppress(TimeoutError):
        async with asyncio.timeout(_STOP_PATIENCE_S):
            while process.poll() is None:
                await asyncio.sleep(0.01)
