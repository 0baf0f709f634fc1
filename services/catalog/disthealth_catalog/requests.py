"""Answering requests over the bus. Every instance, active or not, adds, removes and lists sources."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from nats.aio.msg import Msg

from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.heartbeat import listening
from disthealth_core.messages.events import encode
from disthealth_core.messages.sources import SourceAnswer, SourceRequest
from disthealth_core.records.sources import READINGS, add_source, listed_as, readings, remove_source

# A reading's error and warnings may take some thousands of characters.
_READINGS_PER_ANSWER = 50

T = TypeVar("T")
log = logging.getLogger("disthealth.catalog")


async def answering(bus: Bus, subject: str, request_type: type[T], answer: Callable[[T], Awaitable[object]]) -> None:
    """For ever. A request that the broker's trouble keeps from being answered is asked again."""

    async def reply(message: Msg, request: T) -> None:
        try:
            with suppress(*BUS_ERRORS):
                await message.respond(encode(await answer(request)))
        except Exception:
            log.exception("A request on %s met a bug in disthealth.", subject)

    def hear(message: Msg) -> None:
        group.create_task(reply(message, msgspec.json.decode(message.data, type=request_type)))

    async with asyncio.TaskGroup() as group, listening(bus, subject, hear, queue="catalog"):
        await asyncio.Future()


async def answer_on_sources(bus: Bus, request: SourceRequest) -> SourceAnswer:
    named = request.source
    if named is None:
        later = [reading for reading in await readings(bus) if reading.location > request.after]
        return SourceAnswer(readings=tuple(later[:_READINGS_PER_ANSWER]))
    listed = await listed_as(bus, named, by_name_first=request.action == "remove")
    source = listed or named
    if request.action == "add":
        source = await add_source(bus, named)
        listed = listed if listed and listed.key == source.key else None
    elif request.action == "remove":
        await remove_source(bus, source)
    reading = await READINGS.get(bus, source.key)
    return SourceAnswer(
        location=source.location,
        was_listed=listed is not None,
        was_removed=listed is not None and listed.removed,
        readings=(reading,) if listed and reading and reading.added_at == source.added_at else (),
    )
