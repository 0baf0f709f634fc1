"""Reaching a system's broker or its log, for a command."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import nats.errors

from disthealth.errors import ArchiveError, BusError, DisthealthError
from disthealth_cli.progress import counting
from disthealth_cli.settings import StorageSettings
from disthealth_cli.up.broker import own_broker, unused_port, with_credentials
from disthealth_cli.up.data_folder import DataFolder
from disthealth_core.bus import names, streams
from disthealth_core.bus.connection import Bus, connected, explain
from disthealth_core.bus.heartbeat import HEARTBEAT_S, heartbeat_in, listening
from disthealth_core.settings import Address
from disthealth_rollup.history import archive
from disthealth_rollup.history.log import LiveLog, Log


@asynccontextmanager
async def reached(
    address: Address,
    data_dir: Path | None = None,
    *,
    replicas: int = 0,
    needs_credentials: bool = False,
    is_alone: bool = False,
) -> AsyncIterator[Bus]:
    """On --nats, or else on the data folder's own broker, which is started for the while if `up` is not running.

    With `replicas`, the streams are made if they are missing. With `is_alone`, no service may be running.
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
            if needs_credentials or is_alone:
                await streams.require_credentials(bus)
            if is_alone and folder.lock is None:
                await _require_stopped(bus)
                if data_dir:
                    stack.enter_context(folder.locked())
            if folder.lock is not None:
                await finish_erasure(bus, folder)
            await (streams.declare(bus, replicas) if replicas else streams.require_system(bus))
            yield bus
        except nats.errors.Error as error:
            raise BusError(f"The broker at {bus.address} cannot serve this: {explain(error)}.") from error


@asynccontextmanager
async def log_at(
    path: Path | None, bus: Address, data_dir: Path | None, on_edit: Callable[[ArchiveError], None] | None = None
) -> AsyncIterator[Log]:
    """The archive if one is named, else the system's own log."""
    if path:
        with archive.opened(path, on_edit) as log:
            yield log
    else:
        async with reached(bus, data_dir) as connection:
            yield await LiveLog.open(connection)


async def finish_erasure(bus: Bus, folder: DataFolder) -> None:
    """Whoever has locked the folder does this first, since an erasure may have been interrupted."""
    if any(folder.path.glob(f"{(path := erasure_file(bus, folder)).name}*")):
        from disthealth_rollup.history import erasure

        with counting("Replacing the log", None) as advance:
            await erasure.finish(bus, path, folder.delete_copies, advance)


def erasure_file(bus: Bus, folder: DataFolder) -> Path:
    """For a while it is the only copy of a log, so the folder's own broker must not take another's for a leftover."""
    is_own = str(bus.address) == folder.running_broker()
    return folder.erasure if is_own else folder.erasure.with_stem("erasure.remote")


async def _require_stopped(bus: Bus) -> None:
    running: set[str] = set()
    async with listening(bus, names.HEARTBEAT, lambda message: running.add(heartbeat_in(message).service)):
        await asyncio.sleep(2 * HEARTBEAT_S)
    if running:
        raise DisthealthError(f"Stop the monitor first. These services are running: {', '.join(sorted(running))}.")
