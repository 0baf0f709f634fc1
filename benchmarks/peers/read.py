"""Reading and decoding the log, and nothing more: the ceiling for `replay`."""

import sys

from disthealth._bus import names
from disthealth._bus.connection import Address, connected
from disthealth._bus.follow import read
from disthealth._model.events import decode_event
from disthealth_cli import terminal


async def count(url: str) -> None:
    events = 0
    async with connected(Address(url=url)) as bus:
        async for batch in read(bus, names.EVENTS):
            for entry in batch:
                decode_event(entry.payload)
            events += len(batch)
    print(events)


terminal.run(count(sys.argv[1]))
