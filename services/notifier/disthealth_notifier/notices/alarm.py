"""The notice that needs no broker.

While the broker is down or its store is full, no incident can be stored and no notifier holds the lease. That is when
the operator most needs to hear, so each notifier then tells its targets directly, and again when it is over.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.messages.health import SystemHealth
from disthealth_notifier.incidents.book import IncidentBook
from disthealth_notifier.incidents.conditions import STALLED_AFTER_S
from disthealth_notifier.notices.targets import OperatorNotice, Target
from disthealth_notifier.notices.wording import alarm_notice, all_clear_notice
from disthealth_notifier.waiting import pause_after

# By now an incident would have opened, if one could.
ALARM_AFTER_S = STALLED_AFTER_S + 15
_TICK_S = 0.5


async def raise_alarms(
    target: Target, health: Callable[[], SystemHealth], book: IncidentBook, after_s: float = ALARM_AFTER_S
) -> None:
    while True:
        began = time.monotonic()
        while (cause := _broker_trouble(health())) and time.monotonic() - began < after_s:
            await asyncio.sleep(_TICK_S)
        if cause and not await _is_recorded(book):
            await _send(target, alarm_notice(cause))
            while _broker_trouble(health()):
                await asyncio.sleep(_TICK_S)
            await _send(target, all_clear_notice(time.monotonic() - began))
        await asyncio.sleep(_TICK_S)


def _broker_trouble(health: SystemHealth) -> str | None:
    return health.cause if any(fault.topic in ("broker", "store", "disk") for fault in health.faults) else None


async def _is_recorded(book: IncidentBook) -> bool:
    with suppress(*BUS_ERRORS):
        await book.refresh()
        return any(trouble.kind == "stalled" for trouble in book.open)
    return False


async def _send(target: Target, notice: OperatorNotice) -> None:
    failures = 0
    while await target.send(notice):
        failures += 1
        await asyncio.sleep(pause_after(failures))
