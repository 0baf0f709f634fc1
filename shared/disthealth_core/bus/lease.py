"""At most one holder of a role, without comparing clocks.

Each claim and renewal is a positional append, since per-key compare-and-set is not atomic on a 2.9
cluster. A holder stops 3 s after it sent its last renewal; a rival starts after seeing none for 4 s.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any
from uuid import uuid4

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, persistently
from disthealth_core.bus.log import append_at, entry_at, last_position
from disthealth_core.bus.streams import declare_lease

_RENEW_S = 0.75
_VALID_S = 3.0
_TAKE_OVER_S = 4.0
_RELEASED = b"released"

log = logging.getLogger("disthealth.lease")


class Lease:
    def __init__(self, bus: Bus, role: str) -> None:
        self._bus, self._role = bus, role
        self._stream, self._subject = names.lease_stream(role), f"{names.LEASE}.{role}"
        self._me = uuid4().hex.encode()
        self._position = 0
        self._valid_until = 0.0
        # The last moment, on the monotonic clock, at which an earlier holder can have acted.
        self.vacant_since = 0.0

    @property
    def held(self) -> bool:
        """Ask before each act that needs the role: a process that was frozen wakes without it."""
        return time.monotonic() < self._valid_until

    async def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """For ever: wait for the role, and run `work` until the role is lost."""
        try:
            while True:
                await persistently("take a lease", self._acquire)
                async with asyncio.TaskGroup() as group:
                    working = group.create_task(work())
                    await self._keep()
                    working.cancel()
                log.warning("The %s service could not renew its lease in time, and rests until it has it.", self._role)
        finally:
            await self._release()

    async def _acquire(self) -> None:
        await declare_lease(self._bus, self._role)
        seen, seen_at = -1, 0.0
        while True:
            position, holder = await self._latest()
            if position != seen:
                seen, seen_at = position, time.monotonic()
            is_free = position == 0 or holder in (_RELEASED, self._me) or time.monotonic() - seen_at > _TAKE_OVER_S
            if is_free and await self._claim(position + 1):
                self.vacant_since = min(time.monotonic(), seen_at + _VALID_S) if position else -math.inf
                return
            await asyncio.sleep(0.25)

    async def _keep(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._valid_until - time.monotonic()) as validity:
                while True:
                    await asyncio.sleep(_RENEW_S)
                    with suppress(*BUS_ERRORS):
                        if not await self._renew():
                            break
                        validity.reschedule(asyncio.get_running_loop().time() + self._valid_until - time.monotonic())
        self._valid_until = 0.0

    async def _renew(self) -> bool:
        if await self._claim(self._position + 1):
            return True
        # A renewal whose answer was lost may have been stored all the same.
        position, holder = await self._latest()
        return holder == self._me and await self._claim(position + 1)

    async def _claim(self, position: int) -> bool:
        sent_at = time.monotonic()
        if not await append_at(self._bus, position, self._subject, self._me):
            return False
        self._position, self._valid_until = position, sent_at + _VALID_S
        return True

    async def _latest(self) -> tuple[int, bytes | None]:
        position = await last_position(self._bus, self._stream)
        latest = await entry_at(self._bus, self._stream, position)
        return position, latest.payload if latest else None

    async def _release(self) -> None:
        if self.held:
            self._valid_until = 0.0
            with suppress(*BUS_ERRORS):
                async with asyncio.timeout(0.5):
                    await append_at(self._bus, self._position + 1, self._subject, _RELEASED)
