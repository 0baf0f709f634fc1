"""How a probe or an import changes a record under log format 1. Never edit this file.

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
# A shallow and a deep verdict for the current file and for two other versions.
KEPT_VERDICTS = 6


def after_probe(record: Record, time: datetime, report: ProbeReport, grace_s: float, unwatched_s: float) -> Record:
    """Format 1 knows of no time in which the monitor was not watching, so `unwatched_s` plays no part."""
    seen = report.observation
    if seen.outcome == "ok":
        return _after_success(record, time, seen, report.verdict)
    if seen.outcome in INCONCLUSIVE_OUTCOMES:
        return replace(record, redeclared=False, deferred=seen, deferred_at=time)
    failing_since = record.failing_since or time
    in_grace = (
        record.reachable and seen.outcome in TRANSIENT_OUTCOMES and (time - failing_since).total_seconds() < grace_s
    )
    return replace(
        record,
        redeclared=False,
        latest=seen,
        checked_at=time,
        reachable=in_grace and grace_s > 0,
        failing_since=failing_since,
        failures=record.failures + (time != record.checked_at),
        grace_s=grace_s,
        deferred=None,
        deferred_at=None,
    )


def confirms(record: Record, report: ProbeReport) -> bool:
    """True when a probe only moves the time on. It comes before `after_probe`, and is part of the format."""
    is_healthy = record.reachable and not (record.failures or record.deferred or record.redeclared)
    return is_healthy and report.verdict is None and report.observation == record.last_ok


def after_import(record: Record, time: datetime, report: ImportReport) -> Record:
    if report.verdict is None:
        return replace(record, imported_at=time, aborted=report)
    verdicts = _with_verdict(record.verdicts, report.verdict, time, record.fingerprint, report.triple_count)
    is_current = report.verdict.validated_fingerprint == record.fingerprint
    # An outside importer's word on another version must not put off our own look at this one.
    if not (is_current or report.job):
        return replace(record, verdicts=verdicts)
    retagged = record.retagged and not is_current
    return replace(record, verdicts=verdicts, imported_at=time, aborted=None, retagged=retagged)


def complaint(record: Record) -> str | None:
    if record.latest and not record.reachable:
        return record.latest.message
    verdict = record.verdict
    if verdict is None or verdict.valid:
        return None
    return "The file holds no triples." if verdict.reason == "empty" else verdict.message


def _after_success(record: Record, time: datetime, seen: Observation, verdict: ValidityVerdict | None) -> Record:
    before, retagged = record.last_ok, record.retagged
    if before is not None and before != seen:
        retagged = before.fingerprint == seen.fingerprint and (retagged or before.etag != seen.etag)
    return Record(
        id=record.id,
        declarations=record.declarations,
        redeclared=False,
        latest=seen,
        checked_at=time,
        last_ok=seen,
        reachable=True,
        verdicts=_with_verdict(record.verdicts, verdict, time, seen.fingerprint) if verdict else record.verdicts,
        imported_at=record.imported_at,
        aborted=record.aborted,
        retagged=retagged,
        published=record.published,
        since=record.since,
    )


def _with_verdict(
    kept: tuple[Verdict, ...], new: ValidityVerdict, time: datetime, current: str | None, triples: int | None = None
) -> tuple[Verdict, ...]:
    fingerprint = current if new.validated_fingerprint == current else new.validated_fingerprint  # one string, not two
    verdict = Verdict(
        valid=new.valid,
        reason=new.reason,
        message=new.message,
        validated_fingerprint=fingerprint,
        depth=new.depth,
        judged_at=time,
        triple_count=triples,
    )
    verdicts = [verdict, *(old for old in kept if old.validated_fingerprint != fingerprint or old.depth != new.depth)]
    if len(verdicts) > KEPT_VERDICTS:
        # However many late verdicts arrive, they only push out verdicts on other versions.
        verdicts.remove(next(old for old in reversed(verdicts) if old.validated_fingerprint != current))
    return tuple(verdicts)
