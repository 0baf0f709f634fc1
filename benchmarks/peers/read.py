"""Reading and decoding the log, and nothing more: the ceiling for `replay`."""

import sys

from disthealth_cli import terminal
from disthealth_core.bus import names
from disthealth_core.bus.connection import connected
from disthealth_core.bus.follow import read
from disthealth_core.messages.events import decode_event
from disthealth_core.settings import Address


async def count(url: str) -> None:
    events = 0
    async with connected(Address(url=url)) as bus:
        async for batch in read(bus, names.EVENTS):
            for entry in batch:
                decode_event(entry.payload)
            events += len(batch)
    print(events)


terminal.run(count(sys.argv[1]))
