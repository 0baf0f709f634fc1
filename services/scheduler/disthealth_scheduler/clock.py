"""The scheduler's clock: it runs like the monotonic clock, and goes on from one run to the next."""

import time
from datetime import UTC, datetime, timedelta

from disthealth_scheduler.cache import Checkpoint


class Clock:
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
