"""From what a probe or an importer saw to a verdict."""

from typing import Literal

from disthealth.rule import Depth, Reason, ValidityVerdict, Value

RDF_TYPES = frozenset(
    {
        "application/ld+json",
        "application/n-quads",
        "application/n-triples",
        "application/rdf+xml",
        "application/trig",
        "text/n3",
        "text/turtle",
    }
)
# Probes that keep no record of their parse read only bodies up to this size.
SMALL_BODY_BYTES = 10_240
_EMPTY_REASONS = ("Distribution is empty", "Distribution contains no RDF triples")

Finding = Literal["triples", "empty", "syntax-error", "not-judged"]


class ShallowParse(Value, frozen=True, kw_only=True):
    """What a probe found in the start of a file. `message` holds the error, or why it was not judged."""

    finding: Finding
    message: str | None = None


class DataDumpProbeResult(Value, frozen=True, kw_only=True):
    """A file's answer to a probe. When `parse` is present it decides the verdict."""

    url: str
    status_code: int | None = None
    content_type: str | None = None
    content_size: int | None = None
    failure_reason: str | None = None
    parse: ShallowParse | None = None


class SparqlProbeResult(Value, frozen=True, kw_only=True):
    """An endpoint's answer to a probe."""

    url: str
    status_code: int | None = None
    content_type: str | None = None
    failure_reason: str | None = None


class NetworkError(Value, frozen=True, kw_only=True):
    """A probe that got no answer. It is a result, not an exception."""

    url: str
    message: str | None = None


class ImportSuccessful(Value, frozen=True, kw_only=True):
    """A whole file parsed. An importer that does not count leaves `triple_count` out."""

    triple_count: int | None = None


class ImportFailed(Value, frozen=True, kw_only=True):
    """A file that does not parse."""

    error: str | None = None


def import_outcome_to_verdict(
    outcome: ImportSuccessful | ImportFailed, validated_fingerprint: str | None
) -> ValidityVerdict:
    """The deep verdict that an import gives."""
    if isinstance(outcome, ImportFailed):
        return _verdict("deep", validated_fingerprint, "parse-error", outcome.error)
    return _verdict("deep", validated_fingerprint, "empty" if outcome.triple_count == 0 else None)


def probe_result_to_verdict(
    result: DataDumpProbeResult | SparqlProbeResult | NetworkError, validated_fingerprint: str | None
) -> ValidityVerdict | None:
    """The shallow verdict that a probe gives, or None when it saw nothing to judge."""
    if not isinstance(result, DataDumpProbeResult) or not 200 <= (result.status_code or 0) < 400:
        return None
    parse = result.parse or _inferred_parse(result)
    match parse.finding:
        case "triples":
            return _verdict("shallow", validated_fingerprint)
        case "empty":
            return _verdict("shallow", validated_fingerprint, "empty")
        case "syntax-error":
            return _verdict("shallow", validated_fingerprint, "parse-error", parse.message)
        case "not-judged":
            return None


def _inferred_parse(result: DataDumpProbeResult) -> ShallowParse:
    if result.failure_reason in _EMPTY_REASONS:
        return ShallowParse(finding="empty")
    if result.failure_reason is not None:
        return ShallowParse(finding="syntax-error", message=result.failure_reason)
    media_type = (result.content_type or "").partition(";")[0].strip().lower()
    was_read = media_type in RDF_TYPES and (result.content_size or 0) <= SMALL_BODY_BYTES
    return ShallowParse(finding="triples" if was_read else "not-judged")


def _verdict(
    depth: Depth, fingerprint: str | None, reason: Reason | None = None, message: str | None = None
) -> ValidityVerdict:
    return ValidityVerdict(
        valid=reason is None, reason=reason, message=message, validated_fingerprint=fingerprint, depth=depth
    )
