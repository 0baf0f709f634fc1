"""One service, kept running. `up` also starts this module as a program, with the settings on standard input."""

import asyncio
import logging
import pickle
import sys
from dataclasses import replace

from disthealth_cli import terminal
from disthealth_cli.settings import SystemSettings
from disthealth_cli.up.broker import with_credentials
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.output import logging_in_background
from disthealth_cli.up.restarting import guard_event_loop, keep_running, until_first_ends, until_hung
from disthealth_cli.up.services import SERVICES
from disthealth_core.bus import streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.heartbeat import HEARTBEAT_S, instance_name, send_heartbeat
from disthealth_core.messages.jobs import Heartbeat

log = logging.getLogger("disthealth.run")


async def run_alone(service: str, settings: SystemSettings) -> None:
    SERVICES[service].check(settings)
    settings = replace(settings, bus=with_credentials(settings.bus, DataFolder(settings.storage.data_dir)))
    async with connected(settings.bus, patience_s=None) as bus:
        await streams.declare(bus, settings.storage.replicas)
        log.info("The %s service is running on %s.", service, bus.address)
        with logging_in_background():
            await until_first_ends(keep_serving(service, bus, settings), guard_event_loop(), bus.until_closed())


async def keep_serving(service: str, bus: Bus, settings: SystemSettings) -> None:
    """In this process. `bus` is only for watching it."""

    async def attempt() -> None:
        await until_first_ends(_serve(service, settings), until_hung(bus, service, instance_name()))

    async def pause(reason: str, seconds: float) -> None:
        """In the service's place, say why it is not at work."""
        while seconds > 0:
            await send_heartbeat(bus, Heartbeat(service=service, instance=instance_name(), trouble=reason))
            await asyncio.sleep(min(seconds, HEARTBEAT_S))
            seconds -= HEARTBEAT_S

    await keep_running(f"{service} service", attempt, pause)


async def _serve(service: str, settings: SystemSettings) -> None:
    # On a connection of its own, so that no subscription of an attempt that failed outlives it.
    async with connected(settings.bus, patience_s=None, quiet=True) as bus:
        await until_first_ends(SERVICES[service].serve(bus, settings), bus.until_closed())


async def _serve_for_up(service: str, settings: SystemSettings) -> None:
    """`up` has checked the settings and declared the streams, and it kills this process if that hangs."""
    async with connected(settings.bus, patience_s=None, quiet=True) as bus:
        with logging_in_background():
            await until_first_ends(keep_serving(service, bus, settings), bus.until_closed())


if __name__ == "__main__":
    terminal.run_program(_serve_for_up(sys.argv[1], pickle.load(sys.stdin.buffer)))
