"""How long the notifier waits before it believes something. The waits follow the probe interval and the grace."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    interval_s: float
    grace_s: float
    # No trouble is taken to be over sooner than this, however short the interval.
    least_step_s: float = 4.0

    @property
    def step_s(self) -> float:
        """Between the checks that show a trouble to be over: three minutes at a daily interval."""
        return min(max(self.interval_s / 480, self.least_step_s), 300.0)

    @property
    def longest_step_s(self) -> float:
        """An hour at a daily interval, which is when the scheduler first tries a failing distribution again."""
        return max(self.interval_s / 24, self.step_s)

    @property
    def memory_s(self) -> float:
        """A distribution that has failed for longer is a dead link, and says nothing new about its host."""
        return max(self.grace_s, 2 * self.interval_s, 600.0)

    def patience_s(self, pause_s: float | None) -> float:
        """The wait for probes that were asked for. A host may have a slow pace, or have asked for a pause."""
        return max(self.longest_step_s, 60.0) + min(pause_s or 0.0, self.interval_s)

    def step_after(self, relapses: int) -> float:
        """A host that has come back and failed again must stay well for longer."""
        return min(self.step_s * 2.0 ** min(relapses, 30), self.longest_step_s)

    def wait_while_down(self, down_for_s: float) -> float:
        """A host that has been down for a month is asked four times a day, and not every few minutes."""
        return max(min(down_for_s / 8, self.interval_s / 4), self.step_s)
