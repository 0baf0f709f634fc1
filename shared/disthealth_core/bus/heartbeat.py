"""Each service says every second that it is alive. The scheduler, the supervisor and the health watch listen."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from msgspec.structs import replace
from nats.aio.msg import Msg

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.jobs import Heartbeat

HEARTBEAT_S = 1.0
_HOST = socket.gethostname()
_DECODER = msgspec.json.Decoder(Heartbeat)


def instance_name(process_id: int | None = None) -> str:
    return f"{_HOST}:{process_id or os.getpid()}"


async def beat(bus: Bus, heartbeat: Callable[[], Heartbeat]) -> None:
    while True:
        await send_heartbeat(bus, heartbeat())
        await asyncio.sleep(HEARTBEAT_S)


async def send_heartbeat(bus: Bus, heartbeat: Heartbeat) -> None:
    # A heartbeat held back until the reconnect would tell of the past.
    if not bus.nats.is_connected:
        return
    now = time.monotonic()
    if refusal := bus.refusals.trouble(now):
        heartbeat = replace(heartbeat, trouble=refusal, cannot_store=True)
    with suppress(*BUS_ERRORS):
        await bus.nats.publish(names.HEARTBEAT, encode(replace(heartbeat, clock=now)))


@asynccontextmanager
async def listening(bus: Bus, subject: str, hear: Callable[[Msg], object], queue: str = "") -> AsyncIterator[None]:
    """Call `hear` with each message on a subject. One that it cannot decode is dropped."""

    async def receive(message: Msg) -> None:
        with suppress(*DECODING_ERRORS):
            hear(message)

    subscription = await bus.nats.subscribe(subject, queue, cb=receive)
    try:
        yield
    finally:
        with suppress(*BUS_ERRORS):
            await subscription.unsubscribe()


def heartbeat_in(message: Msg) -> Heartbeat:
    return _DECODER.decode(message.data)
