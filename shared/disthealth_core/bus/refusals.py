"""Writes that the broker keeps refusing, so that a service can say in its heartbeat that it cannot store its work."""

from typing import NamedTuple

# A restart or an election makes writes fail for a moment.
_PATIENCE_S = 3.0
# Longer than a write's timeout and the pause before the next try. After it, whoever was writing has given up.
_FORGET_S = 5.0
# The broker's codes for "insufficient resources", "resource limits exceeded for account" and "insufficient storage".
STORE_IS_FULL = (10023, 10002, 10047)


class _Streak(NamedTuple):
    first_at: float
    last_at: float
    reason: str


class Refusals:
    """Kept for each kind of subject, since one stream may take writes while another does not."""

    def __init__(self) -> None:
        self._streaks: dict[str, _Streak] = {}

    def note_failure(self, subject: str, reason: str, now: float) -> None:
        before = self._streaks.get(kind := _kind(subject))
        first_at = before.first_at if before and now - before.last_at < _FORGET_S else now
        self._streaks[kind] = _Streak(first_at, now, reason)

    def note_success(self, subject: str) -> None:
        if self._streaks:
            self._streaks.pop(_kind(subject), None)

    def trouble(self, now: float) -> str | None:
        for streak in self._streaks.values():
            if streak.last_at - streak.first_at >= _PATIENCE_S and now - streak.last_at < _FORGET_S:
                return f"The broker does not store what it is given: {streak.reason.rstrip('.')}."
        return None


def _kind(subject: str) -> str:
    return ".".join(subject.split(".", 2)[:2])
