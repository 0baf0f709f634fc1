"""The probe on the bus: a job in, a reachability event out."""

import time

from msgspec.structs import replace

from disthealth_core.bus.asking import report_probe
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import stamp
from disthealth_core.bus.streams import PROBE_QUEUE
from disthealth_core.bus.worker import Worker
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.events import Probed, ProbeReport
from disthealth_core.messages.jobs import ProbeJob
from disthealth_core.records.logins import with_secrets
from disthealth_probe.probe import probe
from disthealth_probe.probing import Memory


async def run(bus: Bus, sampler: Sampler, concurrency: int, interval_s: float) -> None:
    memory = Memory(interval_s)

    async def perform(job: ProbeJob) -> ProbeReport:
        declared, login = await with_secrets(bus.patient, job.declaration)
        started = time.monotonic()
        found = await probe(sampler, declared, login, job.known, memory=memory)
        return replace(found, grace_s=job.grace_s, job=job.id, took_ms=round(1000 * (time.monotonic() - started)))

    async def report(job: ProbeJob, found: ProbeReport) -> None:
        await report_probe(bus, Probed(**stamp("probe"), subject=job.distribution, data=found))

    def is_trouble(found: ProbeReport) -> bool:
        return found.observation.outcome in ("rate-limited", "server-error", "network-error")

    await Worker(
        bus, "probe", PROBE_QUEUE, ProbeJob, slots=concurrency, perform=perform, report=report, ends_series=is_trouble
    ).run()
