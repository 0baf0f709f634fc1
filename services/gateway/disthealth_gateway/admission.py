"""How many checks strangers may start. Each makes this system send requests to other people's servers."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from disthealth_gateway.capacity import client_at
from disthealth_gateway.problems import ProblemError

WINDOW_S = 60.0
PER_CLIENT = 10
# Also bounds a client with many addresses, and the memory that this takes.
IN_ALL = 60
AT_ONCE = 4


class Admission:
    def __init__(self) -> None:
        self._started: deque[tuple[float, str]] = deque()
        self._running = 0

    @contextmanager
    def of(self, address: str, now: float) -> Iterator[None]:
        client = client_at(address)
        while self._started and now - self._started[0][0] >= WINDOW_S:
            self._started.popleft()
        own = [at for at, who in self._started if who == client]
        if len(own) >= PER_CLIENT:
            raise _later(f"One address may start {PER_CLIENT} checks a minute.", own[0] + WINDOW_S - now)
        if len(self._started) >= IN_ALL:
            raise _later(f"The public may start {IN_ALL} checks a minute.", self._started[0][0] + WINDOW_S - now)
        if self._running >= AT_ONCE:
            raise _later(f"{AT_ONCE} checks are running already.", 5)
        self._started.append((now, client))
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1


def _later(reason: str, wait_s: float) -> ProblemError:
    advice = f"Try again in {ceil(wait_s)} s, or use the access token, which lifts this limit."
    return ProblemError(429, f"{reason} {advice}", {"Retry-After": str(ceil(wait_s))})
