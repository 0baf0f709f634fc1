"""For operators: running the services."""

from typing import Annotated, Literal

import typer

from disthealth_cli.options import (
    BusOptions,
    DeepOptions,
    Endpoints,
    GatewayOptions,
    LoadOptions,
    MonitorOptions,
    SourceOptions,
    WebOptions,
)


def up(
    *,
    sources: Annotated[list[str] | None, typer.Argument(metavar="[SOURCE...]", help="Files or URLs to add.")] = None,
    catalog_endpoints: Endpoints = None,
    nats_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of its own broker.")] = 4222,
    monitor: MonitorOptions,
    gateway: GatewayOptions,
    bus: BusOptions,
    web: WebOptions,
    load: LoadOptions,
    reading: SourceOptions,
    importing: DeepOptions,
) -> None:
    """Monitor the sources: run every service, and a broker unless --nats names one."""
    from disthealth_cli import terminal, up, wiring
    from disthealth_cli.targets import monitorable

    async def work() -> None:
        options = wiring.Options(monitor, gateway, bus, web, load, reading, importing)
        await up.run(options, monitorable(sources, catalog_endpoints), nats_port)

    terminal.run(work(), until_stopped=True)


def run(
    *,
    service: Annotated[
        Literal["probe", "importer-listener", "rollup", "catalog", "scheduler", "importer", "gateway"],
        typer.Argument(
            metavar="SERVICE", help="probe, importer-listener, rollup, catalog, scheduler, importer or gateway."
        ),
    ],
    monitor: MonitorOptions,
    gateway: GatewayOptions,
    bus: BusOptions,
    web: WebOptions,
    load: LoadOptions,
    reading: SourceOptions,
    importing: DeepOptions,
) -> None:
    """Run one service, on the broker that --nats names."""
    from disthealth_cli import terminal, wiring

    options = wiring.Options(monitor, gateway, bus, web, load, reading, importing)
    terminal.run(wiring.run_alone(service, options), until_stopped=True)
