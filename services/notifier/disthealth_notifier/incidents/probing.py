"""Asking the scheduler for a few probes, and waiting for their events. The scheduler keeps them polite."""

import asyncio
import random
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.messages.events import encode
from disthealth_core.messages.jobs import Recheck
from disthealth_notifier.incidents.hosts import Host, HostSample
from disthealth_notifier.incidents.timing import Timing

# A request is not stored, so a scheduler that restarts forgets it.
_ASK_AGAIN_S = 10.0


class Prober:
    def __init__(self, bus: Bus, timing: Timing) -> None:
        self._bus, self._timing = bus, timing
        self._news: dict[Host, asyncio.Event] = {}

    def hear_of(self, host: Host) -> None:
        if news := self._news.pop(host, None):
            news.set()

    async def until(self, host: Host, holds: Callable[[], object], within_s: float) -> bool:
        """Wait for events about a host to make something true."""
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                while not holds():
                    await self._news.setdefault(host, asyncio.Event()).wait()
        return bool(holds())

    async def probe(
        self, host: Host, sample: HostSample, distributions: Collection[str], enough: Callable[[], object] = bool
    ) -> bool:
        """Returns when the sample holds a new answer for each, or when that is `enough`. False if none came."""

        def unanswered() -> tuple[str, ...]:
            counted = (one for one in distributions if one in host.up or one in host.down)
            return tuple(one for one in counted if one not in sample.answers)

        for distribution in distributions:
            sample.answers.pop(distribution, None)
        pause_s = host.last_failure.retry_after_s if host.last_failure else None
        deadline, unheeded, asked = time.monotonic() + self._timing.patience_s(pause_s), 0, 0
        while (left_s := deadline - time.monotonic()) > 0:
            if await self._ask(unanswered()):
                wait_s, asked = _ASK_AGAIN_S * 2**asked, asked + 1
            else:
                unheeded += 1
                wait_s = min(unheeded / 2, _ASK_AGAIN_S)
            if await self.until(host, lambda: not unanswered() or enough(), min(wait_s, left_s)):
                return True
        return False

    async def _ask(self, distributions: tuple[str, ...]) -> bool:
        with suppress(*BUS_ERRORS):
            await self._bus.nats.request(names.RECHECK, encode(Recheck(ids=distributions, thorough=False)), 2)
            return True
        return False


@contextmanager
def sampling(host: Host) -> Iterator[HostSample]:
    """Gathers what every probe of the host shows, asked for or not."""
    sample = HostSample()
    host.samples.append(sample)
    try:
        yield sample
    finally:
        host.samples = [other for other in host.samples if other is not sample]


def any_of(distributions: Collection[str], count: int) -> list[str]:
    return random.sample(list(distributions), min(count, len(distributions)))
