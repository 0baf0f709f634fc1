"""Whether to believe a source that has suddenly lost much of what it declared.

A portal that is reindexing gives a short catalogue with no error at all. So a reading that lacks more than a fifth of
the source, and at least 20 distributions, withdraws nothing until three readings in a row agree.
"""

from collections.abc import Sequence
from datetime import datetime
from heapq import nsmallest

from disthealth.documents import Time
from disthealth.rule import Value
from disthealth_core.messages.sources import Shrinkage

LEAST_MISSING = 20
READINGS_NEEDED = 3
# A large catalogue loses a few more entries each day anyway, so its readings would never agree to the last one.
_LEAST_SHARE_IN_COMMON = 0.98
_SAMPLE_IDS = 200


class Losses(Value, frozen=True, kw_only=True):
    """All that the next reading needs to know. It is stored, so a restart does not start the count again."""

    since: Time
    # The size of the source before it shrank. What it has added since must not make the loss look smaller.
    size_before: int
    missing: int
    readings: int
    # The lowest ids of the missing distributions. Ids are hashes, so this is a random sample.
    sample: tuple[str, ...]

    @property
    def shrinkage(self) -> Shrinkage:
        return Shrinkage(
            since=self.since, missing=self.missing, readings=self.readings, readings_needed=READINGS_NEEDED
        )


def losses_after(
    before: Losses | None, logged: int, missing: Sequence[str], now: datetime, *, counts: bool = True
) -> Losses | None:
    """None when the missing distributions may be withdrawn. A reading that the public asked for never `counts`."""
    size = before.size_before if before else logged
    if len(missing) < LEAST_MISSING or 5 * len(missing) <= size:
        return None
    sample = tuple(nsmallest(_SAMPLE_IDS, missing))
    readings = counts + (before.readings if before and _agree(before.sample, sample) else 0)
    if readings >= READINGS_NEEDED:
        return None
    since = before.since if before else now
    return Losses(since=since, size_before=size, missing=len(missing), readings=readings, sample=sample)


def _agree(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    lowest, shared = sorted({*one, *other})[:_SAMPLE_IDS], set(one) & set(other)
    return sum(key in shared for key in lowest) >= _LEAST_SHARE_IN_COMMON * len(lowest)
