"""Hosts by the time of their next turn."""

import heapq


class Timetable:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        # A time that was replaced stays in the heap until it comes up.
        self._heap: list[tuple[float, str]] = []

    def set(self, host: str, due: float) -> None:
        """An earlier turn stands."""
        if host not in self._due or due < self._due[host]:
            self._due[host] = due
            heapq.heappush(self._heap, (due, host))
            if len(self._heap) > 2 * len(self._due) + 1000:
                self._heap = sorted((time, key) for key, time in self._due.items())

    def cancel(self, host: str) -> bool:
        """True if it had a turn."""
        return self._due.pop(host, None) is not None

    def take_due(self, now: float) -> str | None:
        while self._heap and self._heap[0][0] <= now:
            due, host = heapq.heappop(self._heap)
            if self._due.get(host) == due:
                del self._due[host]
                return host
        return None
