"""The folder in which `up` keeps the broker's store, the services' caches, and their secrets."""

import asyncio
import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from disthealth.errors import DisthealthError

# After kill -9, the old broker takes a moment to notice, and to let go of the lock.
_LOCK_PATIENCE_S = 5.0


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.broker_store, self.broker_log, self.token_file = path / "nats", path / "nats.log", path / "token"
        # What services compute from the log. It may be deleted.
        self.caches = path / "state"
        # The log as it will be once an erasure is carried out.
        self.erasure = path / "erasure.jsonl.gz"
        self._lock_file = path / "lock"
        # The broker inherits this, so that the folder stays locked for as long as anything has the store open.
        self.lock: int | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._make()
        lock = os.open(self._lock_file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + _LOCK_PATIENCE_S
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise DisthealthError(
                        f"Another disthealth is using {self.path}. Stop it, or pass another --data-dir."
                    )
                time.sleep(0.05)
            os.ftruncate(lock, 0)
            self.lock = lock
            yield
        finally:
            self.lock = None
            os.close(lock)

    def is_present(self) -> bool:
        """A folder that was deleted and made anew has another lock, and belongs to whoever holds that."""
        try:
            return self.lock is None or os.path.samestat(os.fstat(self.lock), self._lock_file.stat())
        except (FileNotFoundError, NotADirectoryError):
            return False

    def require_present(self) -> None:
        if not self.is_present():
            raise DisthealthError(
                f"The data folder {self.path}, or the file `lock` in it, was deleted or moved while disthealth ran. "
                "Put it back or restore a backup, and start again."
            )

    async def until_gone(self) -> None:
        while True:
            self.require_present()
            await asyncio.sleep(0.1)

    def note_broker(self, url: str) -> None:
        # Only commands with --data-dir read this, so a full disk must not stop the start here.
        with suppress(OSError):
            self._lock_file.write_text(url)

    def running_broker(self) -> str | None:
        try:
            with self._lock_file.open() as file:
                return None if _try_lock(file.fileno(), fcntl.LOCK_SH) else file.read() or None
        except OSError:
            return None

    def token(self) -> str:
        return self._secret(self.token_file)

    def set_token(self, token: str) -> None:
        self.token_file.touch(0o600)
        self.token_file.write_text(token + "\n")

    def delete_copies(self) -> None:
        """Whatever may still hold erased data. The broker hides a deleted stream, and removes it at its leisure."""
        for copy in (self.caches, self.path / "snapshots", *self.broker_store.glob("jetstream/*/streams/.*")):
            shutil.rmtree(copy, ignore_errors=True)
        if self.broker_log.exists():
            os.truncate(self.broker_log, 0)

    def password(self) -> str:
        """That of the services on the folder's own broker."""
        return self._secret(self.path / "broker-password")

    def _secret(self, file: Path) -> str:
        self._make()
        if not (file.exists() and file.read_text().strip()):
            file.touch(0o600)
            file.write_text(secrets.token_urlsafe(32) + "\n")
        return file.read_text().strip()

    def _make(self) -> None:
        try:
            # It holds the token, webhook secrets and URL passwords.
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise DisthealthError(f"Cannot use {self.path} as the data folder: {error.strerror}.") from error


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
