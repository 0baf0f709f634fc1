"""The one probe, for `check` and for the service. It never raises: it ends in an outcome."""

import logging

from msgspec.structs import replace

from disthealth_core.http.failures import RequestFailedError, not_checked, own_trouble_in, skipped
from disthealth_core.http.samples import Sampler
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import RESTRICTED
from disthealth_core.secrets import masked
from disthealth_probe.data_service import is_unanswered_root, probe_description
from disthealth_probe.dump import probe_dump
from disthealth_probe.result import ProbeResult
from disthealth_probe.sparql import probe_endpoint

NOTHING_KNOWN = Known()
# The catalogue's reader found no URL that could be requested, and its warning says why.
_UNREADABLE_URL = ("no-url", "bad-url")

log = logging.getLogger("disthealth.probe")


async def probe(
    sampler: Sampler, declared: Declaration, login: str | None = None, known: Known = NOTHING_KNOWN
) -> ProbeResult:
    terms, visit = sampler.web.policy.current().terms(declared.url), None
    try:
        if terms.skip:
            raise skipped()
        if unreadable := next((one for one in declared.warnings if one.code in _UNREADABLE_URL), None):
            raise RequestFailedError("invalid-url", unreadable.message)
        visit = sampler.web.visit(declared.url, login)
        result = await (
            probe_endpoint(visit) if declared.kind == "sparql" else probe_dump(sampler, visit, declared, known)
        )
    except Exception as error:
        result = ProbeResult.failed(_failure_in(error, declared))
    if visit:
        result = result.seen_on(visit)
        if is_unanswered_root(declared, result.observation, known):
            result = await probe_description(sampler.web, declared, result)
        if declared.restricted and result.observation.outcome == "auth-required":
            result = _as_declared(result)
    return result.under(terms, visit.pace_s if visit else 0.0)


def _failure_in(error: Exception, declared: Declaration) -> RequestFailedError:
    if isinstance(error, RequestFailedError):
        return error
    if ours := own_trouble_in(error):
        return ours
    # Our bug is no verdict on them, and must not stop the other 18,000.
    log.error("Probing %s met a bug in disthealth.", masked(declared.url), exc_info=error)
    return RequestFailedError("not-checked", masked(f"The probe met a bug in disthealth: {error!r}"))


def _as_declared(refused: ProbeResult) -> ProbeResult:
    seen = refused.observation
    message = f"{seen.message} The catalogue declares that access is restricted, so that is no fault."
    result = ProbeResult.failed(not_checked(RESTRICTED, message, status=seen.status_code))
    return ProbeResult(replace(result.observation, final_url=seen.final_url, evidence=seen.evidence))
