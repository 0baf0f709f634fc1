"""A record as the Status document that `check`, `status`, `replay` and the HTTP API all give."""

from datetime import timedelta

from disthealth.documents import LastProbe, Notice, Status
from disthealth.rule import NO_VERDICT, Usability
from disthealth_core.messages.observations import INCONCLUSIVE_OUTCOMES
from disthealth_rollup.fold.ledger import label_of
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.remedies import remedy_for


def status_of(record: Record) -> Status:
    declaration, fingerprint, problem = record.declaration, record.fingerprint, problem_of(record)
    verdicts = sorted(record.verdicts, key=lambda one: (one.validated_fingerprint != fingerprint, one.depth != "deep"))
    current = record.usability
    return Status(
        id=record.id,
        url=declaration.url,
        media_type=declaration.media_type,
        compression=declaration.compression,
        kind=record.kind,
        datasets=declaration.datasets,
        sources=tuple(one.source for one in record.declarations),
        usability=current or NO_VERDICT,
        label=label_of(current),
        problem=problem,
        message=record.complaint if problem else None,
        since=record.since,
        reachability=_last_probe(record),
        verdicts=tuple(verdicts),
        triple_count=verdicts[0].triple_count if record.verdict else None,
        warnings=declaration.warnings + _warnings(record),
        remedy=remedy_for(problem or outcome_of(record), declaration, record.latest),
    )


def in_words(usability: Usability | None, *, absent: str) -> str:
    return absent if usability is None else label_of(usability) + " (shallow)" * usability.shallow


def outcome_of(record: Record) -> str | None:
    """An outcome of ours shows only while nothing else is known."""
    shown = record.latest or record.deferred
    return shown.outcome if shown else None


def problem_of(record: Record) -> str | None:
    """Why it is unusable, in one word: the probe's outcome or the verdict's reason."""
    if record.latest and not record.reachable:
        return record.latest.outcome
    verdict = record.verdict
    return verdict.reason if verdict else None


def counts_against(warning: Notice) -> bool:
    """Our own troubles never fail a publisher's check."""
    return warning.code not in INCONCLUSIVE_OUTCOMES


def _last_probe(record: Record) -> LastProbe | None:
    shown, time = record.latest or record.deferred, record.checked_at or record.deferred_at
    if shown is None or time is None:
        return None
    in_grace_since = record.failing_since if record.reachable else None
    return LastProbe(
        reachable=record.reachable,
        outcome=shown.outcome,
        status_code=shown.status_code,
        message=shown.message,
        fingerprint=record.fingerprint,
        checked_at=time,
        failing_since=record.failing_since,
        grace_ends_at=in_grace_since and in_grace_since + timedelta(seconds=record.grace_s),
    )


def _warnings(record: Record) -> tuple[Notice, ...]:
    verdict = record.verdict
    probed = record.latest.warnings if record.latest else ()
    # What the shallow parse could not judge, a deep parse may have judged since.
    warnings = [warning for warning in probed if not (verdict and warning.code == "not-judged")]
    if record.deferred:
        warnings.append(Notice(code=record.deferred.outcome, message=record.deferred.message or ""))
    if record.aborted is not None and record.reachable:
        warnings.append(
            Notice(code="deep-aborted", message=f"The deep parse gave no verdict. {record.aborted.aborted}")
        )
    return tuple(warnings)
