"""How often the public may have failures checked again. These are records, so the limits hold across gateways."""

import asyncio
from datetime import UTC, datetime, timedelta

from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records

EACH_DISTRIBUTION, EACH_SOURCE = timedelta(minutes=5), timedelta(hours=1)
IN_ALL, IN_ALL_WITHIN = 300, timedelta(minutes=1)

# By a distribution's id, when it was last asked for.
_ASKED = Records("recheck", datetime)
# When the present count began, and how far it is.
_COUNTED = Records("recheck-count", tuple[datetime, int])
# By a source's key, when the catalog service is to read it again.
READINGS_ASKED = Records("reading-asked", datetime)


async def claim(bus: Bus, distribution: str, now: datetime) -> timedelta | None:
    """None when this recheck may go ahead, and otherwise how long to wait."""

    def count(before: tuple[datetime, int] | None) -> tuple[datetime, int]:
        since, number = before if before and _left(before[0], IN_ALL_WITHIN, now) else (now, 0)
        return since, min(number + 1, IN_ALL)

    last = await _ASKED.update(bus, distribution, lambda last: last if _left(last, EACH_DISTRIBUTION, now) else now)
    if wait := _left(last, EACH_DISTRIBUTION, now):
        return wait
    counted = await _COUNTED.update(bus, "all", count)
    if counted and counted[1] == IN_ALL and (wait := _left(counted[0], IN_ALL_WITHIN, now)):
        await release(bus, distribution)
    return wait


async def release(bus: Bus, distribution: str) -> None:
    await _ASKED.delete(bus, distribution)


async def ask_for_reading(bus: Bus, source_key: str, now: datetime) -> None:
    """Now, or an hour after the last one that was asked for."""

    def due(last: datetime | None) -> datetime:
        if last is None or not _left(last, EACH_SOURCE, now):
            return now
        return last if last > now else last + EACH_SOURCE

    await READINGS_ASKED.update(bus, source_key, due)


async def keep_pruning(bus: Bus) -> None:
    while True:
        for distribution in await _ASKED.all(bus):
            await _ASKED.update(
                bus, distribution, lambda last: last if _left(last, EACH_DISTRIBUTION, datetime.now(UTC)) else None
            )
        await asyncio.sleep(EACH_SOURCE.total_seconds())


def _left(since: datetime | None, period: timedelta, now: datetime) -> timedelta | None:
    """A time far ahead was stored under a wrong clock, and must not hold for ever."""
    return min(since + period - now, period) if since and -2 * period < now - since < period else None
