"""The whole system from one command. Once it has started, only a signal ends it: whatever fails is restarted."""

import asyncio
import logging
import pickle
import sys
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from disthealth.errors import SourceError
from disthealth_cli.commands import monitored
from disthealth_cli.commands.system import address_of
from disthealth_cli.options.services import Options
from disthealth_cli.up import console, wiring
from disthealth_cli.up.broker import own_broker
from disthealth_cli.up.children import child_process
from disthealth_cli.up.data_folder import DataFolder
from disthealth_cli.up.output import logging_in_background
from disthealth_cli.up.restarting import guard_event_loop, keep_running, until_first_ends, until_hung
from disthealth_cli.up.run import keep_serving
from disthealth_cli.up.services import SERVICES, needed
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected, persistently
from disthealth_core.bus.heartbeat import instance_name
from disthealth_core.bus.log import last_position
from disthealth_core.bus.sources import SOURCES, add_source
from disthealth_core.messages.sources import Source

# For a broker that --nats names: long enough for one that starts with us, short enough for a typing error.
_BROKER_PATIENCE_S = 3

log = logging.getLogger("disthealth.up")


async def run(options: Options, sources: list[Source], nats_port: int) -> None:
    folder, services = DataFolder(options.monitor.data_dir), needed(deep=options.monitor.deep)
    async with AsyncExitStack() as stack:
        stack.enter_context(logging_in_background())
        stack.enter_context(folder.locked())
        for service in services:
            wiring.check(service, options)
        patience_s = _BROKER_PATIENCE_S if options.bus.nats else None
        url = options.bus.nats or await stack.enter_async_context(own_broker(folder, nats_port, options.broker))
        options = replace(options, bus=replace(options.bus, nats=url))
        bus = await stack.enter_async_context(connected(address_of(options.bus), patience_s))
        await streams.declare(bus, options.monitor.replicas)
        _announce(options, bus, folder)
        last_change = await persistently("read the changes", lambda: last_position(bus, names.CHANGES))
        await until_first_ends(
            *(_keep(service, bus, options) for service in services),
            _add(bus, sources),
            keep_running("output", console.Console(bus, last_change).run),
            guard_event_loop(),
            bus.until_closed(),
        )


async def _keep(service: str, bus: Bus, options: Options) -> None:
    async def attempt() -> None:
        command = [sys.executable, "-P", "-m", "disthealth_cli.up.run", service]
        async with child_process(command, pickle.dumps(options)) as child:
            await until_first_ends(child.until_ended(), until_hung(bus, service, instance_name(child.pid)))

    if SERVICES[service].has_own_process:
        await keep_running(f"{service} worker", attempt)
    await keep_serving(service, bus, options)


async def _add(bus: Bus, sources: list[Source]) -> None:
    """A failing source is retried. Only on a first start with nothing but files is it taken for a typing error."""

    async def is_empty() -> bool:
        return not await last_position(bus, names.EVENTS) and not await SOURCES.all(bus)

    is_first_start = await persistently("read the settings", is_empty)
    for source in sources:
        await persistently("add a source", partial(add_source, bus, source))
    if is_first_start and not sources:
        log.info("No source is monitored yet. Add one with `disthealth add SOURCE`.")
    elif is_first_start and not any(source.is_url for source in sources):
        errors = [(await monitored.next_reading(bus, source)).error for source in sources]
        if all(errors):
            for source in sources:
                await persistently("remove a source", partial(SOURCES.delete, bus, source.key))
            raise SourceError(errors[0])
    await asyncio.Future()


def _announce(options: Options, bus: Bus, folder: DataFolder) -> None:
    host = f"[{options.gateway.host}]" if ":" in options.gateway.host else options.gateway.host
    log.info(
        "Web page on http://%s:%s/, broker on %s, data in %s.", host, options.gateway.port, bus.address, folder.path
    )
    if not options.gateway.token:
        log.info("The token for the validator and for writes over HTTP is in %s.", folder.token_file)
