"""Everything else is requested as a file. It may still be an API, which is not dead for refusing our bare GET."""

import re

from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.web import Answer
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_core.urls import split_login
from disthealth_probe.dump import probe_file
from disthealth_probe.probing import Probing, not_judged, report_on, report_on_service

_DOWNLOADS = ("dcat:downloadURL", "void:dataDump")
_NO_BODY = (411, 415)
# The request lacks a method, a body or a type that only the API's own documentation could tell us.
_WRONG_REQUEST = (405, 406, *_NO_BODY, 422, 501)
# Where WCF, ASP.NET and GraphQL servers have their endpoints. With parameters, the URL is a request of its own.
_ENDPOINT = re.compile(r"(?i)[^?]*(?:\.svc|\.asmx|/graphql)/?").fullmatch
_FAULT_BYTES = 4096
_SOAP_FAULT = re.compile(rb"<(?:[\w.-]+:)?Envelope\b.*?<(?:[\w.-]+:)?Fault\b", re.DOTALL).search


def recognises(_: Declaration) -> bool:
    return True


async def probe(probing: Probing) -> ProbeReport:
    try:
        report = await probe_file(probing)
    except RequestFailedError as failure:
        if failure.status is None or failure.reason:
            raise
        if alive := _refusal_of_get(probing):
            return alive
        if _is_unanswered_root(probing, failure.status):
            return await _probe_description(probing, failure.status)
        raise
    return (report.verdict and not report.verdict.valid and _refusal_of_get(probing)) or report


def _refusal_of_get(probing: Probing) -> ProbeReport | None:
    declared, answer = probing.declared, probing.visit.trail.answers[-1]
    allowed = answer.headers.get("allow", "").upper()
    is_way_in = declared.via not in _DOWNLOADS
    # A download that is declared as a table, say, is no SOAP service, whatever stands behind it.
    may_be_soap = is_way_in or declared.declared_type in (None, "application/soap+xml")
    if answer.status == 405 and (is_way_in or ("POST" in allowed and "GET" not in allowed)):
        why = "The server refuses GET, so this may be an API that takes only POST."
    elif (answer.status in _WRONG_REQUEST and _is_service(declared)) or (answer.status in _NO_BODY and is_way_in):
        why = f"The service answers {answer.status} to a GET without parameters."
    elif may_be_soap and answer.status in (200, 400, 500) and _SOAP_FAULT(answer.start, 0, _FAULT_BYTES):
        why = "It is a SOAP service, which answers only its own operations."
    elif answer.status in (200, 400) and _ENDPOINT(declared.url):
        why = "It is the endpoint of an API, which answers only its own operations."
    else:
        return None
    return report_on_service(probing, Parsed("not-judged", warnings=(not_judged(why),)))


def _is_service(declared: Declaration) -> bool:
    return declared.via == "dcat:endpointURL" or declared.description_url is not None


def _is_unanswered_root(probing: Probing, status: int) -> bool:
    """Most APIs answer 400 or 404 at their root. A root that has answered before, and is now not found, is gone."""
    return _is_service(probing.declared) and (status == 400 or (status == 404 and not probing.known.has_answered))


async def _probe_description(probing: Probing, root_status: int) -> ProbeReport:
    async def use(answer: Answer) -> ProbeReport:
        answer.require_success()
        return report_on(Observation(outcome="ok", status_code=answer.status))

    refusal = f"The service's root answers {root_status}"
    try:
        visit = probing.sampler.web.visit(*split_login(probing.declared.description_url or ""))
    except RequestFailedError:
        message = f"{refusal}, as many do, and it has no dcat:endpointDescription to request in its place."
        raise RequestFailedError("not-checked", message, status=root_status) from None
    try:
        return await visit.request("GET", use, {})
    except RequestFailedError as failure:
        # The evidence is that of the description, but the service has not moved to where that redirects.
        visit.trail.destination, visit.pace_s, probing.visit = None, probing.visit.pace_s, visit
        failure.args = (f"{refusal}, and its dcat:endpointDescription fails too. {failure}",)
        raise
