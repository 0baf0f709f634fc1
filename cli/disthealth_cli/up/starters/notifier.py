"""Starts the notifier."""

from disthealth_cli.up.wiring import Wiring
from disthealth_notifier import service


async def serve(wiring: Wiring) -> None:
    await service.run(wiring.bus)
