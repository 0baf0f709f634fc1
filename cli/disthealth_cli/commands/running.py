"""For operators: running the services."""

from typing import Annotated

import typer

from disthealth_cli.options import Endpoints
from disthealth_cli.settings import SystemSettings
from disthealth_cli.up.services import SERVICES

_NAMES = ", ".join(SERVICES)


def _service(name: str) -> str:
    if name not in SERVICES:
        raise typer.BadParameter(f"{name!r} is not one of {_NAMES}.")
    return name


def up(
    *,
    sources: Annotated[list[str] | None, typer.Argument(metavar="[SOURCE...]", help="Files or URLs to add.")] = None,
    catalog_endpoints: Endpoints = None,
    nats_port: Annotated[int, typer.Option(min=1, max=65535, help="The port of its own broker.")] = 4222,
    settings: SystemSettings,
) -> None:
    """Monitor the sources: run every service, and a broker unless --nats names one."""
    from disthealth_cli import terminal
    from disthealth_cli.check.targets import monitorable
    from disthealth_cli.up import supervisor

    async def work() -> None:
        await supervisor.run(settings, monitorable(sources, catalog_endpoints), nats_port)

    terminal.run(work(), until_stopped=True)


def run(
    *,
    service: Annotated[str, typer.Argument(metavar="SERVICE", parser=_service, help=f"One of {_NAMES}.")],
    settings: SystemSettings,
) -> None:
    """Run one service, on the broker that --nats names."""
    from disthealth_cli import terminal
    from disthealth_cli.up.run import run_alone

    terminal.run(run_alone(service, settings), until_stopped=True)
