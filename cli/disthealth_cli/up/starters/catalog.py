"""Starts the catalog."""

from disthealth_catalog import service
from disthealth_cli.up.wiring import Wiring
from disthealth_core.http.web import Web


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    async with Web(wiring.web_settings()) as web:
        await service.run(wiring.bus, web, options.reading.limits(), options.monitor.interval)
