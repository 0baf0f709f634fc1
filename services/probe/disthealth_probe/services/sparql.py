"""A SPARQL endpoint gets the cheapest query there is, and no verdict."""

import json
import re
from urllib.parse import urlencode
from xml.parsers import expat

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth_core.content.signatures import SLICE_BYTES, without_gzip
from disthealth_core.formats import JSON, SPARQL_JSON, SPARQL_XML, XML
from disthealth_core.http.failures import RequestFailedError, timed_out
from disthealth_core.http.samples import sample_of
from disthealth_core.http.web import Answer, Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_probe.probing import Probing, report_on

_QUERY = urlencode({"query": "SELECT * { ?s ?p ?o } LIMIT 1"})
_ACCEPT = {"Accept": f"{SPARQL_JSON}, {SPARQL_XML};q=0.5"}
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_RESULTS = "http://www.w3.org/2005/sparql-results#"
_BINDINGS = re.compile(rb'"results"\s*:\s*\{[^\[]*"bindings"\s*:\s*\[')
_GET_ONLY = Notice(code="sparql-get-only", message="The endpoint takes queries by GET only. Many clients use POST.")
_WRONG_METHOD = (405, 501)


def recognises(declared: Declaration) -> bool:
    return declared.kind == "sparql"


async def probe(probing: Probing) -> ProbeReport:
    visit = probing.visit
    try:
        return report_on(await _ask(visit, "POST"))
    except RequestFailedError as failure:
        if not _get_might_work(failure):
            raise
        posted, trail = failure, visit.trail
    try:
        got = await _ask(visit, "GET")
    except RequestFailedError as failure:
        if failure.reason or posted.status in _WRONG_METHOD:
            raise
        visit.trail = trail
        raise posted from None
    return report_on(replace(got, warnings=(_GET_ONLY, *got.warnings)))


def _get_might_work(posted: RequestFailedError) -> bool:
    """Servers turn POST away with all sorts of statuses, or answer it with their query editor."""
    refusals = (400, 403, 404, 411, 415, *_WRONG_METHOD)
    return posted.reason is None and (posted.status in refusals or posted.outcome == "content-type-mismatch")


async def _ask(visit: Visit, method: str) -> Observation:
    async def use(answer: Answer) -> Observation:
        answer.require_success()
        served = answer.served.media_type
        if served in (SPARQL_JSON, SPARQL_XML, JSON, XML):
            sample = await sample_of(answer.read, SLICE_BYTES)
            body = without_gzip(sample.raw, SLICE_BYTES)
            holds_results = _holds_json_results if served in (SPARQL_JSON, JSON) else _holds_xml_results
            if holds_results(body, is_whole=sample.is_whole and len(body) < SLICE_BYTES):
                return Observation(outcome="ok", status_code=answer.status, warnings=_type_warnings(served))
            if sample.timed_out:
                raise timed_out(visit.timeout_s)
        if served in (SPARQL_JSON, SPARQL_XML):
            message = f"The answer has the type {served}, but holds no query results."
            raise RequestFailedError("sparql-failed", message, status=answer.status)
        message = f"Declared as a SPARQL endpoint, but it answers a query with {served or 'no results type'}."
        raise RequestFailedError("content-type-mismatch", message, status=answer.status, served=served)

    if method == "POST":
        return await visit.request(method, use, _ACCEPT | _FORM, body=_QUERY.encode())
    return await visit.request(method, use, _ACCEPT, query=_QUERY)


def _type_warnings(served: str) -> tuple[Notice, ...]:
    if served in (SPARQL_JSON, SPARQL_XML):
        return ()
    proper = SPARQL_JSON if served == JSON else SPARQL_XML
    message = f"The endpoint sends its results as {served}, which some clients refuse. Have it send {proper}."
    return (Notice(code="generic-type", message=message),)


def _holds_json_results(body: bytes, *, is_whole: bool) -> bool:
    # Some endpoints ignore the LIMIT, and then we see only the start.
    if not is_whole:
        return _BINDINGS.search(body) is not None
    try:
        match json.loads(body, strict=False):
            case {"results": {"bindings": list()}}:
                return True
    except (ValueError, RecursionError):
        pass
    return False


def _holds_xml_results(body: bytes, *, is_whole: bool) -> bool:
    if b"<!ENTITY" in body:
        return False
    elements: list[str] = []
    parser = expat.ParserCreate(namespace_separator="")
    parser.StartElementHandler = lambda name, _: elements.append(name)
    try:
        parser.Parse(body, is_whole)
    except (expat.ExpatError, ValueError, LookupError):
        return False
    return elements[:1] == [f"{_RESULTS}sparql"] and f"{_RESULTS}results" in elements
