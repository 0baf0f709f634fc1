"""What `up` shows while it runs: each change, how far the first probes are, and its own health."""

import asyncio
import logging
import sys
import time
from contextlib import aclosing

from typer import echo

from disthealth_cli.progress import progress
from disthealth_cli.reports.table import change_line
from disthealth_cli.up.output import Outlet
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.projection import news_of
from disthealth_core.health.watch import ask_health
from disthealth_core.messages.events import decode_change
from disthealth_core.messages.queries import Overview, Summarise
from disthealth_core.text import counted

# A new catalogue makes thousands of changes a second.
_LINES_PER_WINDOW, _WINDOW_S = 40, 2.0
_WORTH_A_BAR = 100
_HEALTH_EVERY_S = 2.0

log = logging.getLogger("disthealth.health")


class Console:
    def __init__(self, bus: Bus, last_change: int) -> None:
        self._bus, self._last_change, self._outlet = bus, last_change, Outlet()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._print_changes())
            group.create_task(_show_first_probes(self._bus))
            group.create_task(_log_health(self._bus))

    async def _print_changes(self) -> None:
        window_ends, seen = 0.0, 0
        async with aclosing(news_of(self._bus, names.CHANGES, self._last_change)) as news:
            async for batch, _ in news:
                if time.monotonic() > window_ends:
                    if (left_out := seen - _LINES_PER_WINDOW) > 0:
                        self._print(f"… and {counted(left_out, 'more change')}. `disthealth watch` prints them all.")
                    window_ends, seen = time.monotonic() + _WINDOW_S, 0
                for entry in batch[: max(_LINES_PER_WINDOW - seen, 0)]:
                    if change := decode_change(entry.payload):
                        self._print(change_line(change))
                seen += len(batch)

    def _print(self, line: str) -> None:
        self._outlet.offer(echo, line)


async def _show_first_probes(bus: Bus) -> None:
    async def counts() -> tuple[int, int]:
        await asyncio.sleep(1)
        summary = (await asking.ask(bus.patient, Summarise(), Overview)).summary
        return sum(summary.outcomes.values()), summary.total

    while sys.stderr.isatty():
        probed, total = await counts()
        if total - probed >= _WORTH_A_BAR:
            with progress("First probes") as advance:
                while probed < total:
                    advance(probed, total)
                    probed, total = await counts()


async def _log_health(bus: Bus) -> None:
    """One line when a fault or a warning begins, and one when the last fault ends."""
    faults: set[str] = set()
    warnings: set[str] = set()
    while True:
        await asyncio.sleep(_HEALTH_EVERY_S)
        if (health := await ask_health(bus)) is None:
            continue
        if {fault.topic for fault in health.faults} - faults:
            log.error("Monitoring has stopped. %s", health.cause)
        elif faults and health.is_working:
            log.info("Monitoring goes on.")
        for warning in health.warnings:
            if warning.topic not in warnings:
                log.warning("%s", warning.message)
        faults, warnings = {one.topic for one in health.faults}, {one.topic for one in health.warnings}
