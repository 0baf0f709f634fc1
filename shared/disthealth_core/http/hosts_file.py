"""A file by which the processes of one machine share each host's slots and waits.

A slot is a lock on one byte, so the kernel frees it when its process dies. A wait is a record at a place
given by the host's hash. Two waiting hosts rarely share a place, and then the later one has it.
"""

import errno
import fcntl
import logging
import os
import struct
import time
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

_PLACES = 16_384
# The host's hash, when the record was written, and the two ends of Waits.
_RECORD = struct.Struct("<Qddd")
_SLOT_BITS = 13

log = logging.getLogger("disthealth.http")


class Waits(NamedTuple):
    """Times on the monotonic clock, which all processes of a machine share."""

    # The host asked for this with a 429, or with Retry-After on a 503.
    paused_until: float = 0.0
    # Its pace allows the next request then.
    next_at: float = 0.0


NO_WAITS = Waits()


class HostsFile:
    """A file that fails, as on a full disk, stops no request: each process then keeps to the limits alone."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        # The kernel gives a process any lock that it already holds.
        self._held: set[int] = set()

    def claim(self, host: str, slots: int) -> int | None:
        """A free slot of the host, or None."""
        first = _hash(host) << _SLOT_BITS
        return next((slot for slot in range(first, first + slots) if self._lock(slot)), None)

    def release(self, slot: int) -> None:
        self._held.discard(slot)
        with suppress(OSError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, slot)

    def waits(self, host: str) -> Waits:
        try:
            owner, written_at, *ends = _RECORD.unpack(os.pread(self._descriptor, _RECORD.size, _place(host)))
        except (OSError, struct.error):
            return NO_WAITS
        # The clock starts again with the machine, so a record from the future is from before that.
        return Waits(*ends) if owner == _hash(host) and written_at <= time.monotonic() else NO_WAITS

    def note(self, host: str, waits: Waits) -> None:
        with suppress(OSError):
            os.pwrite(self._descriptor, _RECORD.pack(_hash(host), time.monotonic(), *waits), _place(host))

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
def hosts_file_at(path: Path) -> HostsFile | None:
    """One for the whole process, and never closed, since closing any descriptor would drop all its locks."""
    try:
        return HostsFile(path)
    except OSError as error:
        log.debug("Host limits are not shared with other processes: %s: %s.", path, error.strerror)
        return None


@lru_cache(maxsize=4096)
def _hash(host: str) -> int:
    return int.from_bytes(blake2b(host.encode(), digest_size=6).digest())


def _place(host: str) -> int:
    return _hash(host) % _PLACES * _RECORD.size
