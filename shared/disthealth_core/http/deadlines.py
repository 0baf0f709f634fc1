"""Timeouts that count only the time in which our process ran.

When it is stopped with Ctrl-Z, swapped out or starved, the server's answer waits in the kernel and the
server is not late.
"""

import asyncio
import time
from collections.abc import Awaitable
from typing import TypeVar

_TICK_S = 0.05
# The clock is read every tick while anything waits, so a longer gap is a time in which we did not run.
_LONGEST_GAP_S = 0.25

T = TypeVar("T")


class Deadlines:
    def __init__(self) -> None:
        self._read_at, self._elapsed_s = time.monotonic(), 0.0
        self._waiting: dict[asyncio.Timeout, float] = {}
        self._is_ticking = False

    def now(self) -> float:
        read_at = time.monotonic()
        self._elapsed_s += min(read_at - self._read_at, _LONGEST_GAP_S)
        self._read_at = read_at
        return self._elapsed_s

    async def until(self, deadline: float, work: Awaitable[T]) -> T:
        """Raises TimeoutError at `deadline`, which is a time on this clock."""
        async with asyncio.timeout(None if self.now() < deadline else 0) as timeout:
            self._waiting[timeout] = deadline
            self._keep_ticking()
            try:
                return await work
            finally:
                self._waiting.pop(timeout, None)

    def _keep_ticking(self) -> None:
        if self._waiting and not self._is_ticking:
            self._is_ticking = True
            asyncio.get_running_loop().call_later(_TICK_S, self._tick)

    def _tick(self) -> None:
        now, self._is_ticking = self.now(), False
        for timeout in [timeout for timeout, deadline in self._waiting.items() if deadline <= now]:
            del self._waiting[timeout]
            if not timeout.expired():
                timeout.reschedule(0)
        self._keep_ticking()
