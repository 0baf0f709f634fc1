"""Each service says every second that it is alive. The scheduler and the health route listen."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from nats.aio.msg import Msg

from disthealth._bus import names
from disthealth._bus.connection import BUS_ERRORS, Bus
from disthealth._model.events import DECODING_ERRORS, encode
from disthealth._model.jobs import Pulse

PULSE_S = 1.0
_DECODER = msgspec.json.Decoder(Pulse)


def instance_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


async def beat(bus: Bus, pulse: Callable[[], Pulse]) -> None:
    while True:
        await send_pulse(bus, pulse())
        await asyncio.sleep(PULSE_S)


async def send_pulse(bus: Bus, pulse: Pulse) -> None:
    # A pulse held back until the reconnect would tell of the past.
    if bus.nats.is_connected:
        with suppress(*BUS_ERRORS):
            await bus.nats.publish(names.PULSE, encode(pulse))


@asynccontextmanager
async def listening(bus: Bus, subject: str, hear: Callable[[Msg], object]) -> AsyncIterator[None]:
    """Call `hear` with each message on a subject. One that it cannot decode is dropped."""

    async def receive(message: Msg) -> None:
        with suppress(*DECODING_ERRORS):
            hear(message)

    subscription = await bus.nats.subscribe(subject, cb=receive)
    try:
        yield
    finally:
        with suppress(*BUS_ERRORS):
            await subscription.unsubscribe()


def pulse_in(message: Msg) -> Pulse:
    return _DECODER.decode(message.data)
