"""Reaching a system's broker, for a command."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import nats.errors

from disthealth.errors import BusError, DisthealthError
from disthealth_cli.settings import StorageSettings
from disthealth_cli.up.broker import own_broker, unused_port, with_credentials
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import streams
from disthealth_core.bus.connection import Bus, connected, explain
from disthealth_core.settings import Address


@asynccontextmanager
async def reached(
    address: Address, data_dir: Path | None = None, *, replicas: int = 0, needs_credentials: bool = False
) -> AsyncIterator[Bus]:
    """On --nats, or else on the data folder's own broker, which is started for the while if `up` is not running.

    With `replicas`, the streams are made if they are missing.
    """
    folder = DataFolder(data_dir or StorageSettings.data_dir)
    async with AsyncExitStack() as stack:
        if data_dir and not address.url:
            if not (replicas or folder.broker_store.is_dir()):
                raise DisthealthError(f"{data_dir} holds no log. Name the folder that `disthealth up` uses.")
            if url := folder.running_broker():
                address = Address(url=url)
            else:
                stack.enter_context(folder.locked())
                address = await stack.enter_async_context(own_broker(folder, unused_port()))
        bus = await stack.enter_async_context(connected(with_credentials(address, folder)))
        try:
            await (streams.declare(bus, replicas) if replicas else streams.require_system(bus))
            if needs_credentials:
                await streams.require_credentials(bus)
            yield bus
        except nats.errors.Error as error:
            raise BusError(f"The broker at {bus.address} cannot serve this: {explain(error)}.") from error
