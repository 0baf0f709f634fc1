"""The limit, pause and pace of each host. Every request passes here, so they hold for the host that really answers.

The scheduler and `check` take turns between declared hosts beforehand, so that few requests have to wait here.
"""

import asyncio
import math
import time
from dataclasses import dataclass

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.hosts_file import NO_WAITS, HostsFile, Waits
from disthealth_core.messages.observations import pause_after_429

# Another process cannot wake us when it frees a slot.
_POLL_S = 0.01
# One that is frozen frees none, and must not stop the others for longer than this.
_WAIT_FOR_OTHERS_S = 15.0
_ALWAYS_OBEYED_S = 3600.0
_FORGET_ABOVE = 1000


@dataclass(slots=True)
class _Queue:
    free: asyncio.Semaphore
    # Requests that hold a slot or wait for one.
    users: int = 0


@dataclass(frozen=True, slots=True)
class HostSlot:
    host: str
    shared: int | None


class HostLimits:
    def __init__(self, per_host: int, in_all: int | None, longest_pause_s: float, shared: HostsFile | None) -> None:
        self._per_host, self._longest_pause_s, self._shared = per_host, longest_pause_s, shared
        self._sockets = asyncio.Semaphore(in_all) if in_all else None
        self._queues: dict[str, _Queue] = {}
        self._waits: dict[str, Waits] = {}

    async def enter(self, host: str, pace_s: float, *, max_pause_s: float, max_pace_s: float = math.inf) -> HostSlot:
        """Wait until the host may be asked. Raises RequestFailedError when that is further off than allowed."""
        queue = self._queues.get(host) or self._queues.setdefault(host, _Queue(asyncio.Semaphore(self._per_host)))
        queue.users += 1
        try:
            await queue.free.acquire()
            try:
                return await self._when_allowed(host, pace_s, max_pause_s, max_pace_s)
            except BaseException:
                queue.free.release()
                raise
        except BaseException:
            self._depart(host)
            raise

    def leave(self, slot: HostSlot) -> None:
        if self._shared and slot.shared is not None:
            self._shared.release(slot.shared)
        if self._sockets:
            self._sockets.release()
        self._queues[slot.host].free.release()
        self._depart(slot.host)

    def pause(self, host: str, retry_after_s: float | None) -> None:
        """For as long as the scheduler pauses it: a host cannot put us off for ever."""
        longest_s = self._longest_pause_s if retry_after_s is None else max(self._longest_pause_s, _ALWAYS_OBEYED_S)
        self._extend(host, Waits(paused_until=time.monotonic() + min(pause_after_429(retry_after_s), longest_s)))

    def keep_pace(self, host: str, pace_s: float) -> None:
        if pace_s:
            self._extend(host, Waits(next_at=time.monotonic() + pace_s))

    async def _when_allowed(self, host: str, pace_s: float, max_pause_s: float, max_pace_s: float) -> HostSlot:
        polls = 0
        while True:
            if self._sockets:
                await self._sockets.acquire()
            waits, now = self._waits_of(host), time.monotonic()
            if (wait_s := max(waits) - now) <= 0:
                shared = self._shared.claim(host, self._per_host) if self._shared else None
                polls += 1
                if shared is not None or not self._shared or polls * _POLL_S > _WAIT_FOR_OTHERS_S:
                    self.keep_pace(host, pace_s)
                    return HostSlot(host, shared)
            if self._sockets:
                self._sockets.release()
            if waits.paused_until - now > max_pause_s or waits.next_at - now > max_pace_s:
                raise asked_to_wait(host, wait_s)
            await asyncio.sleep(max(wait_s, _POLL_S))

    def _waits_of(self, host: str) -> Waits:
        own = self._waits.get(host, NO_WAITS)
        return _later(own, self._shared.waits(host)) if self._shared else own

    def _extend(self, host: str, waits: Waits) -> None:
        if host not in self._waits and len(self._waits) > _FORGET_ABOVE:
            now = time.monotonic()
            self._waits = {other: kept for other, kept in self._waits.items() if max(kept) > now}
        self._waits[host] = _later(self._waits_of(host), waits)
        if self._shared:
            self._shared.note(host, self._waits[host])

    def _depart(self, host: str) -> None:
        self._queues[host].users -= 1
        if not self._queues[host].users:
            del self._queues[host]


def asked_to_wait(host: str, wait_s: float) -> RequestFailedError:
    message = f"Not requested, since {host} has asked us to wait for another {math.ceil(wait_s):,} s."
    return RequestFailedError("rate-limited", message, retry_after_s=wait_s)


def _later(one: Waits, other: Waits) -> Waits:
    return one if other is NO_WAITS else Waits(*map(max, one, other))
