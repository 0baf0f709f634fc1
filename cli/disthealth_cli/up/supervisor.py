"""The whole system from one command. Probes and imports get their own processes, or they starve the rollup."""

import asyncio
import logging
import os
import sys
from contextlib import AsyncExitStack
from dataclasses import replace

from disthealth.errors import SourceError
from disthealth_cli.commands import monitored
from disthealth_cli.commands.system import address_of
from disthealth_cli.options.spreading import as_variables
from disthealth_cli.up import feed, wiring
from disthealth_cli.up.broker import own_broker
from disthealth_cli.up.children import Child
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.services import SERVICES, needed
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected, persistently
from disthealth_core.bus.log import last_position
from disthealth_core.bus.sources import SOURCES, add_source
from disthealth_core.messages.sources import Source

log = logging.getLogger("disthealth.up")


async def run(options: wiring.Options, sources: list[Source], nats_port: int) -> None:
    folder = DataFolder(options.monitor.data_dir)
    async with AsyncExitStack() as stack:
        stack.enter_context(folder.locked())
        listener = stack.enter_context(wiring.gateway_socket(options))
        url = options.bus.nats or await stack.enter_async_context(own_broker(folder, nats_port))
        bus = await stack.enter_async_context(connected(address_of(options.bus, url), patience_s=3))
        await streams.declare(bus, options.monitor.replicas)
        services = needed(deep=options.monitor.deep)
        workers = [_worker(name, options, url) for name in services if SERVICES[name].has_own_process]
        stack.push_async_callback(lambda: asyncio.gather(*(worker.stop() for worker in workers)))
        _announce(options, bus, folder)
        last_change = await persistently("read the changes", lambda: last_position(bus, names.CHANGES))
        async with asyncio.TaskGroup() as group:
            group.create_task(_add(bus, sources))
            for service in services:
                if not SERVICES[service].has_own_process:
                    group.create_task(wiring.serve(service, bus, options, listener))
            for worker in workers:
                group.create_task(worker.keep_alive())
            group.create_task(feed.print_changes(bus, last_change))
            group.create_task(feed.show_first_probes(bus))
            await bus.until_closed()


def _worker(service: str, options: wiring.Options, url: str) -> Child:
    variables = as_variables(replace(options.bus, nats=url), options.web, options.load, options.importing)
    command = [sys.executable, "-P", "-m", "disthealth_cli", "run", service]
    return Child(f"{service} worker", command, env=os.environ | variables)


async def _add(bus: Bus, sources: list[Source]) -> None:
    """A failing source is retried. Only on a first start with nothing but files is it taken for a typing error."""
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


def _announce(options: wiring.Options, bus: Bus, folder: DataFolder) -> None:
    host = f"[{options.gateway.host}]" if ":" in options.gateway.host else options.gateway.host
    log.info(
        "Web page on http://%s:%s/, broker on %s, data in %s.", host, options.gateway.port, bus.address, folder.path
    )
    if not options.gateway.token:
        log.info("The token for the validator and for writes over HTTP is in %s.", folder.token_file)
