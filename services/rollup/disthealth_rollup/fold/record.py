"""What is known of one distribution, and how a probe or an import changes that: the lenient path.

The strict path is the same with no grace and no past.
"""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Kind, Verdict
from disthealth.rule import Reachability, Usability, ValidityVerdict, deciding_verdict, usability
from disthealth_core.messages.declarations import Declaration, merged
from disthealth_core.messages.events import ImportReport, ProbeReport
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES, TRANSIENT_OUTCOMES, Observation

# A shallow and a deep verdict for the current file and for two other versions.
KEPT_VERDICTS = 6


class Record(Struct, frozen=True, kw_only=True, gc=False, array_like=True):
    id: str
    # One for each source that declares it.
    declarations: tuple[Declaration, ...]
    # The declaration changed since the last probe, or there was no probe yet.
    redeclared: bool = True

    # The latest probe that said something about the distribution, and the latest that succeeded.
    latest: Observation | None = None
    checked_at: datetime | None = None
    last_ok: Observation | None = None
    reachable: bool = False
    failing_since: datetime | None = None
    failures: int = 0
    grace_s: float = 0.0
    # A later probe that said nothing about it, such as a 429.
    deferred: Observation | None = None
    deferred_at: datetime | None = None

    # Newest first.
    verdicts: tuple[Verdict, ...] = ()
    imported_at: datetime | None = None
    # That import, if it gave no verdict.
    aborted: ImportReport | None = None
    # The ETag changed under the same fingerprint since the last deep verdict.
    retagged: bool = False

    # The last usability published, and when its state or cause began.
    published: Usability | None = None
    since: datetime | None = None

    @property
    def declaration(self) -> Declaration:
        return merged(self.declarations)

    @property
    def fingerprint(self) -> str | None:
        return self.last_ok.fingerprint if self.last_ok else None

    @property
    def kind(self) -> Kind:
        declared = self.declarations[0].kind
        if self.last_ok is None or declared == "sparql":
            return declared
        return "rdf" if self.last_ok.syntax else "other"

    @property
    def verdict(self) -> ValidityVerdict | None:
        return deciding_verdict(self.fingerprint, self.verdicts)

    @property
    def usability(self) -> Usability | None:
        """None until a probe has said something."""
        if self.latest is None:
            return None
        return usability(Reachability(reachable=self.reachable, fingerprint=self.fingerprint), self.verdicts)

    @property
    def complaint(self) -> str | None:
        """Why it is unusable."""
        if self.latest and not self.reachable:
            return self.latest.message
        verdict = self.verdict
        if verdict is None or verdict.valid:
            return None
        return "The file holds no triples." if verdict.reason == "empty" else verdict.message


def after_probe(record: Record, time: datetime, report: ProbeReport, grace_s: float) -> Record:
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
    """True when `after_probe` would only move the time on, as it would for nearly every event of a log."""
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
