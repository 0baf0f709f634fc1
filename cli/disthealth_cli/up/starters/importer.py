"""Starts the importer."""

from disthealth_cli.up.wiring import Wiring
from disthealth_core.http.samples import sampling
from disthealth_importer import service


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    async with sampling(wiring.web_settings(), options.importing.judge) as sampler:
        await service.run(wiring.bus, sampler, options.importing.limits(), options.importing.imports)
