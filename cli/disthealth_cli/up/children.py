"""Child processes that are restarted when they die, and that never outlive us, however we end."""

import asyncio
import logging
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_STOP_PATIENCE_S = 5.0
# Its input is a pipe that only we hold, so it reads the end of it when we are gone, even by kill -9.
_REAPER = 'read _; kill -TERM "$0"; kill -CONT "$0"'

log = logging.getLogger("disthealth.up")


class Child:
    def __init__(self, name: str, command: Sequence[str], **options: Any) -> None:
        self._name, self._command, self._options = name, command, options
        self._start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def keep_alive(self) -> None:
        pause_s = 0.0
        while True:
            await asyncio.sleep(0.1)
            if not self.is_alive:
                log.warning("The %s ended with status %s; starting it again.", self._name, self._process.returncode)
                self._dismiss_reaper()
                pause_s = min(2 * pause_s + 0.1, 10) if time.monotonic() - self._started_at < 5 else 0.0
                await asyncio.sleep(pause_s)
                self._start()

    async def stop(self) -> None:
        self._process.terminate()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_PATIENCE_S):
                    while self.is_alive:
                        await asyncio.sleep(0.01)
        finally:
            self._process.kill()
            self._dismiss_reaper()
            self._process.wait()

    def _start(self) -> None:
        # Groups of their own: Ctrl-C then reaches only us, and we stop the broker last.
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, process_group=0, **self._options)
        self._reaper = subprocess.Popen(
            ["/bin/sh", "-c", _REAPER, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._started_at = time.monotonic()

    def _dismiss_reaper(self) -> None:
        self._reaper.kill()
        self._reaper.wait()
        if self._reaper.stdin:
            self._reaper.stdin.close()
