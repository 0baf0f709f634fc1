"""Each service with its settings and clients. A process loads only the services that it runs."""

import asyncio
import logging
import socket
from dataclasses import dataclass
from functools import partial

from disthealth._bus import streams
from disthealth._bus.connection import Bus, connected
from disthealth._model.jobs import Service
from disthealth_cli import settings
from disthealth_cli.checking import check_description, sampling
from disthealth_cli.data_folder import DataFolder
from disthealth_cli.options import (
    BusOptions,
    DeepOptions,
    GatewayOptions,
    LoadOptions,
    MonitorOptions,
    SourceOptions,
    WebOptions,
)
from disthealth_cli.system import address_of

# A stranger's description gets less of us than the operator's catalogues do.
_VALIDATOR_BYTES, _VALIDATOR_PAGES, _VALIDATOR_CONCURRENCY = 20_000_000, 50, 16

log = logging.getLogger("disthealth.run")


@dataclass(frozen=True)
class Options:
    monitor: MonitorOptions
    gateway: GatewayOptions
    bus: BusOptions
    web: WebOptions
    load: LoadOptions
    reading: SourceOptions
    importing: DeepOptions


async def run_alone(service: Service, options: Options) -> None:
    listener = gateway_socket(options) if service == "gateway" else None
    async with connected(address_of(options.bus), patience_s=None) as bus, asyncio.TaskGroup() as group:
        group.create_task(bus.until_closed())
        await streams.declare(bus, options.monitor.replicas)
        log.info("The %s service is running on %s.", service, bus.address)
        await serve(service, bus, options, listener)


def gateway_socket(options: Options) -> socket.socket:
    """Bound before anything else starts, so that a port in use stops the start at once."""
    from disthealth_gateway.service import listen

    return listen(options.gateway.host, options.gateway.port)


async def serve(service: Service, bus: Bus, options: Options, listener: socket.socket | None = None) -> None:
    monitor, web = options.monitor, settings.web_settings(options.web)
    folder = DataFolder(monitor.data_dir)
    match service:
        case "rollup":
            from disthealth_rollup import service as rollup

            await rollup.run(bus, folder.snapshot(service))
        case "scheduler":
            from disthealth_scheduler import service as scheduler
            from disthealth_scheduler.timing import Policy

            policy = Policy(
                interval_s=monitor.interval,
                grace_s=monitor.grace,
                per_host=options.load.per_host,
                deep=monitor.deep,
                deep_cooldown_s=monitor.deep_cooldown,
            )
            await scheduler.run(bus, policy, folder.snapshot(service))
        case "importer-listener":
            from disthealth_importer_listener import service as importer_listener

            await importer_listener.run(bus)
        case "catalog":
            from disthealth_catalog import service as catalog

            async with sampling(web) as sampler:
                await catalog.run(bus, sampler.web, settings.source_limits(options.reading), monitor.interval)
        case "probe":
            from disthealth_probe import service as probe

            async with sampling(web) as sampler:
                await probe.run(bus, sampler, options.load.concurrency)
        case "importer":
            from disthealth_importer import service as importer

            async with sampling(web) as sampler:
                await importer.run(bus, sampler, settings.import_limits(options.importing), options.importing.imports)
        case "gateway":
            assert listener is not None
            await _serve_gateway(bus, options, folder, listener)


async def _serve_gateway(bus: Bus, options: Options, folder: DataFolder, listener: socket.socket) -> None:
    from disthealth_catalog.reader import SourceLimits
    from disthealth_cli.strict import StrictSettings
    from disthealth_gateway import service as gateway

    given = gateway.GatewaySettings(
        token=options.gateway.token or folder.token(),
        public_check=options.gateway.public_check,
        expects_importer=options.monitor.deep,
    )
    limits = SourceLimits(max_bytes=_VALIDATOR_BYTES, max_pages=_VALIDATOR_PAGES)
    strict = StrictSettings(concurrency=_VALIDATOR_CONCURRENCY, per_host=options.load.per_host)
    async with sampling(settings.web_settings(options.web)) as sampler:
        await gateway.run(bus, sampler.web, listener, given, partial(check_description, sampler, limits, strict))
