"""Walking the cache in order of due time, so that only work that is due is held in memory."""

import math

from disthealth_scheduler.cache import Cache, Due, Work

# Taking a million due distributions at once would hold up the lease.
_PAGE = 5000
_EVERY_S = 0.02


class Sweep:
    def __init__(self, cache: Cache, work: Work) -> None:
        self._cache, self._work = cache, work
        self._after: tuple[float, float] = (-math.inf, 0)

    def newly_due(self, now: float) -> list[Due]:
        if now - self._after[0] < _EVERY_S:
            return []
        found = self._cache.due(self._work, self._after, now, _PAGE)
        self._after = (found[-1].time, found[-1].row) if len(found) == _PAGE else (now, 2**62)
        return found

    def has_passed(self, due: float | None) -> bool:
        """If so, the sweep will not come to it, and whoever planned it must queue it."""
        return due is not None and due <= self._after[0]
