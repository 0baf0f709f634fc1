"""Probing a file with as few requests and bytes as will do."""

from collections.abc import Mapping

from msgspec.structs import replace

from disthealth.documents import Notice
from disthealth.verdicts import SMALL_BODY_BYTES
from disthealth_core.content.findings import Parsed
from disthealth_core.content.reader import Expected
from disthealth_core.content.registry import has_deep_parse, outermost_reader, reader_for
from disthealth_core.content.shallow import with_ends
from disthealth_core.content.signatures import END_BYTES, START_BYTES, compression_of, without_gzip
from disthealth_core.http.expectation import accept
from disthealth_core.http.failures import RequestFailedError
from disthealth_core.http.ranges import may_give_ranges, part_in
from disthealth_core.http.samples import Sample, sample_of
from disthealth_core.http.web import Answer
from disthealth_core.messages.events import ProbeReport
from disthealth_core.messages.fingerprint import Version, content_length, digest_of, size_in, version_of
from disthealth_core.messages.jobs import Known
from disthealth_core.messages.observations import Observation
from disthealth_probe.agreement import agreed, is_landing_page
from disthealth_probe.probing import Probing, report_on

_SLOW = Notice(
    code="slow-response",
    message="The server answers HEAD, but did not start the file in time. An export made on demand does this.",
)
_EMPTY = Notice(code="empty-file", message="The file has no bytes in it.")
# Each request finds these anew. Any other warning came from the bytes, and holds while the file is unchanged.
_OF_THE_REQUEST = frozenset({"generic-type", "partial-dump", "slow-response", "old-tls", "moved"})
# A HEAD that misleads counts this much against the next. One that met a new version or a passing fault counts 1.
_VAIN_ENOUGH = 2
_REZIPPED_BYTES = 32


async def probe_file(probing: Probing, *, is_service: bool = False) -> ProbeReport:
    """Raises RequestFailedError. What a service gives for one request gets no HEAD and no deep parse."""
    known, key, vain_heads = probing.known, hash(probing.declared.url), probing.memory.vain_heads
    may_skip_bytes = not is_service and (known.judged or not probing.sampler.scope.covers(probing.declared))
    starts_with_head = may_skip_bytes and not known.skips_head and vain_heads.get(key, 0) < _VAIN_ENOUGH
    head = await _head(probing) if starts_with_head else None
    if head and _suffices(head, known):
        vain_heads.pop(key, None)
        head = head if head.fingerprint else replace(head, fingerprint=known.fingerprint)
        return report_on(_unread(head, known if head.syntax else Known()))
    try:
        report = await _get(probing, is_service)
    except RequestFailedError as failure:
        if failure.timed_out and not (starts_with_head or is_service):
            head = await _head(probing)
        if not (failure.timed_out and head and head.outcome == "ok"):
            raise
        if not _used_to_start_in_time(head, known):
            return report_on(_slow(head, known))
        # It is no export made on demand, so HEAD must not keep its verdict alive. It gets as long as a download would.
        return await _get(probing, is_service, probing.sampler.web.settings.silence_s)
    if head:
        is_excusable = _is_passing(head) or head.fingerprint == report.observation.fingerprint != known.fingerprint
        vain_heads[key] = vain_heads.get(key, 0) + (1 if is_excusable else _VAIN_ENOUGH)
    return report


async def _head(probing: Probing) -> Observation:
    """Many servers mishandle HEAD, so a failure is returned and never condemns."""
    declared, known = probing.declared, probing.known

    async def use(answer: Answer) -> Observation:
        answer.require_success()
        if known.served and known.served == answer.served.media_type:
            # The bytes have overruled this very header, and only they could do so again.
            lasting = tuple(warning for warning in known.warnings if warning.code == "generic-type")
            return replace(_seen_in(answer, probing, lasting, known.served), syntax=known.syntax)
        expected = _expected(probing, answer)
        seen = _seen_in(answer, probing, *agreed(declared, answer, expected))
        return replace(seen, syntax=expected.media_type if expected else None)

    try:
        return await probing.visit.request("HEAD", use, accept(declared))
    except RequestFailedError as failure:
        if failure.reason == "rate-limited":
            raise
        return failure.observed()


async def _get(probing: Probing, is_service: bool, timeout_s: float | None = None) -> ProbeReport:
    declared, sampler, visit = probing.declared, probing.sampler, probing.visit

    async def use(answer: Answer) -> tuple[Answer, Expected | None, Sample]:
        answer.require_success()
        expected = _expected(probing, answer)
        return answer, expected, await sample_of(answer.read, None if expected else START_BYTES, expected)

    answer, expected, sample = await visit.request("GET", use, accept(declared), timeout_s=timeout_s)
    warnings, served = agreed(declared, answer, expected)
    is_empty = sample.is_whole and not sample.raw
    if expected is None:
        return report_on(_glanced(answer, probing, sample, warnings + (_EMPTY,) * is_empty))
    parsed = await sampler.judge(sample, expected, answer.headers)
    if not (sample.is_whole or parsed.conclusive):
        parsed = await _judged_by_its_end(probing, answer.headers, sample.raw, expected, parsed)
    parsed = visit.credentials.hidden_in_parse(parsed)
    if probing.on_parse:
        probing.on_parse(parsed)
    # Reading on could not turn a guess that failed into a verdict.
    is_hopeless = parsed.finding == "not-judged" and parsed.conclusive
    warnings += parsed.warnings + (_EMPTY,) * (is_empty and is_hopeless and not parsed.syntax)
    is_partial = sample.timed_out and not parsed.settled
    seen = replace(
        _seen_in(answer, probing, warnings, served, parsed.digest, is_partial=is_partial, start=sample.raw),
        syntax=parsed.syntax,
        shallow_only=parsed.syntax is not None and (is_service or is_hopeless or not has_deep_parse(parsed.syntax)),
        start_digest=parsed.digest if parsed.settled else None,
    )
    return report_on(seen, parsed)


def _expected(probing: Probing, answer: Answer) -> Expected | None:
    declared = probing.declared
    return None if is_landing_page(declared, answer) else probing.sampler.scope.expected_of(declared, answer)


def _seen_in(
    answer: Answer,
    probing: Probing,
    warnings: tuple[Notice, ...],
    served: str | None,
    digest: str | None = None,
    *,
    is_partial: bool = False,
    start: bytes = b"",
) -> Observation:
    version = _with_steady_size(version_of(probing.declared, answer.headers), probing, start)
    # The digest of however much arrived in time would differ with every probe.
    last = probing.known.fingerprint if is_partial else None
    return Observation(
        outcome="ok",
        status_code=answer.status,
        fingerprint=version.fingerprint() or last or version.fingerprint(digest),
        etag=version.etag,
        served=served,
        warnings=warnings,
        size=content_length(answer.headers),
        undated=version.last_modified is None,
        last_modified=version.last_modified if version.last_modified != version.date else None,
    )


def _with_steady_size(version: Version, probing: Probing, start: bytes) -> Version:
    """The time inside a workbook that is made on request packs into a few bytes more or less, which is no new version.

    That does not go for RDF, whose fingerprint an outside importer works out from the real size.
    """
    is_export = version.last_modified is None and version.etag is None
    if not (is_export and version.size and probing.declared.kind != "rdf" and compression_of(start) == "zip"):
        return version
    known = size_in(probing.known.fingerprint)
    return replace(version, size=known) if known and abs(version.size - known) <= _REZIPPED_BYTES else version


def _glanced(answer: Answer, probing: Probing, sample: Sample, warnings: tuple[Notice, ...]) -> Observation:
    """For what is not parsed, such as a web page."""
    seen = _seen_in(answer, probing, warnings, None, digest_of(sample.raw), is_partial=sample.timed_out)
    # Half of the sample is there whether or not the server compressed it on the way.
    start = without_gzip(sample.raw, START_BYTES // 2)[: START_BYTES // 2]
    return seen if sample.timed_out else replace(seen, start_digest=digest_of(start))


def _suffices(head: Observation, known: Known) -> bool:
    if head.outcome != "ok" or (head.size or 0) <= SMALL_BODY_BYTES:
        return False
    if head.syntax is None:
        return known.syntax is None
    return known.judged and (head.fingerprint, head.etag) == (known.fingerprint, known.etag)


def _is_passing(head: Observation) -> bool:
    return head.outcome in ("network-error", "server-error") and head.status_code != 501


def _used_to_start_in_time(head: Observation, known: Known) -> bool:
    is_unchanged = known.fingerprint is not None and head.fingerprint == known.fingerprint
    return is_unchanged and all(warning.code != _SLOW.code for warning in known.warnings)


def _unread(head: Observation, known: Known, *warnings: Notice) -> Observation:
    """What the bytes showed when they were last read still holds."""
    found_anew = _OF_THE_REQUEST.union(warning.code for warning in head.warnings)
    lasting = tuple(warning for warning in known.warnings if warning.code not in found_anew)
    return replace(
        head, warnings=head.warnings + lasting + warnings, syntax=known.syntax, shallow_only=known.shallow_only
    )


def _slow(head: Observation, known: Known) -> Observation:
    fingerprint = head.fingerprint or known.fingerprint
    if fingerprint != known.fingerprint or known.syntax is None:
        # The deep parse waits longer, and may well get the file.
        syntax = head.syntax if reader_for(head.syntax) else None
        known = Known(syntax=syntax, shallow_only=syntax is not None and not has_deep_parse(syntax))
    return _unread(replace(head, fingerprint=fingerprint), known, _SLOW)


async def _judged_by_its_end(
    probing: Probing, served: Mapping[str, str], raw: bytes, expected: Expected, parsed: Parsed
) -> Parsed:
    """Of a container that is larger than the sample, one request with Range shows whether it is cut short."""
    if (reader := outermost_reader(raw, parsed.syntax)) is None:
        return parsed
    size, end = content_length(served), None
    # A probe that starts from nothing, as after `recheck`, asks anyway.
    was_ignored = probing.known.fingerprint and hash(probing.declared.url) in probing.memory.vain_ranges
    if (reader.check_end or size is None) and may_give_ranges(served) and not was_ignored:
        size, end = await _fetch_end(probing, served) or (size, None)
    return with_ends(parsed, expected, raw, size, end)


async def _fetch_end(probing: Probing, served: Mapping[str, str]) -> tuple[int, bytes] | None:
    """The file's size and last bytes. None when the server will not give them, which is no fault."""

    async def use(answer: Answer) -> tuple[int, bytes] | None:
        if answer.status in (200, 400, 416, 501):
            probing.memory.vain_ranges[hash(probing.declared.url)] = True
        part = part_in(answer, served)
        if part is None or (part.first, part.last) != (max(part.size - END_BYTES, 0), part.size - 1):
            return None
        end = await answer.read_up_to(END_BYTES + 1)
        return (part.size, end) if len(end) == part.size - part.first else None

    # Some stores know no suffix ranges, so the offsets are spelt out where they are known.
    size, visit = content_length(served), probing.visit
    wanted = f"{max(size - END_BYTES, 0)}-{size - 1}" if size else f"-{END_BYTES}"
    # The evidence and the final URL are those of the request for the file itself.
    trail = visit.trail
    try:
        return await visit.request("GET", use, {**accept(probing.declared), "Range": f"bytes={wanted}"})
    except RequestFailedError:
        return None
    finally:
        visit.trail = trail
