"""Starts the rollup."""

from disthealth_cli.up.wiring import Wiring
from disthealth_rollup import service


async def serve(wiring: Wiring) -> None:
    await service.run(wiring.bus, wiring.folder.snapshot("rollup"))
