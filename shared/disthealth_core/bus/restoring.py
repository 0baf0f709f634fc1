"""Waiting for `restore` to finish."""

import asyncio
import logging

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import entry_at, last_position

log = logging.getLogger("disthealth.log")


async def until_restored(bus: Bus) -> bool:
    """Wait while `restore` is filling the log, since a new event would take a restored one's place."""

    async def unfinished() -> bool:
        first = await entry_at(bus.patient, names.EVENTS, 1)
        return first is not None and first.restoring > await last_position(bus.patient, names.EVENTS)

    waited = False
    while await unfinished():
        if not waited:
            log.warning("Waiting for a restore to finish. If it was interrupted, run it again.")
        waited = True
        await asyncio.sleep(0.5)
    return waited
