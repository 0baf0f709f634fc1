"""What `up` shows while it runs: each change, and how far the first probes are."""

import asyncio
import sys
import time
from contextlib import aclosing, suppress

from typer import echo

from disthealth_cli.progress import progress
from disthealth_cli.reports.table import change_line
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError, follow
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import decode_change
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.text import counted

# A new catalogue makes thousands of changes a second.
_LINES_PER_WINDOW, _WINDOW_S = 40, 2.0
_WORTH_A_BAR = 100


async def print_changes(bus: Bus, after: int) -> None:
    # Monitoring goes on when nobody reads our output any more.
    with suppress(BrokenPipeError):
        while True:
            with suppress(LogRewoundError):
                await _print_after(bus, after)
            after = await persistently("read the changes", lambda: last_position(bus, names.CHANGES))


async def show_first_probes(bus: Bus) -> None:
    async def counts() -> tuple[int, int]:
        await asyncio.sleep(1)
        summary = (await persistently("ask the rollup", lambda: asking.ask(bus, Summarise(), Overview))).summary
        return sum(summary.outcomes.values()), summary.total

    while sys.stderr.isatty():
        probed, total = await counts()
        if total - probed >= _WORTH_A_BAR:
            with progress("First probes") as advance:
                while probed < total:
                    advance(probed, total)
                    probed, total = await counts()


async def _print_after(bus: Bus, after: int) -> None:
    window_ends, seen = 0.0, 0
    async with aclosing(follow(bus, names.CHANGES, after)) as batches:
        async for batch in batches:
            if time.monotonic() > window_ends:
                if seen > _LINES_PER_WINDOW:
                    echo(
                        f"… and {counted(seen - _LINES_PER_WINDOW, 'more change')}. `disthealth watch` prints them all."
                    )
                window_ends, seen = time.monotonic() + _WINDOW_S, 0
            for entry in batch[: max(_LINES_PER_WINDOW - seen, 0)]:
                if change := decode_change(entry.payload):
                    echo(change_line(change))
            seen += len(batch)
