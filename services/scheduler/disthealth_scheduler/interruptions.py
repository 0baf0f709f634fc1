"""Noticing time in which the monitor was not watching, so that the fold can leave it out of grace."""

from datetime import datetime, timedelta

from disthealth_core.messages.events import Interruption

# Shorter gaps are ordinary on a busy machine, and too short to matter.
_GAP_S = 3.0
_JUMP_S = 1.0


class Interruptions:
    def __init__(self, last_watched: datetime | None) -> None:
        """`last_watched` is from an earlier scheduler, or None when there was none."""
        self.last_watched = last_watched
        self._last_tick: float | None = None

    def tick(self, wall: datetime, now: float) -> Interruption | None:
        """Call this often while probes can be made. It gives what has just ended."""
        since, last_tick = self.last_watched, self._last_tick
        self.last_watched, self._last_tick = wall, now
        if since is None:
            return None
        stop = Interruption(cause="stopped", since=since)
        if last_tick is None:
            return stop if abs((wall - since).total_seconds()) > _GAP_S else None
        if now - last_tick > _GAP_S:
            return stop
        # A machine that was asleep shows here too, since its monotonic clock stood still.
        expected = since + timedelta(seconds=now - last_tick)
        return Interruption(cause="clock", since=expected) if abs((wall - expected).total_seconds()) > _JUMP_S else None
