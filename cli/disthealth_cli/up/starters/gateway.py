"""Starts the gateway."""

from functools import partial

from disthealth_catalog.reader import SourceLimits
from disthealth_cli.check.strict import StrictSettings
from disthealth_cli.check.whole import check_description
from disthealth_cli.up.services import needed
from disthealth_cli.up.wiring import Wiring
from disthealth_core.http.samples import sampling
from disthealth_gateway import service

# A stranger's description gets less of us than the operator's catalogues do.
_VALIDATOR_BYTES, _VALIDATOR_PAGES, _VALIDATOR_CONCURRENCY = 20_000_000, 50, 16


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    assert wiring.listener is not None
    settings = service.GatewaySettings(
        token=options.gateway.token or wiring.folder.token(),
        public_check=options.gateway.public_check,
        expected_services=tuple(name for name in needed(deep=options.monitor.deep) if name != "gateway"),
    )
    limits = SourceLimits(max_bytes=_VALIDATOR_BYTES, max_pages=_VALIDATOR_PAGES)
    strict = StrictSettings(concurrency=_VALIDATOR_CONCURRENCY, per_host=options.load.per_host)
    async with sampling(options.web.settings(), options.importing.judge) as sampler:
        check = partial(check_description, sampler, limits, strict)
        await service.run(wiring.bus, sampler.web, wiring.listener, settings, check)
