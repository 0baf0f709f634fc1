"""A record as the Status document that `check`, `status`, `replay` and the HTTP API all give."""

from datetime import timedelta

from disthealth.documents import LastProbe, Notice, Outcome, Status
from disthealth.rule import NO_VERDICT
from disthealth_core.messages.labels import label_of
from disthealth_core.messages.observations import (
    EXCUSED,
    Observation,
)
from disthealth_core.messages.outcomes import AWAITING_PARSE, meaning_of
from disthealth_rollup.fold.format2 import complaint
from disthealth_rollup.fold.record import Record
from disthealth_rollup.views.data_warnings import standing_losses
from disthealth_rollup.views.remedies import remedy_for

_NOT_JUDGED = "not-judged"


def status_of(record: Record, unwatched_s: float | None = None) -> Status:
    """`unwatched_s` is all the time so far in which the monitor was not watching, if that is known."""
    declaration, fingerprint, current = record.declaration, record.fingerprint, record.usability
    verdicts = sorted(record.verdicts, key=lambda one: (one.validated_fingerprint != fingerprint, one.depth != "deep"))
    deciding = verdicts[0] if record.verdict else None
    problem, shown, newest = problem_of(record), record.latest or record.deferred, record.deferred or record.latest
    contents = record.contents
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
        message=complaint(record) if problem else None,
        since=record.since,
        reachability=_last_probe(record, unwatched_s),
        verdicts=tuple(verdicts),
        triple_count=deciding.triple_count if deciding else None,
        warnings=warnings_of(record),
        remedy=remedy_for(_fault(record) or _trouble(shown), declaration, shown),
        format=format_of(record),
        record_count=deciding.record_count if deciding else None,
        final_url=shown.final_url if shown else None,
        iris=declaration.iris,
        note=newest.note if newest else None,
        title=declaration.title,
        columns=contents.columns if contents else (),
        updated_at=contents.first_seen if contents and contents.is_update else None,
    )


def format_of(record: Record) -> str | None:
    """The media type that it is read as, or else is declared to have."""
    return (record.last_ok and record.last_ok.syntax) or record.declaration.declared_type


def is_failing(record: Record) -> bool:
    """It fails, and is still within grace."""
    return record.failures > 0 and record.reachable and record.latest is not None and not record.is_excused


def outcome_of(record: Record) -> Outcome | None:
    """An inconclusive outcome shows only while nothing else is known."""
    if _has_excused_fault(record):
        return "not-checked"
    shown = record.latest or record.deferred
    return shown.outcome if shown else None


def problem_of(record: Record) -> str | None:
    """Why it is unusable, in one word: the probe's outcome or the verdict's reason."""
    return None if record.is_excused else _fault(record)


def _fault(record: Record) -> str | None:
    if record.latest is None:
        return None
    if not record.reachable:
        return record.latest.outcome
    verdict = record.verdict
    return verdict.reason if verdict else None


def _has_excused_fault(record: Record) -> bool:
    return record.is_excused and record.latest is not None and record.usability is None


def _trouble(seen: Observation | None) -> str | None:
    if seen is None:
        return None
    return seen.warnings[0].code if seen.outcome == "not-checked" and seen.warnings else seen.outcome


def _last_probe(record: Record, unwatched_s: float | None) -> LastProbe | None:
    shown, time, outcome = record.latest or record.deferred, record.checked_at or record.deferred_at, outcome_of(record)
    if shown is None or time is None or outcome is None:
        return None
    in_grace_since = record.failing_since if record.reachable and record.latest else None
    grace_s = record.grace_s + (0 if unwatched_s is None else unwatched_s - record.unwatched_counted_s)
    return LastProbe(
        reachable=record.reachable and record.latest is not None,
        outcome=outcome,
        status_code=shown.status_code,
        message=complaint(record) if _has_excused_fault(record) else shown.message,
        fingerprint=record.fingerprint,
        checked_at=time,
        failing_since=record.failing_since,
        grace_ends_at=in_grace_since and in_grace_since + timedelta(seconds=grace_s),
        evidence=record.last_ok.evidence if record.last_ok and shown.outcome == "ok" else shown.evidence,
        not_observed_since=record.unobserved_since,
        remedy=remedy_for(shown.outcome, record.declaration, shown) if in_grace_since else None,
    )


def warnings_of(record: Record) -> tuple[Notice, ...]:
    verdict, warnings = record.verdict, list(record.declaration.warnings)
    if _has_excused_fault(record):
        found = f"The policy excuses this fault ({_fault(record)}). {complaint(record) or ''}"
        warnings.append(Notice(code=EXCUSED, message=found.strip()))
    if record.latest:
        deep = record.deep_warnings if verdict and verdict.depth == "deep" else ()
        # The deep parse saw more: it may have judged what the shallow one could not, and counted what that noticed.
        superseded = {warning.code for warning in deep} | ({_NOT_JUDGED} if verdict else set())
        warnings += [one for one in record.latest.warnings if one.code not in superseded]
        warnings += deep
    if deferred := record.deferred:
        has_reason = deferred.outcome == "not-checked" and deferred.warnings
        warnings += deferred.warnings if has_reason else [Notice(code=deferred.outcome, message=deferred.message or "")]
    if record.aborted is not None and record.reachable:
        warnings.append(
            Notice(code="deep-aborted", message=f"The deep parse gave no verdict. {record.aborted.aborted}")
        )
    if record.awaits_deep and record.latest and _fault(record) is None:
        warnings.append(Notice(code=AWAITING_PARSE, message=meaning_of(AWAITING_PARSE).cause))
    return tuple(dict.fromkeys((*warnings, *standing_losses(record)))) if warnings or record.contents else ()
