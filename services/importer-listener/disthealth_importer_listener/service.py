"""The listener on the bus: an outcome leaves its queue only when its verdict is in the log."""

import asyncio

from nats.aio.msg import Msg

from disthealth.documents import ImportOutcome, Status
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.log import append, last_position, stamp
from disthealth_core.bus.queues import Consumer, UnusableMessageError, delivery_id
from disthealth_core.bus.streams import OUTCOME_QUEUE
from disthealth_core.messages.events import Imported
from disthealth_core.messages.imports import report_of
from disthealth_core.messages.jobs import Heartbeat
from disthealth_core.messages.queries import Search
from disthealth_importer_listener.matching import concerned, in_our_terms


async def run(bus: Bus) -> None:
    async def on_outcome(outcome: ImportOutcome, message: Msg) -> None:
        for status in await persistently("ask the rollup", lambda: _distributions(bus, outcome)):
            # With this id, the broker drops the second event when an outcome is delivered twice.
            attributes = stamp("importer-listener", f"{delivery_id(message)}-{status.id}")
            await append(bus, Imported(**attributes, subject=status.id, data=report_of(in_our_terms(outcome, status))))

    consumer = Consumer(bus, names.IMPORTS, OUTCOME_QUEUE, ImportOutcome, on_outcome)
    async with asyncio.TaskGroup() as group:
        group.create_task(consumer.run())
        await beat(
            bus, lambda: Heartbeat(service="importer-listener", instance=instance_name(), trouble=consumer.trouble)
        )


async def _distributions(bus: Bus, outcome: ImportOutcome) -> list[Status]:
    async def at_url(position: int) -> list[Status]:
        return [status async for status in asking.statuses(bus, Search(url=outcome.url, at_least=position))]

    if found := concerned(outcome, await at_url(0)):
        return found
    # The rollup may not have read the registration yet.
    declared = await at_url(await last_position(bus, names.EVENTS))
    if found := concerned(outcome, declared):
        return found
    if not declared:
        raise UnusableMessageError(f"It names an unknown URL: {outcome.url}")
    raise UnusableMessageError(
        f"No distribution of type {outcome.media_type or 'RDF or another file format'} is declared at {outcome.url}"
    )
