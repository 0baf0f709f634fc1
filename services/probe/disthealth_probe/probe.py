"""The one probe, for `check` and for the service. It never raises: it ends in an outcome."""

import logging

from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.jobs import Known
from disthealth_probe.dump import probe_dump
from disthealth_probe.result import ProbeResult
from disthealth_probe.sparql import probe_endpoint

NOTHING_KNOWN = Known()

log = logging.getLogger("disthealth.probe")


async def probe(
    sampler: Sampler, declared: Declaration, login: str | None = None, known: Known = NOTHING_KNOWN
) -> ProbeResult:
    try:
        visit = sampler.web.visit(declared.url, login)
        if declared.kind == "sparql":
            return await probe_endpoint(visit)
        return await probe_dump(sampler, visit, declared, known)
    except RequestFailedError as failure:
        return ProbeResult.failed(failure)
    except Exception as error:
        # Our bug is no verdict on them, and must not stop the other 18,000.
        log.exception("Probing %s met a bug in disthealth.", declared.url)
        return ProbeResult.failed(RequestFailedError("not-checked", f"The probe met a bug in disthealth: {error!r}"))
