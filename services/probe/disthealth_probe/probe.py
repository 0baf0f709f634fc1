"""The one probe, for `check` and for the service. It never raises: it ends in an outcome."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError, own_trouble_in, skipped
from disthealth_core.http.policy import Terms
from disthealth_core.http.samples import Sampler
from disthealth_core.http.web import Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.jobs import Known
from disthealth_core.secrets import masked
from disthealth_probe.probing import Memory, Probing, report_on
from disthealth_probe.services import kind_of

NOTHING_KNOWN = Known()
# The catalogue's reader found no URL that could be requested, and its warning says why.
_UNREADABLE_URL = ("no-url", "bad-url")

log = logging.getLogger("disthealth.probe")


async def probe(
    sampler: Sampler,
    declared: Declaration,
    login: str | None = None,
    known: Known = NOTHING_KNOWN,
    *,
    memory: Memory | None = None,
    on_parse: Callable[[Parsed], object] | None = None,
) -> ProbeReport:
    """`on_parse` is given the parse of a file's start, which for a small file is as good as a deep one."""
    terms, probing = sampler.web.policy.current().terms(declared.url), None
    try:
        if terms.skip:
            raise skipped()
        for warning in declared.warnings:
            if warning.code in _UNREADABLE_URL:
                raise RequestFailedError("invalid-url", warning.message)
            if warning.code == "redacted":
                raise RequestFailedError("redacted", warning.message)
        visit = sampler.web.visit(declared.url, login)
        probing = Probing(sampler, memory or Memory(), declared, known, visit, on_parse)
        report = await kind_of(declared, sampler.scope).probe(probing)
    except Exception as error:
        report = report_on(_failure_in(error, declared).observed())
    if probing is None:
        return under(terms, report)
    return under(terms, _as_seen_on(probing.visit, report), probing.visit.pace_s)


def under(terms: Terms, report: ProbeReport, pace_s: float = 0.0) -> ProbeReport:
    """The fold has no settings, so what the policy says travels with each observation."""
    pace_s = max(pace_s, terms.pace_s)
    if not (terms.excuse or terms.note or pace_s):
        return report
    seen = replace(report.observation, excused=terms.excuse, note=terms.note, pace_s=pace_s or None)
    return replace(report, observation=seen)


def _as_seen_on(visit: Visit, report: ProbeReport) -> ProbeReport:
    """With what the latest request showed on its way: redirects, old TLS, and evidence for a fault."""
    seen, verdict, trail = report.observation, report.verdict, visit.trail
    if seen.outcome == "ok" and (warnings := trail.warnings()):
        seen = replace(seen, warnings=seen.warnings + warnings)
    if final_url := trail.final_url:
        seen = replace(seen, final_url=final_url)
    if seen.outcome != "ok" or (verdict and not verdict.valid):
        seen = replace(seen, evidence=trail.evidence())
    if seen.message or seen.warnings:
        hide = visit.credentials.hidden_in
        warnings = tuple(replace(one, message=hide(one.message)) for one in seen.warnings)
        message, served = seen.message and hide(seen.message), seen.served and hide(seen.served)
        seen = replace(seen, message=message, served=served, warnings=warnings)
    return report if seen is report.observation else replace(report, observation=seen)


def _failure_in(error: Exception, declared: Declaration) -> RequestFailedError:
    if isinstance(error, RequestFailedError):
        if not (declared.restricted and error.outcome == "auth-required"):
            return error
        message = f"{error} The catalogue declares that access is restricted, so that is no fault."
        return RequestFailedError("restricted", message, status=error.status)
    if ours := own_trouble_in(error):
        return ours
    # Our bug is no verdict on them, and must not stop the other 18,000.
    log.error("Probing %s met a bug in disthealth.", masked(declared.url), exc_info=error)
    return RequestFailedError("not-checked", masked(f"The probe met a bug in disthealth: {error!r}"))
