"""The listener on the bus: an outcome leaves its queue only when its verdict is in the log."""

import asyncio

from msgspec.structs import replace
from nats.aio.msg import Msg

from disthealth.documents import ImportOutcome, Status
from disthealth_core.bus import asking, names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.bus.log import append, last_position, stamp
from disthealth_core.bus.queues import Consumer, UnusableMessageError, delivery_id
from disthealth_core.bus.streams import OUTCOME_QUEUE, OWN_OUTCOME_QUEUE
from disthealth_core.http.credentials import without_mail_addresses
from disthealth_core.messages.events import Imported, ImportReport
from disthealth_core.messages.imports import report_of
from disthealth_core.messages.jobs import Heartbeat, JobResult
from disthealth_core.messages.queries import Search
from disthealth_core.secrets import masked
from disthealth_importer_listener.matching import concerned, in_our_terms

# Each file has one job at a time, so these need no order.
_OWN_AT_ONCE = 4


async def run(bus: Bus) -> None:
    async def keep(distribution: str, report: ImportReport, message: Msg) -> None:
        # With this id, the broker drops the second event when an outcome is delivered twice.
        attributes = stamp("importer-listener", f"{delivery_id(message)}-{distribution}")
        await append(bus, Imported(**attributes, subject=distribution, data=report))

    async def on_own(result: JobResult, message: Msg) -> None:
        await keep(result.distribution, result.report, message)

    async def on_outside(outcome: ImportOutcome, message: Msg) -> None:
        # A job marks a verdict as the monitor's own, and anybody may send these.
        outcome = replace(outcome, job=None, error=outcome.error and without_mail_addresses(masked(outcome.error)))
        for status in await _distributions(bus.patient, outcome):
            await keep(status.id, report_of(in_our_terms(outcome, status)), message)

    own = Consumer(bus, names.OWN_IMPORTS, OWN_OUTCOME_QUEUE, JobResult, on_own, _OWN_AT_ONCE)
    outside = Consumer(bus, names.IMPORTS, OUTCOME_QUEUE, ImportOutcome, on_outside)

    def heartbeat() -> Heartbeat:
        return Heartbeat(service="importer-listener", instance=instance_name(), trouble=outside.trouble or own.trouble)

    async with asyncio.TaskGroup() as group:
        group.create_task(own.run())
        group.create_task(outside.run())
        await beat(bus, heartbeat)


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
