"""The one list of services, and how each is started. A process imports only the services that it runs."""

import logging
from collections.abc import AsyncGenerator, Callable, Coroutine
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from disthealth.errors import DisthealthError
from disthealth_cli.settings import CheckSettings, SystemSettings
from disthealth_core.settings import WebSettings

if TYPE_CHECKING:
    from disthealth.documents import Notice, Status
    from disthealth_core.bus.connection import Bus
    from disthealth_core.health.watch import HealthWatch
    from disthealth_core.messages.sources import Source
    from disthealth_notifier.channels import Channels

# A stranger's description gets less of us than the operator's catalogues do.
_VALIDATOR_BYTES, _VALIDATOR_PAGES, _VALIDATOR_CONCURRENCY = 20_000_000, 50, 16

log = logging.getLogger("disthealth.up")


async def _rollup(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_rollup import service

    await service.run(bus, settings.storage.data_dir / "state")


async def _scheduler(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_core.http.policy_file import PolicyFile
    from disthealth_scheduler import service

    # A changed header is a reason to probe again. A scheduler that runs apart need not be given the secrets.
    try:
        policy = PolicyFile(settings.web.policy, with_headers=True)
    except DisthealthError:
        policy = PolicyFile(settings.web.policy)
    await service.run(bus, settings.schedule, settings.storage.data_dir / "state", policy)


async def _catalog(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_catalog import service
    from disthealth_core.http.web import Web

    async with Web(_web(settings)) as web:
        await service.run(bus, web, settings.reading, settings.schedule.interval_s)


async def _probe(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_core.http.samples import sampling
    from disthealth_probe import service

    async with sampling(replace(_web(settings), obeys_robots=True), settings.probe.judge) as sampler:
        await service.run(bus, sampler, settings.probe.concurrency, settings.schedule.interval_s)


async def _importer_listener(bus: "Bus", _: SystemSettings) -> None:
    from disthealth_importer_listener import service

    await service.run(bus)


async def _importer(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_core.http.samples import sampling
    from disthealth_importer import service

    async with sampling(_web(settings), settings.probe.judge) as sampler:
        await service.run(bus, sampler, settings.importing)


async def _notifier(bus: "Bus", settings: SystemSettings) -> None:
    import asyncio

    from disthealth_core.http.web import Web
    from disthealth_notifier import service

    channels, watch = _channels(settings), _health_watch(bus, settings)
    if channels.mail and not settings.gateway.public_url:
        log.warning(
            "Mail links to %s, also for unsubscribing. If publishers cannot reach that, give --public-url.",
            channels.links.public_url,
        )
    async with Web(_web(settings)) as web, asyncio.TaskGroup() as group:
        group.create_task(watch.run())
        await service.run(bus, web, channels, watch.health, settings.storage.data_dir)


async def _gateway(bus: "Bus", settings: SystemSettings) -> None:
    from disthealth_cli.check.whole import check_description
    from disthealth_cli.up.data_folder import DataFolder
    from disthealth_core.http.samples import sampling
    from disthealth_gateway import service

    strict = CheckSettings(
        judge=settings.probe.judge,
        concurrency=_VALIDATOR_CONCURRENCY,
        # The gateway limits the whole description, so no dataset needs to be checked in part.
        max_per_dataset=0,
        # A stranger's description must not make us use the operator's keys.
        web=replace(_web(settings), sends_policy_headers=False),
        reading=replace(settings.reading, max_bytes=_VALIDATOR_BYTES, max_pages=_VALIDATOR_PAGES),
        limits=settings.importing,
        reads_folders=False,
    )

    def validate(
        description: "Source | bytes", deep: bool, has_token: bool
    ) -> "AsyncGenerator[list[str] | Status | Notice, None]":
        return check_description(sampler if has_token else guarded, replace(strict, deep=deep), description)

    gateway = replace(settings.gateway, token=settings.gateway.token or DataFolder(settings.storage.data_dir).token())
    with service.listen(gateway.host, gateway.port) as listener:
        # --allow-private is for the operator's own catalogues, and not for whoever can reach the page.
        public = replace(strict.web, allow_private=False)
        async with sampling(strict.web, strict.judge) as sampler, sampling(public, strict.judge) as guarded:
            await service.run(bus, sampler.web, listener, gateway, validate, _health_watch(bus, settings))


def _check_caches(_: SystemSettings) -> None:
    from disthealth_core.caches import require_sqlite

    require_sqlite()


def _check_probe(settings: SystemSettings) -> None:
    from disthealth_core.http.policy_file import PolicyFile
    from disthealth_core.tls import trusting

    PolicyFile(settings.web.policy, with_headers=True)
    if settings.web.ca_bundle:
        trusting(settings.web.ca_bundle)


def _check_gateway(settings: SystemSettings) -> None:
    from disthealth_gateway import service

    settings.gateway.page_url()
    service.listen(settings.gateway.host, settings.gateway.port).close()


def _channels(settings: SystemSettings) -> "Channels":
    from disthealth_notifier.channels import Channels

    return Channels.of(settings.notices, settings.web, settings.gateway.page_url() or settings.gateway.own_url())


def _web(settings: SystemSettings) -> WebSettings:
    """The processes that share a data folder also share each host's limit and pause."""
    hosts_file = settings.storage.data_dir / "hosts"
    return replace(settings.web, longest_pause_s=settings.schedule.interval_s, hosts_file=hosts_file)


def _health_watch(bus: "Bus", settings: SystemSettings) -> "HealthWatch":
    from disthealth_core.health.watch import HealthWatch

    storage = settings.storage
    return HealthWatch(bus, needed(deep=settings.schedule.deep), storage.data_dir, storage.max_store_bytes)


class Service(NamedTuple):
    # It runs until it is cancelled, and sends heartbeats under the service's name.
    serve: Callable[["Bus", SystemSettings], Coroutine[Any, Any, None]]
    # Called before anything starts. It raises DisthealthError for a setting that no restart would mend.
    check: Callable[[SystemSettings], object] = id
    # Under `up`. The busiest can then use other cores, and do not hold up the page or a lease.
    has_own_process: bool = False
    only_when_deep: bool = False


SERVICES = {
    "rollup": Service(_rollup, _check_caches, has_own_process=True),
    "scheduler": Service(_scheduler, _check_caches),
    "catalog": Service(_catalog),
    "probe": Service(_probe, _check_probe, has_own_process=True),
    "importer-listener": Service(_importer_listener),
    "importer": Service(_importer, has_own_process=True, only_when_deep=True),
    "notifier": Service(_notifier, _channels),
    "gateway": Service(_gateway, _check_gateway),
}


def needed(*, deep: bool) -> list[str]:
    return [name for name, service in SERVICES.items() if deep or not service.only_when_deep]
