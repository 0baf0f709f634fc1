"""The order in which jobs are handed out: hosts take turns, and a slow or paused one holds up only itself."""

import math
from collections import Counter, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class HostQueue(Generic[T]):
    def __init__(self, per_host: int) -> None:
        self._per_host = per_host
        self._waiting: dict[str, deque[T]] = {}
        self._busy: Counter[str] = Counter()
        self._paused_until: dict[str, float] = {}
        # No pause ends before this, so most calls of `take` need not look at them.
        self._first_resumption = math.inf
        self._pace_s: dict[str, float] = {}
        # Hosts that may have a turn. One that turns out to be full or paused is dropped until that ends.
        self._turns: deque[str] = deque()
        self._has_turn: set[str] = set()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def put(self, host: str, item: T, *, first: bool = False) -> None:
        """With `first`, the item goes before its host's others, and the host before other hosts."""
        items = self._waiting.setdefault(host, deque())
        self._size += 1
        if not first:
            items.append(item)
            self._give_turn(host)
            return
        items.appendleft(item)
        if host in self._has_turn:
            self._turns.remove(host)
        self._has_turn.add(host)
        self._turns.appendleft(host)

    def take(self, now: float) -> tuple[str, T] | None:
        """The next item whose host has room. That room stays taken until `release`."""
        if now >= self._first_resumption:
            self._end_pauses(now)
        while self._turns:
            host = self._turns.popleft()
            self._has_turn.remove(host)
            if host in self._waiting and self.has_room(host):
                item = self._pop(host)
                self.occupy(host)
                self._give_turn(host)
                return host, item
        return None

    def take_more(self, host: str, most: int) -> list[T]:
        """Further items for the slot that was just taken. Enough are left to keep the host's other slots busy."""
        spare = 0 if host in self._pace_s else len(self._waiting.get(host, ())) // self._per_host
        return [self._pop(host) for _ in range(min(most, spare))]

    def has_room(self, host: str) -> bool:
        limit = 1 if host in self._pace_s else self._per_host
        return self._busy[host] < limit and host not in self._paused_until

    def occupy(self, host: str) -> None:
        """Count a request that did not come out of this queue."""
        self._busy[host] += 1

    def release(self, host: str) -> None:
        self._busy[host] -= 1
        if self._busy[host] <= 0:
            del self._busy[host]
        self._give_turn(host)

    def pause(self, host: str, until: float) -> None:
        self._paused_until[host] = max(until, self._paused_until.get(host, until))
        self._first_resumption = min(self._first_resumption, until)

    def paused_until(self, host: str) -> float:
        return self._paused_until.get(host, -math.inf)

    def set_pace(self, host: str, pace_s: float) -> None:
        """With a pace above 0, the host gets one item at a time."""
        if pace_s:
            self._pace_s[host] = pace_s
        elif self._pace_s.pop(host, None):
            self._give_turn(host)

    def start_pace(self, host: str, now: float) -> None:
        """Call this when work for the host starts. If the host has a pace, the next waits that long."""
        if pace_s := self._pace_s.get(host):
            self.pause(host, now + pace_s)

    def waiting(self, host: str) -> list[T]:
        return list(self._waiting.get(host, ()))

    def _pop(self, host: str) -> T:
        items = self._waiting[host]
        if len(items) == 1:
            del self._waiting[host]
        self._size -= 1
        return items.popleft()

    def _end_pauses(self, now: float) -> None:
        for host in [host for host, until in self._paused_until.items() if until <= now]:
            del self._paused_until[host]
            self._give_turn(host)
        self._first_resumption = min(self._paused_until.values(), default=math.inf)

    def _give_turn(self, host: str) -> None:
        if host in self._waiting and host not in self._has_turn:
            self._has_turn.add(host)
            self._turns.append(host)
