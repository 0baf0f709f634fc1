"""Starts the probe."""

from dataclasses import replace

from disthealth_cli.up.wiring import Options, Wiring
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.http.samples import sampling
from disthealth_core.http.tls import tls_context
from disthealth_probe import service


def check(options: Options) -> None:
    PolicyFile(options.web.policy, with_headers=True)
    if options.web.ca_bundle:
        tls_context(options.web.ca_bundle, old=False)


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    async with sampling(replace(wiring.web_settings(), obeys_robots=True), options.importing.judge) as sampler:
        await service.run(wiring.bus, sampler, options.load.concurrency)
