"""The notifier on the bus."""

from disthealth_core.bus.connection import Bus
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.messages.jobs import Heartbeat


async def run(bus: Bus) -> None:
    await beat(bus, lambda: Heartbeat(service="notifier", instance=instance_name()))
