"""Starts the importer listener."""

from disthealth_cli.up.wiring import Wiring
from disthealth_importer_listener import service


async def serve(wiring: Wiring) -> None:
    await service.run(wiring.bus)
