"""How a probe or an import changes a record under log format 2. Never edit this file.

Stored changes were computed by these rules, and `audit` must get the same bytes for ever. The
constants are copies on purpose: the current format is free to change its own.
"""

from datetime import datetime

from msgspec.structs import replace

from disthealth.documents import Verdict
from disthealth.rule import ValidityVerdict
from disthealth_core.messages.events import ImportReport, ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_rollup.fold.record import Record

TRANSIENT_OUTCOMES = frozenset(
    {"network-error", "server-error", "not-found", "auth-required", "http-error", "sparql-failed"}
)
INCONCLUSIVE_OUTCOMES = frozenset({"rate-limited", "not-checked"})
OFF_LIMITS_CODES = frozenset({"bot-wall", "restricted", "robots", "skipped", "url-too-long"})
# A shallow and a deep verdict for the current file and for two other versions.
KEPT_VERDICTS = 6


def after_probe(
    record: Record, time: datetime, report: ProbeReport, grace_s: float, unwatched_s: float = 0.0
) -> Record:
    """`unwatched_s` is all the time so far in which the monitor was not watching."""
    seen = report.observation
    if seen.outcome == "ok":
        return _after_success(record, time, seen, report.verdict)
    if seen.outcome not in INCONCLUSIVE_OUTCOMES:
        return _after_failure(record, time, seen, grace_s, unwatched_s)
    if seen.outcome == "not-checked" and any(warning.code in OFF_LIMITS_CODES for warning in seen.warnings):
        # No later probe may come to correct what we said of it, so we stop saying it.
        record = replace(record, latest=None, checked_at=None, failing_since=None, failures=0, aborted=None)
    return replace(record, redeclared=False, deferred=seen, deferred_at=time)


def confirms(record: Record, report: ProbeReport) -> bool:
    """True when `after_probe` would only move the time on, as it would for most events of a log."""
    is_settled = not (record.failing_since or record.deferred or record.redeclared or record.start_drifts)
    return is_settled and report.verdict is None and report.observation == record.latest


def after_import(record: Record, time: datetime, report: ImportReport) -> Record:
    if report.verdict is None:
        return replace(record, imported_at=time, aborted=report)
    current = record.fingerprint
    verdict = _as_kept(report.verdict, time, report.triple_count, report.record_count)
    verdict = replace(verdict, origin="importer" if report.job else "outside")
    if report.job and current is not None and (record.fingerprint_drifts or _download_was_not_confirmed(record, time)):
        # Our own download got one more fingerprint, which no probe will ever see.
        verdict = replace(verdict, validated_fingerprint=current)
    verdicts, is_current = _with_verdict(record.verdicts, verdict, current), verdict.validated_fingerprint == current
    # An outside importer's word on another version must not put off our own look at this one.
    if not (is_current or report.job):
        return replace(record, verdicts=verdicts)
    return replace(
        record,
        verdicts=verdicts,
        verdict_on_bytes=verdict,
        deep_warnings=report.warnings,
        imported_at=time,
        aborted=None,
        retagged=record.retagged and not is_current,
    )


def complaint(record: Record) -> str | None:
    """Why it is unusable, or would be if it were not excused."""
    if record.latest and not record.reachable:
        return record.latest.message
    verdict = record.verdict
    if verdict is None or verdict.valid:
        return None
    if verdict.reason == "empty" and not verdict.message:
        return "The file holds no triples." if record.kind == "rdf" else "The file holds no data."
    return verdict.message


def why_unchecked(record: Record) -> str | None:
    """For one that has no usability. Without this, its change would read as if it were reachable."""
    if record.latest:
        return f"Not checked. The policy excuses its fault. {complaint(record) or ''}".rstrip()
    return f"Not checked. {record.deferred.message or ''}".rstrip() if record.deferred else None


def _download_was_not_confirmed(record: Record, time: datetime) -> bool:
    """It had another fingerprint, and the probes have kept to theirs since, as where two servers answer by turns."""
    last, imported_at, checked_at = record.verdict_on_bytes, record.imported_at, record.checked_at
    is_on_another = last is not None and last.validated_fingerprint != record.fingerprint
    return is_on_another and imported_at is not None and checked_at is not None and imported_at < checked_at < time


def _after_failure(record: Record, time: datetime, seen: Observation, grace_s: float, unwatched_s: float) -> Record:
    failing_since = record.failing_since or time
    unwatched_before_s = record.unwatched_before_s if record.failing_since else unwatched_s
    ends_after_s = grace_s + (unwatched_s - unwatched_before_s)
    has_grace = record.reachable and seen.outcome in TRANSIENT_OUTCOMES and grace_s > 0
    return replace(
        record,
        redeclared=False,
        latest=seen,
        checked_at=time,
        reachable=has_grace and (time - failing_since).total_seconds() < ends_after_s,
        failing_since=failing_since,
        # The same event heard twice is one failure.
        failures=max(record.failures + (time != record.checked_at), 1),
        grace_s=ends_after_s,
        unwatched_before_s=unwatched_before_s,
        unwatched_counted_s=unwatched_s,
        deferred=None,
        deferred_at=None,
    )


def _after_success(record: Record, time: datetime, seen: Observation, verdict: ValidityVerdict | None) -> Record:
    before, version = record.last_ok, seen
    if before is not None and before.fingerprint != seen.fingerprint:
        record = _after_new_fingerprint(record, before, seen)
    elif before is not None:
        if before.etag != seen.etag:
            record = replace(record, retagged=True)
        if not seen.start_digest:
            if before.start_digest:
                version = replace(seen, size=before.size, start_digest=before.start_digest, evidence=before.evidence)
        elif record.start_drifts or seen.start_digest != before.start_digest or seen.syntax != before.syntax:
            record = _after_reading_again(record, before, seen, verdict)
    verdicts = record.verdicts
    return replace(
        record,
        redeclared=False,
        latest=seen,
        checked_at=time,
        last_ok=version,
        reachable=True,
        failing_since=None,
        failures=0,
        deferred=None,
        deferred_at=None,
        verdicts=_with_verdict(verdicts, _as_kept(verdict, time), seen.fingerprint) if verdict else verdicts,
    )


def _after_new_fingerprint(record: Record, before: Observation, seen: Observation) -> Record:
    # A cache states the length of what it holds, and passes on without one what it has to fetch.
    is_same_size = seen.size == before.size or None in (seen.size, before.size)
    has_same_start = (seen.start_digest, seen.syntax) == (before.start_digest, before.syntax)
    if not (seen.start_digest and has_same_start and is_same_size):
        return replace(record, retagged=False, verdict_on_bytes=None, fingerprint_drifts=False, start_drifts=False)
    # Once, it may be a mend further down. When it happens again, the fingerprint says nothing about the file.
    if not (record.fingerprint_drifts and record.verdict_on_bytes and seen.fingerprint):
        return replace(record, retagged=False, fingerprint_drifts=True, start_drifts=False)
    had_one = any(old.validated_fingerprint == seen.fingerprint and old.depth == "deep" for old in record.verdicts)
    carried = replace(record.verdict_on_bytes, validated_fingerprint=seen.fingerprint)
    verdicts = _with_verdict(record.verdicts, carried, seen.fingerprint)
    return replace(record, verdicts=verdicts, retagged=record.retagged or not had_one, start_drifts=False)


def _after_reading_again(
    record: Record, before: Observation, seen: Observation, verdict: ValidityVerdict | None
) -> Record:
    """The start was read under the same fingerprint. If it is another file, the old verdicts go."""
    others = tuple(old for old in record.verdicts if old.validated_fingerprint != seen.fingerprint)
    shallow = (old for old in record.verdicts if old.depth == "shallow" and old not in others)
    disagrees = verdict is not None and any(old.valid != verdict.valid for old in shallow)
    # A record from format 1 has no digest, so only its shallow verdict can show a change.
    start_changed = before.start_digest != seen.start_digest if before.start_digest else disagrees
    is_read_otherwise = before.syntax is not None and before.syntax != seen.syntax
    if not (start_changed or is_read_otherwise):
        return replace(record, start_drifts=False)
    # A start that differs at each read, as one that holds the time does, must not make the state flap.
    if record.start_drifts and verdict and not (disagrees or is_read_otherwise):
        return replace(record, retagged=True)
    return replace(
        record, verdicts=others, retagged=False, verdict_on_bytes=None, fingerprint_drifts=False, start_drifts=True
    )


def _as_kept(new: ValidityVerdict, time: datetime, triples: int | None = None, records: int | None = None) -> Verdict:
    return Verdict(
        valid=new.valid,
        reason=new.reason,
        message=new.message,
        validated_fingerprint=new.validated_fingerprint,
        depth=new.depth,
        judged_at=time,
        triple_count=triples,
        record_count=records,
        origin="probe",
    )


def _with_verdict(kept: tuple[Verdict, ...], new: Verdict, current: str | None) -> tuple[Verdict, ...]:
    verdicts = [new]
    for old in kept:
        if old.depth != new.depth or old.validated_fingerprint != new.validated_fingerprint:
            verdicts.append(old)
    if len(verdicts) > KEPT_VERDICTS:
        # However many late verdicts arrive, they only push out verdicts on other versions.
        verdicts.remove(next(old for old in reversed(verdicts) if old.validated_fingerprint != current))
    return tuple(verdicts)
