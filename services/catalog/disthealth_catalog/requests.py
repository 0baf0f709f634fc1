"""Answering the commands that add, remove and list sources. Every instance does, active or not."""

import asyncio
from contextlib import suppress

import msgspec
from nats.aio.msg import Msg

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.heartbeat import listening
from disthealth_core.messages.events import encode
from disthealth_core.messages.sources import SourceAnswer, SourceRequest
from disthealth_core.records.sources import READINGS, SOURCES, add_source, readings, remove_source

# A reading's error and warnings may take some thousands of characters.
_READINGS_PER_ANSWER = 50


async def answer_requests(bus: Bus) -> None:
    async def reply(message: Msg, request: SourceRequest) -> None:
        with suppress(*BUS_ERRORS):
            await message.respond(encode(await _answer(bus, request)))

    def hear(message: Msg) -> None:
        group.create_task(reply(message, msgspec.json.decode(message.data, type=SourceRequest)))

    async with asyncio.TaskGroup() as group, listening(bus, names.SOURCES, hear, queue="catalog"):
        await asyncio.Future()


async def _answer(bus: Bus, request: SourceRequest) -> SourceAnswer:
    source = request.source
    if source is None:
        later = [reading for reading in await readings(bus) if reading.location > request.after]
        return SourceAnswer(readings=tuple(later[:_READINGS_PER_ANSWER]))
    listed, reading = await SOURCES.get(bus, source.key), await READINGS.get(bus, source.key)
    if request.action == "add":
        await add_source(bus, source)
    elif request.action == "remove":
        await remove_source(bus, source)
    return SourceAnswer(
        was_listed=listed is not None,
        was_removed=listed is not None and listed.removed,
        readings=(reading,) if listed and reading and reading.added_at == listed.added_at else (),
    )
