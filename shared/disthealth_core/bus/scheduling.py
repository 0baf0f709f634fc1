"""What other services say to the scheduler, and ask of it."""

from contextlib import suppress
from datetime import datetime

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import append
from disthealth_core.messages.events import DECODING_ERRORS, Probed, encode

_NEXT_CHECK_TIMEOUT_S = 0.5


async def report_probe(bus: Bus, event: Probed) -> None:
    """A failure goes to the scheduler, which logs it once it knows that the fault is not the monitor's own.

    If no scheduler gets it, the job counts as lost and is handed out again.
    """
    if not event.data.observation.is_failure:
        await append(bus, event)
    elif bus.nats.is_connected:
        with suppress(*BUS_ERRORS):
            await bus.nats.publish(names.FAILURE, encode(event))


async def next_check(bus: Bus, distribution: str) -> datetime | None:
    """When its next probe is due, which is now at the earliest. None when no scheduler knows."""
    with suppress(*BUS_ERRORS, *DECODING_ERRORS):
        reply = await bus.nats.request(names.NEXT_CHECK, distribution.encode(), _NEXT_CHECK_TIMEOUT_S)
        due: datetime | None = msgspec.json.decode(reply.data, type=datetime | None)
        return due
    return None
