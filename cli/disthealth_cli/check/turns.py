"""How `check` takes turns between hosts, and how long it waits for one that asks it to."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import nullcontext
from typing import Any, TypeVar

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.host_limits import asked_to_wait
from disthealth_core.http.host_queue import HostQueue
from disthealth_core.messages.observations import Observation

T = TypeVar("T")


async def in_turns(
    queue: HostQueue[T], at_once: int, work: Callable[[T], Coroutine[Any, Any, Any]]
) -> AsyncGenerator[tuple[str, T, Any], None]:
    """Work through the queue. A host's slot is freed once the caller has seen the result, and maybe paused it."""
    running: dict[asyncio.Task[Any], tuple[str, T]] = {}
    finished: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
    try:
        while queue or running:
            while finished.empty() and len(running) < at_once and (taken := queue.take(time.monotonic())):
                task = asyncio.create_task(work(taken[1]))
                task.add_done_callback(finished.put_nowait)
                running[task] = taken
            resumption = queue.next_resumption() if len(running) < at_once else None
            try:
                async with asyncio.timeout(resumption - time.monotonic()) if resumption else nullcontext():
                    task = await finished.get()
            except TimeoutError:
                continue
            host, item = running.pop(task)
            yield host, item, task.result()
            queue.release(host)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def pauses_host(seen: Observation) -> bool:
    return seen.outcome == "rate-limited" or (seen.outcome == "server-error" and seen.retry_after_s is not None)


class Patience:
    """The pauses of one host may add up to `longest_s`. After that, what is left of it is not requested."""

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self._waited_s: defaultdict[str, float] = defaultdict(float)
        self._paused_until: dict[str, float] = {}
        self._asked_again: set[int] = set()

    def pause(self, queue: HostQueue[T], host: str, seen: Observation) -> RequestFailedError | None:
        """Pause the host, or else say why we give up on it."""
        now = time.monotonic()
        until = now + seen.pause_s
        # Several requests that were sent together are one pause.
        self._waited_s[host] += max(until - max(now, self._paused_until.get(host, now)), 0)
        if self._waited_s[host] > self._longest_s:
            return asked_to_wait(host, seen.pause_s)
        self._paused_until[host] = until
        queue.pause(host, until)
        return None

    def asks_again(self, queue: HostQueue[T], host: str, item: T, seen: Observation) -> bool:
        """A 503 gets one more try, after the others, since it may be about this URL alone."""
        is_throttled = seen.outcome == "rate-limited"
        if not is_throttled and id(item) in self._asked_again:
            return False
        self._asked_again.add(id(item))
        queue.put(host, item, first=is_throttled)
        return True
