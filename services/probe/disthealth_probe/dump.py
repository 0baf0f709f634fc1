"""Probing a file or a map service with as few requests and bytes as will do."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.rule import ValidityVerdict
from disthealth.verdicts import SMALL_BODY_BYTES, DataDumpProbeResult, ShallowParse, probe_result_to_verdict
from disthealth_core.content.findings import Parsed
from disthealth_core.content.ogc import capabilities_url
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import has_deep_parse, reader_for
from disthealth_core.content.signatures import without_gzip
from disthealth_core.formats import MAP_SERVICES
from disthealth_core.http.expectation import Judged, accept, expected_of
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.requestable import requestable
from disthealth_core.http.samples import Sample, Sampler, not_judged, sample_of, unknown_encoding
from disthealth_core.http.web import Answer, Visit
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.fingerprint import Version, content_length, digest_of, version_of
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import Observation
from disthealth_probe.agreement import Agreement, agreement
from disthealth_probe.ends import judged_by_its_end
from disthealth_probe.result import ProbeResult

# Enough to tell a web page or an archive, for a file that will not be parsed.
_GLANCE_BYTES = 16 * 1024
_SLOW = Notice(
    code="slow-response",
    message="The server answers HEAD, but did not start the file in time. An export made on demand does this.",
)
_EMPTY = Notice(code="empty-file", message="The file has no bytes in it.")
# Each request finds these anew. Any other warning came from the bytes, and holds while the file is unchanged.
_OF_THE_REQUEST = frozenset({"generic-type", "partial-dump", "slow-response", "old-tls", "moved"})


class _Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    version: Version
    # None for what gets no verdict.
    expected: Expected | None
    agreement: Agreement
    sample: Sample | None = None


async def probe_dump(sampler: Sampler, visit: Visit, declared: Declaration, known: Known) -> ProbeResult:
    """Raises RequestFailedError for a failure that stands."""
    is_judged = sampler.judged == "all" or declared.kind == "rdf"
    is_service = is_judged and declared.declared_type in MAP_SERVICES
    if is_service:
        visit.url = requestable(capabilities_url(str(visit.url), declared.declared_type or ""))
    starts_with_get = is_service or (is_judged and not known.judged)
    head = None if starts_with_get else await _head(visit, declared, sampler.judged)
    if head and _suffices(head, known):
        return _unread(head, head.version.fingerprint(), known if head.expected else Known())
    try:
        got = await _get(visit, declared, sampler.judged)
    except RequestFailedError as failure:
        if failure.timed_out and starts_with_get and not is_service:
            head = await _head(visit, declared, sampler.judged)
        if not (failure.timed_out and head and not head.agreement.mismatch):
            raise
        if not _used_to_start_in_time(head, known):
            return _slow(head, known)
        # It is no export made on demand, so HEAD must not keep its verdict alive. It gets as long as a download would.
        got = await _get(visit, declared, sampler.judged, sampler.web.settings.silence_s)
    if got.agreement.mismatch:
        mismatch, served = got.agreement.mismatch, got.agreement.served
        return ProbeResult(
            Observation(outcome="content-type-mismatch", status_code=got.status, message=mismatch, served=served)
        )
    assert got.sample
    if got.expected is None or got.agreement.is_landing_page:
        return _glanced(got, got.sample, known)
    if encoding := unknown_encoding(got.headers):
        why = f"It was sent with Content-Encoding: {encoding}, though none was asked for."
        parsed = not_judged(got.sample, got.expected, why)
    else:
        parsed = await sampler.judge(got.sample, got.expected)
        if sampler.judged == "all" and not got.sample.is_whole:
            parsed = await judged_by_its_end(visit, accept(declared), got.headers, got.sample.raw, got.expected, parsed)
    return _judged(got, got.sample, visit.credentials.hidden_in_parse(parsed), known, is_service=is_service)


def shallow_verdict(parsed: Parsed, fingerprint: str | None) -> ValidityVerdict | None:
    record = ShallowParse(finding="triples" if parsed.finding == "data" else parsed.finding, message=parsed.message)
    verdict = probe_result_to_verdict(DataDumpProbeResult(url="", status_code=200, parse=record), fingerprint)
    # A format other than RDF says in its own words what it lacks.
    return replace(verdict, message=parsed.message) if verdict and parsed.finding == "empty" else verdict


def _suffices(head: _Response, known: Known) -> bool:
    if head.agreement.mismatch or (content_length(head.headers) or 0) <= SMALL_BODY_BYTES:
        return False
    is_unchanged = known.judged and (head.version.fingerprint(), head.version.etag) == (known.fingerprint, known.etag)
    return is_unchanged or (head.expected is None and known.syntax is None)


def _used_to_start_in_time(head: _Response, known: Known) -> bool:
    is_unchanged = known.fingerprint is not None and head.version.fingerprint() == known.fingerprint
    return is_unchanged and all(warning.code != _SLOW.code for warning in known.warnings)


async def _head(visit: Visit, declared: Declaration, judged: Judged) -> _Response | None:
    """None when it failed: many servers mishandle HEAD, so it never condemns."""

    async def use(answer: Answer) -> _Response:
        answer.require_success()
        return _response(answer, declared, expected_of(declared, answer, judged))

    try:
        return await visit.request("HEAD", use, accept(declared))
    except RequestFailedError as failure:
        if failure.outcome == "rate-limited":
            raise
        return None


async def _get(visit: Visit, declared: Declaration, judged: Judged, timeout_s: float | None = None) -> _Response:
    async def use(answer: Answer) -> _Response:
        answer.require_success()
        expected = expected_of(declared, answer, judged)
        sample = await sample_of(answer.read, None if expected else _GLANCE_BYTES, expected)
        return _response(answer, declared, expected, sample)

    return await visit.request("GET", use, accept(declared), timeout_s=timeout_s)


def _response(
    answer: Answer, declared: Declaration, expected: Expected | None, sample: Sample | None = None
) -> _Response:
    agreed = agreement(declared, answer.served, answer.headers, expected, sample.raw if sample else None)
    return _Response(answer.status, answer.headers, version_of(declared, answer.headers), expected, agreed, sample)


def _judged(got: _Response, sample: Sample, parsed: Parsed, known: Known, *, is_service: bool) -> ProbeResult:
    fingerprint = _fingerprint(got, parsed.digest, known, is_partial=sample.timed_out and not parsed.settled)
    verdict, warnings = shallow_verdict(parsed, fingerprint), parsed.warnings
    if verdict is None and parsed.syntax:
        warnings = (Notice(code="not-judged", message=f"Not judged. {parsed.message}"),)
    elif verdict is None and sample.is_whole and not sample.raw:
        warnings = (_EMPTY,)
    # Reading on could not turn a guess that failed into a verdict.
    is_hopeless = verdict is None and parsed.conclusive
    seen = _observation(
        got,
        fingerprint,
        warnings,
        syntax=parsed.syntax,
        shallow_only=parsed.syntax is not None and (is_service or is_hopeless or not has_deep_parse(parsed.syntax)),
        start_digest=parsed.digest if parsed.settled else None,
    )
    return ProbeResult(seen, verdict, parsed)


def _glanced(got: _Response, sample: Sample, known: Known) -> ProbeResult:
    fingerprint = _fingerprint(got, digest_of(sample.raw), known, is_partial=sample.timed_out)
    # Half of a glance is there whether or not the server compressed it on the way.
    start = without_gzip(sample.raw, _GLANCE_BYTES // 2)[: _GLANCE_BYTES // 2]
    warnings = (_EMPTY,) if sample.is_whole and not sample.raw else ()
    digest = None if sample.timed_out else digest_of(start)
    return ProbeResult(_observation(got, fingerprint, warnings, start_digest=digest))


def _unread(head: _Response, fingerprint: str | None, known: Known, *warnings: Notice) -> ProbeResult:
    """What the bytes showed when they were last read still holds."""
    found_anew = _OF_THE_REQUEST.union(warning.code for warning in head.agreement.warnings)
    lasting = tuple(warning for warning in known.warnings if warning.code not in found_anew)
    return ProbeResult(
        _observation(head, fingerprint, lasting + warnings, syntax=known.syntax, shallow_only=known.shallow_only)
    )


def _slow(head: _Response, known: Known) -> ProbeResult:
    fingerprint = head.version.fingerprint() or known.fingerprint
    if fingerprint != known.fingerprint or known.syntax is None:
        # The deep parse waits longer, and may well get the file.
        syntax = head.expected.media_type if head.expected and reader_for(head.expected.media_type) else None
        known = Known(syntax=syntax, shallow_only=syntax is not None and not has_deep_parse(syntax))
    return _unread(head, fingerprint, known, _SLOW)


def _fingerprint(got: _Response, digest: str | None, known: Known, *, is_partial: bool) -> str | None:
    if told := got.version.fingerprint():
        return told
    # The digest of however much arrived in time would differ with every probe.
    return known.fingerprint if is_partial and known.fingerprint else got.version.fingerprint(digest)


def _observation(
    response: _Response,
    fingerprint: str | None,
    warnings: tuple[Notice, ...],
    *,
    syntax: str | None = None,
    shallow_only: bool = False,
    start_digest: str | None = None,
) -> Observation:
    version = response.version
    return Observation(
        outcome="ok",
        status_code=response.status,
        fingerprint=fingerprint,
        etag=version.etag,
        syntax=syntax,
        warnings=response.agreement.warnings + warnings,
        shallow_only=shallow_only,
        size=content_length(response.headers),
        start_digest=start_digest,
        undated=version.last_modified is None,
        last_modified=version.last_modified if version.last_modified != version.date else None,
    )
