"""Publishing each change exactly once: change n can only be stored at position n. The same holds for updates.

Every replica computes the same bytes for n, so it does not matter which of them stores it. That is
why replicas need no lease, and why a crash neither loses nor repeats a change.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.follow import LogRewoundError
from disthealth_core.bus.group_commit import Outgoing
from disthealth_core.bus.log import Mark, append_all_at, entry_at, last_entry, last_position
from disthealth_core.messages.events import Gap, Published, encode, gap_in
from disthealth_rollup.fold.ledger import Ledger


class DivergedError(Exception):
    """The stored changes do not follow from the stored events."""

    def __init__(self, how: str) -> None:
        super().__init__(f"The rollup has stopped: {how}. If the log lost its tail, run `disthealth repair`.")


class ReconnectedError(Exception):
    """The broker may have come back without the events that gave the changes. The publisher must be opened again."""


class Publisher:
    """Publishes the changes and the updates."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._streams = {output: OutputStream(bus, output) for output in names.OUTPUTS}

    async def open(self, ledger: Ledger, mark: Mark | None, unpublished: Sequence[Published]) -> None:
        """Publish what a ledger still owes. `mark` is its last event.

        Raises LogRewoundError when it does not fit what is stored.
        """
        opened_on = self._bus.unbroken_since
        if mark:
            found = await entry_at(self._bus.patient, names.EVENTS, mark.position)
            if found is None or Mark.of(found) != mark:
                raise LogRewoundError(names.EVENTS, mark.position)
        gap = await last_gap(self._bus)
        if gap and not gap.final:
            raise DivergedError("a repair was not finished")
        for stream in self._streams.values():
            await stream.open(opened_on, gap)
        await self.publish(unpublished)
        for last in (ledger.last_change, ledger.last_update):
            if last:
                await self._streams[names.output_of(last)].require(last)

    async def publish(self, published: Sequence[Published]) -> None:
        for output, stream in self._streams.items() if published else ():
            await stream.publish([one for one in published if names.output_of(one) == output])

    async def verify(self, ledger: Ledger) -> None:
        """Any stream may lose its tail while there is nothing to publish."""
        await self._streams["changes"].verify(ledger.position, ledger.sequence)
        await self._streams["updates"].verify(ledger.position, ledger.updates)


class OutputStream:
    def __init__(self, bus: Bus, output: names.Output) -> None:
        self._bus, self._output, self._name = bus, output, names.OUTPUTS[output]
        self._opened_on = bus.unbroken_since
        self._stored = 0
        # What was caused before the last repair is history, whatever the fold now makes of its events.
        self._settled_before = 0

    async def open(self, opened_on: float, gap: Gap | None) -> None:
        self._opened_on, self._settled_before = opened_on, gap.start if gap else 0
        self._stored = await last_position(self._bus.patient, self._name)
        if gap and self._stored < (gap.last_change if self._output == "changes" else gap.last_update):
            raise DivergedError(f"{self._output} from before the last repair are missing")

    async def require(self, last: Published) -> None:
        if last.data.caused_by >= self._settled_before and not await self._is_stored(last):
            raise LogRewoundError(self._name, last.data.sequence)

    async def publish(self, published: Sequence[Published]) -> None:
        due = (one for one in published if one.data.caused_by >= self._settled_before)
        # A repair and an erasure make the numbers jump.
        for _, run in groupby(enumerate(due), lambda pair: pair[1].data.sequence - pair[0]):
            await self._publish_run([one for _, one in run])

    async def verify(self, position: int, given: int) -> None:
        # In this order: everything read then has its cause among the events read.
        stored = await last_position(self._bus, self._name)
        events = await last_position(self._bus, names.EVENTS)
        if position < self._settled_before:
            return
        if stored < given:
            raise LogRewoundError(self._name, given)
        if stored > given and events == position:
            raise DivergedError(f"{stored} {self._output} are stored, and the events give {given}")

    async def _publish_run(self, run: list[Published]) -> None:
        """A position may be taken by another replica, or by an attempt whose answer was lost."""
        first = run[0].data.sequence
        while True:
            taken = max(self._stored - first + 1, 0)
            # Of those that are there already, the last is compared. `audit` compares them all.
            if 0 < taken <= len(run) and not await self._is_stored(run[taken - 1]):
                raise DivergedError(f"{self._output[:-1]} {self._stored} is not the one that the events give")
            if taken >= len(run):
                return
            messages = [Outgoing(names.published_subject(one), encode(one), {}) for one in run[taken:]]
            if await persistently(f"store the {self._output}", partial(self._append, first + taken, messages)):
                self._stored = run[-1].data.sequence
                return
            self._stored = await last_position(self._bus.patient, self._name)
            if self._stored < first + taken - 1:
                raise LogRewoundError(self._name, first + taken - 1)

    async def _append(self, position: int, messages: Sequence[Outgoing]) -> bool:
        # A change of a lost event, sent again after a repair, would take the position of a correction.
        if self._bus.unbroken_since != self._opened_on:
            raise ReconnectedError
        return await append_all_at(self._bus, self._name, position, messages)

    async def _is_stored(self, one: Published) -> bool:
        stored = await entry_at(self._bus.patient, self._name, one.data.sequence)
        return stored is not None and stored.payload == encode(one)


async def last_gap(bus: Bus) -> Gap | None:
    entry = await last_entry(bus.patient, names.EVENTS, names.GAP)
    return gap_in(entry.payload) if entry else None
