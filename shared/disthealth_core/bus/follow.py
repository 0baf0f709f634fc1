"""Reading a stream in order, with nothing missed or repeated, through broker restarts.

nats-py's ordered consumer resubscribes without telling, and so cannot notice a log that lost its
tail. This one starts each new subscription at the last message read, and checks that it is still there.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import datetime

from nats.aio.msg import Msg

from disthealth.errors import BusError, DisthealthError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus, explain
from disthealth_core.bus.log import Entry, Mark, call, entry, entry_at, last_position
from disthealth_core.messages.events import encode

_SECOND_NS = 10**9
_BATCH = 2000
_BATCH_BYTES = 8 * 2**20
_SILENCE_S = 3.0
# A reader of a whole stream has somebody waiting for it, so it gives up in the end.
_READ_PATIENCE_S = 20.0

log = logging.getLogger("disthealth.log")


class LogRewoundError(DisthealthError):
    def __init__(self, stream: str, position: int) -> None:
        super().__init__(f"{stream} no longer holds the message that was read at position {position}.")
        self.position = position


def follow(
    bus: Bus, stream: str, after: int | Mark = 0, *, subject: str | None = None
) -> AsyncGenerator[list[Entry], None]:
    """Batches of what comes after a position, for ever. An empty batch, each second, says that nothing is new."""
    return _Reader(bus, stream, after, subject).batches(None)


async def read(
    bus: Bus,
    stream: str,
    after: int = 0,
    *,
    until: int | None = None,
    subject: str | None = None,
    since: datetime | None = None,
) -> AsyncGenerator[list[Entry], None]:
    """Batches of what is stored, up to `until` or else up to what the stream holds now."""
    end = await last_position(bus, stream) if until is None else until
    if after >= end:
        return
    reader = _Reader(bus, stream, after, subject, since)
    async with aclosing(reader.batches(_READ_PATIENCE_S)) as batches:
        async for batch in batches:
            if batch and batch[-1].position >= end:
                yield [one for one in batch if one.position <= end]
                return
            if batch:
                yield batch
            # A replica that lags also has nothing pending, so an unfiltered read asks the leader.
            if reader.drained and (subject or since or not (batch or await entry_at(bus, stream, end))):
                return


class _Reader:
    def __init__(
        self, bus: Bus, stream: str, after: int | Mark, subject: str | None, since: datetime | None = None
    ) -> None:
        self._bus, self._stream, self._subject, self._since = bus, stream, subject, since
        self._position = after.position if isinstance(after, Mark) else after
        self._mark = after if isinstance(after, Mark) else None
        self._received: list[Msg] = []
        self._arrival = asyncio.Event()
        self.drained = False

    async def batches(self, patience_s: float | None) -> AsyncGenerator[list[Entry], None]:
        loop, failing_since = asyncio.get_running_loop(), None
        while True:
            try:
                async with aclosing(self._subscription()) as batches:
                    async for batch in batches:
                        failing_since = None
                        yield batch
            except BUS_ERRORS as error:
                failing_since = failing_since or loop.time()
                if self._bus.nats.is_closed or (patience_s and loop.time() - failing_since > patience_s):
                    raise BusError(f"Cannot read {self._stream}: {explain(error)}.") from error
                await asyncio.sleep(0.2)

    async def _subscription(self) -> AsyncGenerator[list[Entry], None]:
        nats, unchecked = self._bus.nats, self._mark
        if unchecked and await last_position(self._bus, self._stream) < unchecked.position:
            raise LogRewoundError(self._stream, unchecked.position)
        inbox, reconnects = nats.new_inbox(), nats.stats["reconnects"]
        consumer = await self._create_consumer(self._position + (unchecked is None))
        self._received = received = []

        async def receive(message: Msg) -> None:
            received.append(message)
            self._arrival.set()

        subscription = await nats.subscribe(inbox, cb=receive)
        try:
            self.drained = consumer["num_pending"] == 0
            if self.drained:
                yield []
            delivered = owed = 0
            while True:
                if owed <= 0:
                    await self._pull(consumer["name"], inbox)
                    owed = _BATCH
                batch = []
                for message in await self._messages(reconnects):
                    if not message.reply:
                        if _is_heartbeat(message, delivered):
                            # nats-server 2.9 goes on counting a message as pending that was overwritten meanwhile.
                            self.drained = True
                        else:
                            owed = 0
                        continue
                    tokens = message.reply.split(".")
                    position, number, stored_ns, pending = tokens[5:9] if len(tokens) == 9 else tokens[7:11]
                    delivered, owed = delivered + 1, owed - 1
                    if int(number) != delivered:
                        raise BusError("a message was lost on the way")
                    self.drained = pending == "0"
                    if message.headers:
                        batch.append(
                            entry(int(position), int(stored_ns), message.subject, message.data, message.headers)
                        )
                    else:
                        batch.append(Entry(int(position), int(stored_ns), message.subject, message.data))
                if batch:
                    if unchecked and Mark.of(batch.pop(0)) != unchecked:
                        raise LogRewoundError(self._stream, unchecked.position)
                    unchecked = None
                    self._advance(batch)
                if batch or self.drained:
                    yield batch
        finally:
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()
                await nats.publish(f"$JS.API.CONSUMER.DELETE.{self._stream}.{consumer['name']}", reply=inbox)

    def _advance(self, batch: list[Entry]) -> None:
        # The broker starts a consumer at its end when asked for a position beyond that.
        if batch and batch[0].position <= self._position:
            batch[:] = [one for one in batch if one.position > self._position]
        if batch:
            self._position = batch[-1].position
            # A filtered stream, such as the settings, drops old messages by design.
            self._mark = None if self._subject else Mark.of(batch[-1])

    async def _create_consumer(self, start: int) -> dict[str, str | int]:
        config: dict[str, object] = {
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": 30 * _SECOND_NS,
            "filter_subject": self._subject or "",
        }
        if self._since and not self._position:
            config |= {"deliver_policy": "by_start_time", "opt_start_time": self._since}
        else:
            config |= {"deliver_policy": "by_start_sequence", "opt_start_seq": start}
        return await call(self._bus, f"CONSUMER.CREATE.{self._stream}", {"stream_name": self._stream, "config": config})

    async def _pull(self, consumer: object, inbox: str) -> None:
        request = {"batch": _BATCH, "max_bytes": _BATCH_BYTES, "expires": 20 * _SECOND_NS, "idle_heartbeat": _SECOND_NS}
        await self._bus.nats.publish(f"$JS.API.CONSUMER.MSG.NEXT.{self._stream}.{consumer}", encode(request), inbox)

    async def _messages(self, reconnects: int) -> list[Msg]:
        loop, silent_s = asyncio.get_running_loop(), 0.0
        while not self._received:
            if silent_s >= _SILENCE_S or self._bus.nats.stats["reconnects"] != reconnects:
                raise BusError("the heartbeats stopped")
            self._arrival.clear()
            alarm = loop.call_later(0.25, self._arrival.set)
            await self._arrival.wait()
            alarm.cancel()
            silent_s += 0.25
        messages = self._received.copy()
        self._received.clear()
        return messages


def _is_heartbeat(status: Msg, delivered: int) -> bool:
    """Any other status ends the pull. If the consumer is gone, the next pull meets silence."""
    headers = status.headers or {}
    if headers.get("Status") == "503" or int(headers.get("Nats-Last-Consumer", delivered)) != delivered:
        raise BusError("the subscription is gone")
    return headers.get("Status") == "100"


async def until_restored(bus: Bus) -> bool:
    """Wait while `restore` is filling the log, since a new event would take a restored one's place."""

    async def unfinished() -> bool:
        first = await entry_at(bus.patient, names.EVENTS, 1)
        return first is not None and first.restoring > await last_position(bus.patient, names.EVENTS)

    waited = False
    while await unfinished():
        if not waited:
            log.warning("Waiting for a restore to finish. If it was interrupted, run it again.")
        waited = True
        await asyncio.sleep(0.5)
    return waited
