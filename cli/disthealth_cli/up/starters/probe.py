"""Starts the probe."""

from disthealth_cli.up.wiring import Wiring
from disthealth_core.http.samples import sampling
from disthealth_probe import service


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    async with sampling(options.web.settings(), options.importing.judge) as sampler:
        await service.run(wiring.bus, sampler, options.load.concurrency)
