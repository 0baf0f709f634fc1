"""May this host be asked now? Every request passes here, so the limits hold for the host that really answers.

Processes that share a data folder also share their slots and waits, through one file.
"""

import asyncio
import errno
import fcntl
import logging
import math
import os
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.messages.observations import pause_after_429

# Another process cannot wake us when it frees a slot.
_POLL_S = 0.01
# One that is frozen frees none, and must not stop the others for longer than this.
_WAIT_FOR_OTHERS_S = 15.0
_ALWAYS_OBEYED_S = 3600.0
# Pauses that follow each other within this time add up.
_SAME_SPELL_S = 60.0
_FORGET_ABOVE = 1000

_PLACES = 16_384
# The host's hash, when the record was written, the end of its pause, and when its pace allows a request.
_RECORD = struct.Struct("<Qddd")
_SLOT_BITS = 13

log = logging.getLogger("disthealth.http")


class LongestWaits(NamedTuple):
    """A request that would have to wait for longer is not made."""

    pause_s: float
    # For a host that asks for one short pause after another.
    pauses_in_all_s: float = math.inf
    pace_s: float = math.inf


@dataclass(slots=True)
class _Host:
    """Times are on the monotonic clock, which all processes of a machine share."""

    slots: asyncio.Semaphore
    # Requests that hold a slot or wait for one.
    users: int = 0
    paused_until: float = -math.inf
    paused_in_all_s: float = 0.0
    # Its pace allows the next request then.
    next_at: float = -math.inf


class Limiter:
    def __init__(self, per_host: int, in_all: int | None, longest_pause_s: float, hosts_file: Path | None) -> None:
        self._per_host, self._longest_pause_s = per_host, longest_pause_s
        self._sockets = asyncio.Semaphore(in_all) if in_all else None
        self._file = _hosts_file_at(hosts_file) if hosts_file else None
        self._hosts: dict[str, _Host] = {}
        self._forget_above = _FORGET_ABOVE

    async def enter(self, name: str, pace_s: float, longest: LongestWaits) -> int | None:
        """Wait until the host may be asked, and give the ticket for `leave`. Raises RequestFailedError."""
        host = self._host(name)
        host.users += 1
        try:
            await host.slots.acquire()
            try:
                return await self._when_allowed(name, host, pace_s, longest)
            except BaseException:
                host.slots.release()
                raise
        except BaseException:
            host.users -= 1
            raise

    def leave(self, name: str, ticket: int | None) -> None:
        if self._file and ticket is not None:
            self._file.release(ticket)
        if self._sockets:
            self._sockets.release()
        host = self._hosts[name]
        host.slots.release()
        host.users -= 1

    def pause(self, name: str, retry_after_s: float | None) -> None:
        """For as long as the scheduler pauses it: a host cannot put us off for ever."""
        longest_s = self._longest_pause_s if retry_after_s is None else max(self._longest_pause_s, _ALWAYS_OBEYED_S)
        host, now = self._host(name), time.monotonic()
        until = now + min(pause_after_429(retry_after_s), longest_s)
        if now > host.paused_until + _SAME_SPELL_S:
            host.paused_in_all_s = 0.0
        # Several requests that were sent together are one pause.
        host.paused_in_all_s += max(until - max(now, host.paused_until), 0)
        host.paused_until = max(host.paused_until, until)
        if self._file:
            self._file.write(name, host)

    def keep_pace(self, name: str, pace_s: float) -> None:
        if pace_s:
            host = self._host(name)
            host.next_at = max(host.next_at, time.monotonic() + pace_s)
            if self._file:
                self._file.write(name, host)

    async def _when_allowed(self, name: str, host: _Host, pace_s: float, longest: LongestWaits) -> int | None:
        polls = 0
        while True:
            if self._sockets:
                await self._sockets.acquire()
            if self._file:
                self._file.read(name, host)
            now = time.monotonic()
            pause_s, turn_s = host.paused_until - now, host.next_at - now
            if (wait_s := max(pause_s, turn_s)) <= 0:
                ticket = self._file.claim(name, self._per_host) if self._file else None
                polls += 1
                if ticket is not None or not self._file or polls * _POLL_S > _WAIT_FOR_OTHERS_S:
                    self.keep_pace(name, pace_s)
                    return ticket
            if self._sockets:
                self._sockets.release()
            has_paused_enough = pause_s > 0 and host.paused_in_all_s > longest.pauses_in_all_s
            if pause_s > longest.pause_s or turn_s > longest.pace_s or has_paused_enough:
                message = f"Not requested, since {name} has asked us to wait for another {math.ceil(wait_s):,} s."
                raise RequestFailedError("rate-limited", message, retry_after_s=wait_s)
            await asyncio.sleep(max(wait_s, _POLL_S))

    def _host(self, name: str) -> _Host:
        if (host := self._hosts.get(name)) is None:
            if len(self._hosts) > self._forget_above:
                self._forget_idle_hosts()
            host = self._hosts[name] = _Host(asyncio.Semaphore(self._per_host))
        return host

    def _forget_idle_hosts(self) -> None:
        now = time.monotonic()
        self._hosts = {
            name: host
            for name, host in self._hosts.items()
            if host.users or max(host.paused_until + _SAME_SPELL_S, host.next_at) > now
        }
        self._forget_above = max(2 * len(self._hosts), _FORGET_ABOVE)


class _HostsFile:
    """A slot is a lock on one byte, so the kernel frees it when its process dies. A host's waits are a record at a
    place given by its hash. Two waiting hosts rarely share a place, and then the later one has it.

    A file that fails, as on a full disk, stops no request: each process then keeps to the limits alone.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        # The kernel gives a process any lock that it already holds.
        self._held: set[int] = set()

    def claim(self, name: str, slots: int) -> int | None:
        """A free slot of the host, or None."""
        first = _hash(name) << _SLOT_BITS
        return next((slot for slot in range(first, first + slots) if self._lock(slot)), None)

    def release(self, slot: int) -> None:
        self._held.discard(slot)
        with suppress(OSError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, slot)

    def read(self, name: str, host: _Host) -> None:
        """Lengthens the host's waits to those that other processes know of."""
        with suppress(OSError, struct.error):
            record = os.pread(self._descriptor, _RECORD.size, _place(name))
            owner, written_at, paused_until, next_at = _RECORD.unpack(record)
            # The clock starts again with the machine, so a record from the future is from before that.
            if owner == _hash(name) and written_at <= time.monotonic():
                host.paused_until, host.next_at = max(host.paused_until, paused_until), max(host.next_at, next_at)

    def write(self, name: str, host: _Host) -> None:
        self.read(name, host)
        with suppress(OSError):
            record = _RECORD.pack(_hash(name), time.monotonic(), host.paused_until, host.next_at)
            os.pwrite(self._descriptor, record, _place(name))

    def _lock(self, slot: int) -> bool:
        if slot in self._held:
            return False
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, slot)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
        self._held.add(slot)
        return True


@cache
def _hosts_file_at(path: Path) -> _HostsFile | None:
    """One for the whole process, and never closed, since closing any descriptor would drop all its locks."""
    try:
        return _HostsFile(path)
    except OSError as error:
        log.debug("Host limits are not shared with other processes: %s: %s.", path, error.strerror)
        return None


@lru_cache(maxsize=4096)
def _hash(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=6).digest())


def _place(name: str) -> int:
    return _hash(name) % _PLACES * _RECORD.size
