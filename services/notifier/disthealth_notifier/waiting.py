"""How long to wait: before another try, and for a moment that was stored."""

from datetime import UTC, datetime

LONGEST_PAUSE_S = 300.0


def pause_after(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 30), LONGEST_PAUSE_S)


def seconds_until(moment: datetime, at_most_s: float) -> float:
    """Only the wall clock outlives a restart. The bound keeps a clock that was set back from putting work off."""
    return min(max((moment - datetime.now(UTC)).total_seconds(), 0.0), at_most_s)
