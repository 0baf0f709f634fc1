"""The importer on the bus: a job in, and its result out to the listener."""

from msgspec.structs import replace

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import store
from disthealth_core.bus.streams import IMPORT_QUEUE
from disthealth_core.bus.worker import Worker
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.events import ImportReport, encode
from disthealth_core.messages.jobs import ImportJob, JobResult
from disthealth_core.records.logins import with_secrets
from disthealth_importer.importing import Import, own_report
from disthealth_importer.settings import ImportLimits


async def run(bus: Bus, sampler: Sampler, limits: ImportLimits) -> None:
    async def perform(job: ImportJob) -> ImportReport:
        declared, login = await with_secrets(bus.patient, job.declaration)
        parsing = Import(sampler, limits, declared, job.syntax)
        found = own_report(await parsing.download(login), parsing.parsed, job.id)
        return replace(found, columns=None) if found.digest == job.known_digest else found

    async def report(job: ImportJob, found: ImportReport) -> None:
        result = encode(JobResult(distribution=job.distribution, report=found))
        await store(bus.patient, f"{names.OWN_OUTCOME}.result", result, {"Nats-Msg-Id": job.id})

    await Worker(bus, "importer", IMPORT_QUEUE, ImportJob, slots=limits.imports, perform=perform, report=report).run()
