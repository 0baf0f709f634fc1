"""Output that cannot stop the monitor.

A write to a pipe that nobody reads, or to a paused terminal, blocks. So threads do the writing, and when too much
waits for them, the rest is dropped.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypeVar

T = TypeVar("T")
_MOST_WAITING = 1000


class Outlet:
    def __init__(self) -> None:
        self._thread, self._room = ThreadPoolExecutor(1, "output"), threading.Semaphore(_MOST_WAITING)

    def offer(self, write: Callable[[T], object], what: T) -> None:
        """Never waits, and never fails because the write does."""
        if self._room.acquire(blocking=False):
            self._thread.submit(write, what).add_done_callback(lambda _: self._room.release())

    def close(self) -> None:
        """Waits for what is still to be written."""
        self._thread.shutdown()


@contextmanager
def logging_in_background() -> Iterator[None]:
    root = logging.getLogger()
    direct = root.handlers

    class Offering(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            for handler in direct:
                outlet.offer(handler.handle, record)

    with closing(Outlet()) as outlet:
        root.handlers = [Offering()]
        try:
            yield
        finally:
            root.handlers = direct
