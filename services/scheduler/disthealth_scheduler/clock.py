"""The scheduler's own clock, and the gaps and jumps that it shows in the wall clock."""

import time
from datetime import UTC, datetime, timedelta

from disthealth_core.messages.events import Interruption
from disthealth_scheduler.cache import Checkpoint

# Shorter gaps are ordinary on a busy machine, and too short to matter.
_GAP_S = 3.0
_JUMP_S = 1.0


class Clock:
    """It runs like the monotonic clock, and goes on from one run to the next."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        # Only the wall clock knows how long the scheduler was stopped. If that was set back meanwhile, no time passed.
        stopped_s = max(time.time() - checkpoint.wall_clock, 0.0)
        self._offset = checkpoint.clock + stopped_s - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def at(self, past: datetime) -> float:
        """A past event's time. One from a clock that ran ahead counts as now, so that it puts nothing off."""
        return self.now() - max(time.time() - past.timestamp(), 0.0)

    def wall(self, moment: float) -> datetime:
        return datetime.now(UTC) + timedelta(seconds=moment - self.now())

    def note_in(self, checkpoint: Checkpoint) -> None:
        checkpoint.clock, checkpoint.wall_clock = self.now(), time.time()


class Interruptions:
    """Notices time in which the monitor was not watching, so that the fold can leave it out of grace."""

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
