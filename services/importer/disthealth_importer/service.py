"""The importer on the bus: a job in, and an import outcome out, exactly as an outside importer would send it."""

from msgspec.structs import replace

from disthealth._bus import names
from disthealth._bus.connection import Bus, persistently
from disthealth._bus.log import store
from disthealth._bus.streams import IMPORT_QUEUE
from disthealth._bus.worker import Worker
from disthealth._http.samples import Sampler
from disthealth._model.events import encode
from disthealth._model.jobs import ImportJob
from disthealth.documents import ImportOutcome
from disthealth_importer.importing import Import
from disthealth_importer.limits import ImportLimits


async def run(bus: Bus, sampler: Sampler, limits: ImportLimits, slots: int) -> None:
    async def perform(job: ImportJob, login: str | None) -> ImportOutcome:
        return await Import(sampler, limits, job.declaration, job.syntax).download(login)

    async def report(job: ImportJob, outcome: ImportOutcome) -> None:
        # Without a type, the verdict would apply to every RDF distribution at the URL.
        payload = encode(replace(outcome, media_type=outcome.media_type or job.syntax, job=job.id))
        headers = {"Nats-Msg-Id": job.id}
        await persistently("store an import outcome", lambda: store(bus, names.IMPORT_OUTCOME, payload, headers))

    await Worker(bus, "importer", IMPORT_QUEUE, list[ImportJob], slots=slots, perform=perform, report=report).run()
