"""The whole system from one command. Once it has started, only a signal or the loss of its folder ends it."""

import asyncio
import logging
import pickle
import shutil
import sys
from contextlib import AsyncExitStack
from dataclasses import replace

from disthealth.errors import SourceError
from disthealth_cli.commands import monitored, system
from disthealth_cli.settings import SystemSettings
from disthealth_cli.up import console
from disthealth_cli.up.broker import own_broker
from disthealth_cli.up.children import child_process
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.output import logging_in_background
from disthealth_cli.up.restarting import guard_event_loop, keep_running, until_first_ends, until_hung
from disthealth_cli.up.run import keep_serving
from disthealth_cli.up.services import SERVICES, needed
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected
from disthealth_core.bus.heartbeat import instance_name
from disthealth_core.bus.log import last_position
from disthealth_core.messages.sources import Source
from disthealth_core.records.sources import SOURCES, add_source

# For a broker that --nats names: long enough for one that starts with us, short enough for a typing error.
_BROKER_PATIENCE_S = 3

log = logging.getLogger("disthealth.up")


async def run(settings: SystemSettings, sources: list[Source], nats_port: int) -> None:
    folder, services = DataFolder(settings.storage.data_dir), needed(deep=settings.schedule.deep)
    async with AsyncExitStack() as stack:
        stack.enter_context(logging_in_background())
        stack.enter_context(folder.locked())
        # Release 1.0.0 kept its caches here.
        shutil.rmtree(folder.path / "snapshots", ignore_errors=True)
        for service in services:
            SERVICES[service].check(settings)
        patience_s = _BROKER_PATIENCE_S if settings.bus.url else None
        if not settings.bus.url:
            address = await stack.enter_async_context(own_broker(folder, nats_port, settings.storage))
            settings = replace(settings, bus=address)
        bus = await stack.enter_async_context(connected(settings.bus, patience_s))
        await system.finish_erasure(bus, folder)
        await streams.declare(bus, settings.storage.replicas)
        _announce(settings, bus, folder)
        last_change = await last_position(bus.patient, names.CHANGES)
        await until_first_ends(
            *(_keep(service, bus, settings) for service in services),
            _add(bus, sources),
            keep_running("output", console.Console(bus, last_change).run),
            guard_event_loop(),
            folder.until_gone(),
            bus.until_closed(),
        )


async def _keep(service: str, bus: Bus, settings: SystemSettings) -> None:
    async def attempt() -> None:
        command = [sys.executable, "-P", "-m", "disthealth_cli.up.run", service]
        async with child_process(command, pickle.dumps(settings)) as child:
            await until_first_ends(child.until_ended(), until_hung(bus, service, instance_name(child.pid)))

    if SERVICES[service].has_own_process:
        await keep_running(f"{service} worker", attempt)
    await keep_serving(service, bus, settings)


async def _add(bus: Bus, sources: list[Source]) -> None:
    """A failing source is retried. Only on a first start with nothing but files is it taken for a typing error."""
    bus = bus.patient
    is_first_start = not await last_position(bus, names.EVENTS) and not await SOURCES.all(bus)
    for source in sources:
        await add_source(bus, source)
    if is_first_start and not sources:
        log.info("No source is monitored yet. Add one with `disthealth add SOURCE`.")
    elif is_first_start and not any(source.is_url for source in sources):
        errors = [(await monitored.next_reading(bus, source)).error for source in sources]
        if all(errors):
            for source in sources:
                await SOURCES.delete(bus, source.key)
            raise SourceError(errors[0])
    await asyncio.Future()


def _announce(settings: SystemSettings, bus: Bus, folder: DataFolder) -> None:
    log.info("Web page on %s/, broker on %s, data in %s.", settings.gateway.own_url(), bus.address, folder.path)
    if not settings.gateway.token:
        log.info("The token for the validator and for writes over HTTP is in %s.", folder.token_file)
