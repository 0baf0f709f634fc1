"""Everything that the broker acknowledged or showed during a run, to hold the final log against."""

import asyncio
import json
from contextlib import suppress
from uuid import uuid4

import httpx

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS
from disthealth_core.bus.follow import read


class BrokenPromiseError(Exception):
    """Going on would only bury the first fault under its consequences."""


async def payloads(bus, stream, after=0):
    return {entry.position: entry.payload async for batch in read(bus, stream, after) for entry in batch}


class Witness:
    def __init__(self, bus):
        self._bus = bus
        self.events, self.changes = {}, {}
        # Events as (position, payload), and the text that marks each import outcome.
        self.acknowledged, self.outcomes = set(), set()
        # What the run itself cut from the log, and the last position that each cut left.
        self.cut, self.kept_by_cuts = set(), []
        # The changes that a subscriber of the gateway got.
        self.streamed = []
        # The run cut off some changes. The gateway then sends them again, as it cannot know that they will be the same.
        self.lost_changes = False
        # Held while the log is being cut.
        self.looking = asyncio.Lock()

    async def send(self, subject, payload):
        headers = {"Nats-Msg-Id": uuid4().hex}
        while True:
            with suppress(*BUS_ERRORS):
                receipt = await self._bus.jetstream.publish(subject, payload, timeout=1, headers=headers)
                if receipt.stream == names.EVENTS:
                    self.acknowledged.add((receipt.seq, payload))
                return
            await asyncio.sleep(0.2)

    async def keep_looking(self):
        while True:
            with suppress(*BUS_ERRORS):
                async with self.looking, asyncio.timeout(3):
                    self.events |= await payloads(self._bus, names.EVENTS, max(self.events, default=0))
                    new = await payloads(self._bus, names.CHANGES, max(self.changes, default=0))
                    self.changes |= new
                    for position, payload in new.items():
                        if (sequence := json.loads(payload)["data"]["sequence"]) != position:
                            raise BrokenPromiseError(f"Change {sequence} is stored at position {position}.")
            await asyncio.sleep(0.5)

    async def keep_subscribing(self, gateway):
        while True:
            last = {"Last-Event-ID": self.streamed[-1]["id"] if self.streamed else "0"}
            with suppress(httpx.HTTPError):
                async with gateway.stream("GET", "/api/changes/stream", headers=last) as stream:
                    async for line in stream.aiter_lines():
                        if line.startswith("data:") and "specversion" in (sent := json.loads(line[5:])):
                            self.streamed.append(sent)
            await asyncio.sleep(0.3)

    def note_cut(self, whole, kept):
        self.cut |= {(position, payload) for position, payload in whole.items() if position > kept}
        self.kept_by_cuts.append(kept)
        self.events = {position: payload for position, payload in self.events.items() if position <= kept}

    def outcomes_missing(self, events):
        log = b"\n".join([*events.values(), *(payload for _, payload in self.cut)])
        return sorted(marker for marker in self.outcomes if marker.encode() not in log)

    def repeats(self):
        return len(self.streamed) - len(self._streamed_once())

    def _streamed_once(self):
        return dict.fromkeys(map(json.dumps, self.streamed))

    def losses(self, events, changes):
        for name, log in ("events", events), ("changes", changes):
            if list(log) != list(range(1, len(log) + 1)):
                yield f"The positions of the {name} have a hole."
        for position, _ in sorted({*self.acknowledged, *self.events.items()} - {*events.items(), *self.cut}):
            yield f"Event {position} was acknowledged or read, and is gone."
        for position, _ in sorted(self.changes.items() - changes.items()):
            yield f"Change {position} was read, and is gone or different."
        for marker in self.outcomes_missing(events):
            yield f"An acknowledged import outcome is not in the log: {marker}"
        streamed = [json.loads(one) for one in self._streamed_once()] if self.lost_changes else self.streamed
        if streamed != [json.loads(payload) for payload in changes.values()]:
            yield f"The gateway's subscriber got {len(self.streamed)} changes, which are not the {len(changes)} stored."
