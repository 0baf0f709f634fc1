"""Reaching a system's broker, for a command."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import nats.errors

from disthealth.errors import BusError, DisthealthError
from disthealth_cli.options.bus import BusOptions
from disthealth_cli.up.broker import own_broker, unused_port
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import streams
from disthealth_core.bus.connection import DEFAULT_URL, Address, Bus, connected, explain


def address_of(options: BusOptions, url: str | None = None) -> Address:
    return Address(
        url=url or options.nats or DEFAULT_URL,
        credentials=options.nats_creds,
        ca=options.nats_ca,
        certificate=options.nats_cert,
        key=options.nats_key,
    )


@asynccontextmanager
async def reached(options: BusOptions, data_dir: Path | None = None, *, replicas: int = 0) -> AsyncIterator[Bus]:
    """On --nats, or else on the data folder's own broker, which is started for the while if `up` is not running.

    With `replicas`, the streams are made if they are missing.
    """
    async with AsyncExitStack() as stack:
        url = None
        if data_dir and not options.nats:
            folder = DataFolder(data_dir)
            if not (replicas or folder.broker_store.is_dir()):
                raise DisthealthError(f"{data_dir} holds no log. Name the folder that `disthealth up` uses.")
            url = folder.running_broker()
            if url is None:
                stack.enter_context(folder.locked())
                url = await stack.enter_async_context(own_broker(folder, unused_port()))
        bus = await stack.enter_async_context(connected(address_of(options, url)))
        try:
            await (streams.declare(bus, replicas) if replicas else streams.require_system(bus))
            yield bus
        except nats.errors.Error as error:
            raise BusError(f"The broker at {bus.address} cannot serve this: {explain(error)}.") from error
