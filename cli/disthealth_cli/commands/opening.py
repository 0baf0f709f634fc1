"""The log that a command works on: an archive if one is named, else the system's own."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from disthealth.errors import ArchiveError
from disthealth_cli.commands import system
from disthealth_cli.progress import progress
from disthealth_core.settings import Address
from disthealth_rollup.history import archive
from disthealth_rollup.history.log import LiveLog, Log


@asynccontextmanager
async def log_at(
    path: Path | None, bus: Address, data_dir: Path | None, on_edit: Callable[[ArchiveError], None] | None = None
) -> AsyncIterator[Log]:
    if path:
        with archive.opened(path, on_edit) as log:
            yield log
    else:
        async with system.reached(bus, data_dir) as connection:
            yield await LiveLog.open(connection)


@contextmanager
def counting(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A progress bar that is told how many more messages are done."""
    done = 0
    with progress(title) as show:

        def advance(more: int) -> None:
            nonlocal done
            done += more
            show(done, total)

        yield advance
