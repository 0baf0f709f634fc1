"""A disk that can be filled: a small tmpfs where one may be mounted, else a file size limit on the broker."""

import resource
import subprocess
from contextlib import contextmanager, suppress


class Disk:
    def __init__(self, path, *, try_mounting):
        self.path, self._try_mounting, self._is_mounted = path, try_mounting, False

    @property
    def can_fill(self):
        return self._is_mounted or hasattr(resource, "prlimit")

    def __str__(self):
        return "a full tmpfs" if self._is_mounted else "RLIMIT_FSIZE on the broker"

    @contextmanager
    def full(self, broker_pid):
        """The limit lasts as long as the broker's process."""
        filler = self.path / "filler"
        if self._is_mounted:
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(2**20))
        else:
            resource.prlimit(broker_pid, resource.RLIMIT_FSIZE, (0, 0))
        try:
            yield
        finally:
            filler.unlink(missing_ok=True)

    def __enter__(self):
        self.path.mkdir(parents=True)
        if self._try_mounting:
            mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", self.path]
            with suppress(FileNotFoundError):
                self._is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
        return self

    def __exit__(self, *_):
        if self._is_mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)
