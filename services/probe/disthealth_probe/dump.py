"""Probing a file with as few requests and bytes as will do."""

from collections.abc import Mapping

from msgspec import Struct

from disthealth import DataDumpProbeResult, ShallowParse, probe_result_to_verdict
from disthealth.documents import Notice
from disthealth.verdicts import SMALL_BODY_BYTES
from disthealth_core.content.findings import Parsed
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.samples import Sample, Sampler, accept, not_judged, sample_of, unknown_encoding
from disthealth_core.http.web import Answer, Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.fingerprint import Version, content_length, version_of
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import Observation
from disthealth_probe.agreement import Agreement, agreement
from disthealth_probe.result import ProbeResult

# Enough to tell a web page or an archive, for a file that will not be parsed.
_GLANCE_BYTES = 16 * 1024
_SLOW = Notice(
    code="slow-response",
    message="The server answers HEAD, but did not start the file in time. An export made on demand does this.",
)
_EMPTY = Notice(code="empty-file", message="The file has no bytes in it.")


class _Response(Struct, frozen=True):
    status: int
    url: str
    headers: Mapping[str, str]
    version: Version
    agreement: Agreement
    sample: Sample | None = None


async def probe_dump(sampler: Sampler, visit: Visit, declared: Declaration, known: Known) -> ProbeResult:
    """Raises RequestFailedError for a failure that stands."""
    # RDF that was never judged needs its bytes anyway.
    starts_with_get = declared.kind == "rdf" and not known.judged
    head = None if starts_with_get else await _head(visit, declared)
    if head and _suffices(head, known):
        return _without_body(head, head.version.fingerprint())
    try:
        got = await _get(visit, declared)
    except RequestFailedError as failure:
        if failure.timed_out and starts_with_get:
            head = await _head(visit, declared)
        if not (failure.timed_out and head and not head.agreement.mismatch):
            raise
        return _without_body(head, head.version.fingerprint() or known.fingerprint, _SLOW)
    if got.agreement.mismatch:
        mismatch, served = got.agreement.mismatch, got.agreement.served
        return ProbeResult(
            Observation(outcome="content-type-mismatch", status_code=got.status, message=mismatch, served=served)
        )
    return await _judged(sampler, got, known)


def _suffices(head: _Response, known: Known) -> bool:
    if head.agreement.mismatch or (content_length(head.headers) or 0) <= SMALL_BODY_BYTES:
        return False
    is_unchanged = known.judged and (head.version.fingerprint(), head.version.etag) == (known.fingerprint, known.etag)
    return is_unchanged or head.agreement.syntax is None


async def _head(visit: Visit, declared: Declaration) -> _Response | None:
    """None when it failed: many servers mishandle HEAD, so it never condemns."""

    async def use(answer: Answer) -> _Response:
        answer.require_success()
        return _response(answer, declared)

    try:
        return await visit.request("HEAD", use, accept(declared.media_type))
    except RequestFailedError as failure:
        if failure.outcome == "rate-limited":
            raise
        return None


async def _get(visit: Visit, declared: Declaration) -> _Response:
    async def use(answer: Answer) -> _Response:
        answer.require_success()
        is_rdf = declared.kind == "rdf" or agreement(declared, answer.headers).syntax is not None
        return _response(answer, declared, await sample_of(answer.read, None if is_rdf else _GLANCE_BYTES))

    return await visit.request("GET", use, accept(declared.media_type))


def _response(answer: Answer, declared: Declaration, sample: Sample | None = None) -> _Response:
    start = sample.raw if sample else None
    agreed = agreement(declared, answer.headers, start)
    return _Response(answer.status, answer.url, answer.headers, version_of(declared, answer.headers), agreed, sample)


async def _judged(sampler: Sampler, got: _Response, known: Known) -> ProbeResult:
    sample, syntax = got.sample, got.agreement.syntax
    assert sample is not None
    if syntax is None:
        warnings = (_EMPTY,) if sample.is_whole and not sample.raw else ()
        return _without_body(got, _fingerprint(got, not_judged(sample, ""), known), *warnings)
    if encoding := unknown_encoding(got.headers):
        parsed = not_judged(sample, f"It was sent with Content-Encoding: {encoding}, though none was asked for.")
    else:
        parsed = await sampler.judge(sample, syntax, got.url)
    fingerprint = _fingerprint(got, parsed, known)
    record = ShallowParse(finding=parsed.finding, message=parsed.message)
    verdict = probe_result_to_verdict(
        DataDumpProbeResult(url=got.url, status_code=got.status, parse=record), fingerprint
    )
    warnings = () if verdict else (Notice(code="not-judged", message=f"Not judged. {parsed.message}"),)
    return ProbeResult(_observation(got, fingerprint, warnings), verdict, parsed)


def _fingerprint(got: _Response, parsed: Parsed, known: Known) -> str | None:
    if told := got.version.fingerprint():
        return told
    # The digest of however much arrived in time would differ with every probe.
    if got.sample and got.sample.timed_out and not parsed.settled and known.fingerprint:
        return known.fingerprint
    return got.version.fingerprint(parsed.digest)


def _without_body(response: _Response, fingerprint: str | None, *warnings: Notice) -> ProbeResult:
    return ProbeResult(_observation(response, fingerprint, warnings))


def _observation(response: _Response, fingerprint: str | None, warnings: tuple[Notice, ...]) -> Observation:
    return Observation(
        outcome="ok",
        status_code=response.status,
        fingerprint=fingerprint,
        etag=response.version.etag,
        syntax=response.agreement.syntax,
        warnings=response.agreement.warnings + warnings,
    )
