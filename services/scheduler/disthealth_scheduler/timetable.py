"""Distributions by the time at which they are due."""

import heapq
from collections.abc import Iterator


class Timetable:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        # A time that was replaced stays in the heap until it comes up.
        self._heap: list[tuple[float, str]] = []

    def set(self, distribution: str, due: float | None) -> None:
        if due is None:
            self._due.pop(distribution, None)
        elif self._due.get(distribution) != due:
            self._due[distribution] = due
            heapq.heappush(self._heap, (due, distribution))
            # A scheduler on standby takes nothing out.
            if len(self._heap) > 2 * len(self._due) + 1000:
                self._heap = [(time, key) for key, time in self._due.items()]
                heapq.heapify(self._heap)

    def take_due(self, now: float, most: int) -> Iterator[str]:
        while most and self._heap and self._heap[0][0] <= now:
            due, distribution = heapq.heappop(self._heap)
            if self._due.get(distribution) == due:
                del self._due[distribution]
                most -= 1
                yield distribution
