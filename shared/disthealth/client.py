"""An async client for a running system: subscribe to changes, read states, report imports."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import TypeVar

from disthealth.documents import Change, ImportOutcome, Status, Update
from disthealth.errors import BusError
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, connected, explain
from disthealth_core.bus.follow import follow as follow_stream
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import last_position, store
from disthealth_core.bus.streams import require_system
from disthealth_core.messages.events import decode_change, decode_update, encode
from disthealth_core.messages.queries import Search
from disthealth_core.settings import DEFAULT_BROKER, Address

__all__ = ["Client", "connect"]

T = TypeVar("T")
_File = str | PathLike[str] | None


class Client:
    """Made by `connect`. It reconnects by itself, and raises `disthealth.errors.BusError` when it cannot go on."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def changes(self, *, start: int | None = None, follow: bool = True) -> AsyncIterator[Change]:
        """Changes in order, each once: from sequence `start` (inclusive), or else from now.

        Without `follow`, it ends at the last change stored.
        """
        return self._published(names.CHANGES, decode_change, start, follow)

    def updates(self, *, start: int | None = None, follow: bool = True) -> AsyncIterator[Update]:
        """As `changes`, for updates of the data. They have sequence numbers of their own."""
        return self._published(names.UPDATES, decode_update, start, follow)

    async def status(self, url: str) -> list[Status]:
        """The distributions at a URL: one for each declared type, and none if it is not monitored."""
        return [status async for status in asking.statuses(self._bus, Search(url=url))]

    async def report_import(self, outcome: ImportOutcome) -> None:
        """Returns once the broker has stored the outcome."""
        async with self._translated("store the import outcome"):
            await store(self._bus, names.IMPORT_OUTCOME, encode(outcome))

    async def _published(
        self, stream: str, decode: Callable[[bytes], T | None], start: int | None, follow: bool
    ) -> AsyncIterator[T]:
        async with self._translated("read the changes"):
            after = await last_position(self._bus, stream) if start is None else max(start - 1, 0)
            async with aclosing((follow_stream if follow else read)(self._bus, stream, after)) as batches:
                async for batch in batches:
                    for entry in batch:
                        # An erased position holds nothing to give.
                        if found := decode(entry.payload):
                            yield found

    @asynccontextmanager
    async def _translated(self, what: str) -> AsyncIterator[None]:
        try:
            yield
        except BusError:
            raise
        except BUS_ERRORS as error:
            raise BusError(f"Cannot {what} on {self._bus.address}: {explain(error)}.") from error


@asynccontextmanager
async def connect(
    url: str = DEFAULT_BROKER,
    *,
    credentials: _File = None,
    ca: _File = None,
    certificate: _File = None,
    key: _File = None,
) -> AsyncIterator[Client]:
    """Connect to the system's broker. The files are a NATS credentials file and those for TLS."""
    files = [Path(file) if file else None for file in (credentials, ca, certificate, key)]
    async with connected(
        Address(url=url, credentials=files[0], ca=files[1], certificate=files[2], key=files[3])
    ) as bus:
        client = Client(bus)
        async with client._translated("find the log"):
            await require_system(bus)
        yield client
