"""Writing to the logs: batches, positions, and writes that the broker refuses."""

import asyncio

from disthealth_core.bus import names
from disthealth_core.bus.follow import read
from disthealth_core.bus.group_commit import Outgoing
from disthealth_core.bus.log import append, append_all_at
from disthealth_core.messages.events import encode
from tests.support.events import declaration, probed


async def stored(bus, stream):
    return [entry.payload async for batch in read(bus, stream) for entry in batch]


async def test_events_that_are_appended_together_are_stored_once_each_even_beside_a_repeat(bus):
    events = [probed(declaration()) for _ in range(1600)]
    await asyncio.gather(*(append(bus, event) for event in events[:600]), append(bus, *events[600:1000]))
    await append(bus, *events[1000:1590])
    await asyncio.gather(append(bus, *events[1585:1595]), *(append(bus, event) for event in events[1595:]))
    assert await stored(bus, names.EVENTS) == [encode(event) for event in events]


async def test_a_run_of_messages_is_stored_at_its_position_or_not_at_all(bus):
    messages = [Outgoing(f"{names.USABILITY}.usable.x", b"%d" % number, {}) for number in range(1, 611)]

    async def is_taken(first, last):
        return await append_all_at(bus, names.CHANGES, first, messages[first - 1 : last])

    tried = [(1, 600), (599, 605), (603, 610), (601, 601), (602, 610)]
    assert [await is_taken(*run) for run in tried] == [True, False, False, True, True]
    assert await stored(bus, names.CHANGES) == [one.payload for one in messages]
