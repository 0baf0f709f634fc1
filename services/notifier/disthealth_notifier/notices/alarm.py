"""The notice that needs no broker.

While the broker is down or its store is full, no incident can be stored and no notifier holds the lease. That is when
the operator most needs to hear, so each notifier then tells its targets directly, and again when it is over.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.messages.health import SystemHealth
from disthealth_notifier.incidents.book import IncidentBook
from disthealth_notifier.incidents.conditions import STALLED_AFTER_S
from disthealth_notifier.notices.targets import Target
from disthealth_notifier.notices.wording import alarm_notice, all_clear_notice

# By now an incident would have opened, if one could.
ALARM_AFTER_S = STALLED_AFTER_S + 15
# After a start, a store that is still full takes some seconds to show.
_OVER_AFTER_S = 15.0
_TICK_S = 0.5


async def raise_alarms(target: Target, health: Callable[[], SystemHealth], book: IncidentBook, folder: Path) -> None:
    """A file in `folder` marks an alarm that awaits its all-clear, since the cure is often a restart with more room.

    The file is empty, so that a full disk takes it. Without it, only an all-clear after a restart is lost.
    """
    mark = folder / f"alarm-{target.key}"

    async def clear(began: float) -> None:
        await target.deliver(all_clear_notice(await _until_over(health) - began))
        with suppress(OSError):
            mark.unlink()

    with suppress(OSError):
        raised_ago_s = max(time.time() - mark.stat().st_mtime, 0)
        await clear(time.monotonic() - raised_ago_s - ALARM_AFTER_S)
    while True:
        began, cause = await _until_unrecorded_trouble(health, book)
        await target.deliver(alarm_notice(cause))
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            mark.touch()
        await clear(began)


async def _until_unrecorded_trouble(health: Callable[[], SystemHealth], book: IncidentBook) -> tuple[float, str]:
    """When it began, and its cause."""
    while True:
        began = time.monotonic()
        while (cause := _broker_trouble(health())) and time.monotonic() - began < ALARM_AFTER_S:
            await asyncio.sleep(_TICK_S)
        if cause and not await _is_recorded(book):
            return began, cause
        await asyncio.sleep(_TICK_S)


async def _until_over(health: Callable[[], SystemHealth]) -> float:
    """When the trouble was last seen."""
    seen_at = time.monotonic()
    while time.monotonic() - seen_at < _OVER_AFTER_S:
        await asyncio.sleep(_TICK_S)
        if _broker_trouble(health()):
            seen_at = time.monotonic()
    return seen_at


def _broker_trouble(health: SystemHealth) -> str | None:
    return health.cause if any(fault.topic in ("broker", "store", "disk") for fault in health.faults) else None


async def _is_recorded(book: IncidentBook) -> bool:
    with suppress(*BUS_ERRORS):
        await book.refresh()
        return any(trouble.kind == "stalled" for trouble in book.open)
    return False
