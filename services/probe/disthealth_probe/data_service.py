"""A data service whose root answers 400 or 404. Most APIs do, so its description is asked for in its place."""

from msgspec.structs import replace

from disthealth_core.formats import MAP_SERVICES
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Answer, Web
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import Observation
from disthealth_core.urls import split_login
from disthealth_probe.result import ProbeResult


def is_unanswered_root(declared: Declaration, seen: Observation, known: Known) -> bool:
    """A SPARQL endpoint or a map service was sent a proper request, so its refusal stands. So does a new 404."""
    if known.has_answered and seen.status_code == 404:
        return False
    is_bare_service = declared.via == "dcat:endpointURL" and declared.declared_type not in MAP_SERVICES
    is_service = declared.description_url is not None or is_bare_service
    return is_service and declared.kind != "sparql" and seen.is_failure and seen.status_code in (400, 404)


async def probe_description(web: Web, declared: Declaration, root: ProbeResult) -> ProbeResult:
    async def use(answer: Answer) -> ProbeResult:
        answer.require_success()
        return ProbeResult(Observation(outcome="ok", status_code=answer.status))

    refusal = f"The service's root answers {root.observation.status_code}"
    try:
        visit = web.visit(*split_login(declared.description_url or ""))
    except RequestFailedError:
        message = f"{refusal}, as many do, and it has no dcat:endpointDescription to request in its place."
        unknown = ProbeResult.failed(RequestFailedError("not-checked", message, status=root.observation.status_code))
        return ProbeResult(replace(unknown.observation, evidence=root.observation.evidence))
    try:
        return await visit.request("GET", use, {})
    except RequestFailedError as failure:
        seen = ProbeResult.failed(failure).seen_on(visit).observation
        message = f"{refusal}, and its dcat:endpointDescription fails too. {seen.message}"
        return ProbeResult(replace(seen, message=message, final_url=None))
