"""Each service with its settings and clients. A process loads only the services that it runs."""

import asyncio
import logging
import socket
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING

from disthealth_cli.commands.system import address_of
from disthealth_cli.options.bus import BrokerOptions, BusOptions
from disthealth_cli.options.content import DeepOptions
from disthealth_cli.options.gateway import GatewayOptions
from disthealth_cli.options.monitor import MonitorOptions
from disthealth_cli.options.notices import NoticeOptions
from disthealth_cli.options.sources import SourceOptions
from disthealth_cli.options.web import LoadOptions, WebOptions
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.services import needed
from disthealth_core.bus import streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.health import HealthWatch

if TYPE_CHECKING:
    from disthealth_core.http.web import WebSettings

log = logging.getLogger("disthealth.run")


@dataclass(frozen=True)
class Options:
    monitor: MonitorOptions
    gateway: GatewayOptions
    bus: BusOptions
    broker: BrokerOptions
    web: WebOptions
    load: LoadOptions
    reading: SourceOptions
    importing: DeepOptions
    notices: NoticeOptions


@dataclass(frozen=True)
class Wiring:
    """What a starter is given."""

    bus: Bus
    options: Options
    folder: DataFolder
    # The gateway's socket, in a process that runs the gateway.
    listener: socket.socket | None

    def web_settings(self) -> "WebSettings":
        """The processes that share a data folder also share each host's limit and pause."""
        options = self.options
        return replace(
            options.web.settings(),
            per_host=options.load.per_host,
            longest_pause_s=options.monitor.interval,
            hosts_file=self.folder.path / "hosts",
        )

    def health_watch(self) -> HealthWatch:
        expected = needed(deep=self.options.monitor.deep)
        return HealthWatch(self.bus, expected, self.folder.path, self.options.broker.max_store)


async def run_alone(service: str, options: Options) -> None:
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


async def serve(service: str, bus: Bus, options: Options, listener: socket.socket | None = None) -> None:
    starter = import_module(f"disthealth_cli.up.starters.{service.replace('-', '_')}")
    await starter.serve(Wiring(bus, options, DataFolder(options.monitor.data_dir), listener))
