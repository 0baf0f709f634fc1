"""Starts the gateway."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from disthealth.documents import Notice, Status
from disthealth_catalog.limits import SourceLimits
from disthealth_cli.check.strict import StrictSettings
from disthealth_cli.check.whole import check_description
from disthealth_cli.options.notices import page_url
from disthealth_cli.up.wiring import Options, Wiring
from disthealth_core.http.samples import sampling
from disthealth_core.messages.sources import Source
from disthealth_gateway import service

# A stranger's description gets less of us than the operator's catalogues do.
_VALIDATOR_BYTES, _VALIDATOR_PAGES, _VALIDATOR_CONCURRENCY = 20_000_000, 50, 16


def check(options: Options) -> None:
    page_url(options.notices.public_url, options.gateway)
    service.listen(options.gateway.host, options.gateway.port).close()


async def serve(wiring: Wiring) -> None:
    options = wiring.options
    settings = service.GatewaySettings(
        token=options.gateway.token or wiring.folder.token(),
        public_check=options.gateway.public_check,
        public_url=options.notices.public_url and page_url(options.notices.public_url, options.gateway),
    )

    def validate(description: Source | bytes, deep: bool) -> AsyncGenerator[int | Status | Notice, None]:
        strict = StrictSettings(
            deep=deep,
            judge=options.importing.judge,
            concurrency=_VALIDATOR_CONCURRENCY,
            per_host=options.load.per_host,
            # The gateway limits the whole description, so no dataset needs to be checked in part.
            max_per_dataset=0,
            imports=options.importing.imports,
            limits=options.importing.limits(),
        )
        limits = SourceLimits(max_bytes=_VALIDATOR_BYTES, max_pages=_VALIDATOR_PAGES)
        return check_description(sampler, limits, strict, description)

    # A stranger's description must not make us use the operator's keys.
    web = replace(wiring.web_settings(), sends_policy_headers=False)
    with service.listen(options.gateway.host, options.gateway.port) as listener:
        async with sampling(web, options.importing.judge) as sampler:
            await service.run(wiring.bus, sampler.web, listener, settings, validate, wiring.health_watch())
