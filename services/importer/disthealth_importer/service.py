"""The importer on the bus: a job in, and an import outcome out, exactly as an outside importer would send it."""

from msgspec.structs import replace

from disthealth.documents import ImportOutcome
from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus, persistently
from disthealth_core.bus.log import store
from disthealth_core.bus.streams import IMPORT_QUEUE
from disthealth_core.bus.worker import Worker
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.events import encode
from disthealth_core.messages.jobs import ImportJob
from disthealth_importer.importing import Import
from disthealth_importer.limits import ImportLimits


async def run(bus: Bus, sampler: Sampler, limits: ImportLimits, slots: int) -> None:
    async def perform(job: ImportJob, login: str | None) -> ImportOutcome:
        return await Import(sampler, limits, job.declaration, job.syntax).download(login)

    async def report(job: ImportJob, outcome: ImportOutcome) -> None:
        # Without a type, the verdict would apply to other distributions at the URL.
        payload = encode(replace(outcome, media_type=outcome.media_type or job.syntax, job=job.id))
        headers = {"Nats-Msg-Id": job.id}
        await persistently("store an import outcome", lambda: store(bus, names.IMPORT_OUTCOME, payload, headers))

    await Worker(bus, "importer", IMPORT_QUEUE, ImportJob, slots=slots, perform=perform, report=report).run()
