"""What scheduling needs to know of one distribution, and how an event changes that.

What an event means for verdicts and grace is left to the fold, so the scheduler cannot disagree with
the rollup. Times are seconds on the scheduler's own clock, which is never set.
"""

from datetime import datetime
from enum import IntEnum
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Outcome
from disthealth_core.formats import HTML, MAP_SERVICES
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ImportReport, Probed, ProbeReport
from disthealth_core.messages.observations import Observation
from disthealth_core.urls import host_of
from disthealth_rollup.fold import format3
from disthealth_rollup.fold.record import Record, after_registration

# The probe answers `invalid-url` from these warnings of the catalogue.
_URL_WARNINGS = ("no-url", "bad-url")
HOST_FAILURES: frozenset[Outcome] = frozenset({"network-error", "server-error"})
UP = 0.0


class Reparse(IntEnum):
    """Something other than its own probes says that an export has changed."""

    NO = 0
    AFTER_COOLDOWN = 1
    AT_ONCE = 2


class Plan(Struct, frozen=True, kw_only=True, gc=False, array_like=True):
    # Without datasets, messages and evidence.
    record: Record
    host: str
    # The host that its redirects last ended at, if that is another.
    final_host: str | None = None

    # The last probe, or the last download that served as one; and the last that was no download.
    probed_at: float | None = None
    really_probed_at: float = 0.0
    # Probes since the start of the file was read.
    unread_probes: int = 0
    # Probes in a row that ended in "not yet".
    postponements: int = 0
    # When it was last logged as not requested, because of its host's pause. A probe clears this.
    passed_over_at: float | None = None
    # UP while it is reachable, and then the time from which it gave no answer or a 5xx.
    # None when it says nothing about its host: it never was reachable, or it fails in another way.
    down_since: float | None = None

    # The last attempt at a deep parse, and the last that gave a verdict on the current file.
    imported_at: float | None = None
    parsed_at: float | None = None
    # That attempt has ended, and is not in the log yet.
    awaits_report: bool = False
    # A probe has found a version that no download has tried yet.
    has_new_version: bool = False
    # Two requests in a row have got the same version. A file that differs at each request never shows that.
    is_steady: bool = True

    # Stands for its dataset and its host. The exports that share it are siblings, and take turns.
    dataset: int | None = None
    # Its number among them, and the intervals from one of its turns to the next.
    turn: int | None = None
    period: int = 1
    # It is to be seen out of turn, at `called_at`. That time stays, to space such calls.
    is_called: bool = False
    called_at: float | None = None
    reparse: Reparse = Reparse.NO
    # The last request found other data than the one before it.
    has_changed: bool = False

    probe_due: float = 0.0
    import_due: float | None = None

    @property
    def hosts(self) -> tuple[str, ...]:
        """Every host that a request for it loads. The last is the one that really answers."""
        return (self.host, self.final_host) if self.final_host else (self.host,)

    @property
    def newest(self) -> Observation | None:
        return self.record.deferred or self.record.latest

    @property
    def takes_turns(self) -> bool:
        """A service and a web page have no date either, but they break on their own, and cost their host little."""
        if self.dataset is None or not self.record.is_export:
            return False
        declared = self.record.declaration
        is_service = declared.kind == "sparql" or declared.via == "dcat:endpointURL"
        return not (is_service or declared.landing or declared.declared_type in (HTML, *MAP_SERVICES))


def registered(plan: Plan | None, distribution: str, declared: Declaration, at: float) -> Plan:
    needed, host = _needed_of(declared), host_of(declared.url)
    if plan is None:
        record = after_registration(None, distribution, needed)
        return Plan(record=record, host=host, dataset=_dataset_of(declared, host))
    record = after_registration(plan.record, distribution, needed)
    dataset = _dataset_of(declared, host) if record.declarations[0].source == declared.source else plan.dataset
    if dataset != plan.dataset:
        plan = replace(plan, dataset=dataset, turn=None)
    if not _has_new_dates(plan, record):
        return replace(plan, record=record)
    if not plan.record.redeclared and _differ_only_in_dates(plan.record, distribution, needed):
        # The download that follows sees all that a probe would.
        record = replace(record, redeclared=False)
    return replace(plan, record=record, reparse=Reparse.AT_ONCE, is_called=True, called_at=at)


def succeeded(predecessor: Plan, distribution: str, declared: Declaration) -> Plan:
    """The same distribution under a new URL, which needs a probe and nothing else."""
    record, host = format3.successor_of(predecessor.record, distribution, _needed_of(declared)), host_of(declared.url)
    dataset = _dataset_of(declared, host)
    return replace(
        predecessor,
        record=record,
        host=host,
        final_host=predecessor.final_host if host == predecessor.host else None,
        probed_at=None,
        down_since=predecessor.down_since if host == predecessor.host else None,
        passed_over_at=None,
        dataset=dataset,
        turn=predecessor.turn if dataset == predecessor.dataset else None,
        reparse=Reparse.AT_ONCE if _has_new_dates(predecessor, record) else predecessor.reparse,
    )


def probed(plan: Plan, report: ProbeReport, time: datetime, unwatched_s: float, at: float) -> Plan:
    """`time` is the event's own, and `at` the same moment on the scheduler's clock."""
    seen, before = report.observation, plan.record.last_ok
    if seen.message or seen.evidence:
        report = replace(report, observation=replace(seen, message=None, evidence=None))
    final_host = host_of(seen.final_url) if seen.final_url else None if seen.status_code else plan.final_host
    is_ok = seen.outcome == "ok"
    has_changed = is_ok and before is not None and _has_other_start(before, seen)
    is_new = has_changed or (is_ok and (before is None or before.fingerprint != seen.fingerprint))
    return replace(
        plan,
        record=format3.after_probe(plan.record, time, report, report.grace_s, unwatched_s),
        final_host=None if final_host == plan.host else final_host,
        probed_at=at,
        really_probed_at=at,
        unread_probes=0 if seen.start_digest else plan.unread_probes + 1,
        postponements=plan.postponements + 1 if _says_not_yet(seen) else 0,
        passed_over_at=None,
        down_since=UP if is_ok else _down_since(plan.down_since, seen, at),
        has_new_version=plan.has_new_version or is_new,
        is_steady=plan.is_steady or (is_ok and not is_new),
        # After a 429 it has still to be seen, and what it shows then is no news to its siblings.
        is_called=plan.is_called and not (is_ok or seen.is_failure),
        has_changed=has_changed,
    )


def is_without_request(event: Probed) -> bool:
    """A probe's event names the probe as its source, also when the scheduler logs it."""
    return event.source == "/disthealth/scheduler"


def passed_over(plan: Plan, report: ProbeReport, time: datetime, unwatched_s: float, at: float) -> Plan:
    """No request was made, so it is as due as it was."""
    record = format3.after_probe(plan.record, time, report, report.grace_s, unwatched_s)
    return replace(plan, record=replace(record, redeclared=plan.record.redeclared), passed_over_at=at)


def imported(plan: Plan, report: ImportReport, time: datetime, at: float) -> Plan:
    before, verdict = plan.record, report.verdict
    record = format3.after_import(before, time, replace(report, warnings=(), columns=None))
    # The fold passes over an outside importer's word on another version.
    if record.imported_at != time:
        return replace(plan, record=record, parsed_at=at if plan.parsed_at is None else plan.parsed_at)
    plan = replace(plan, record=record, imported_at=at, awaits_report=False)
    if verdict is None:
        return replace(plan, has_new_version=False, is_steady=False, reparse=min(plan.reparse, Reparse.AFTER_COOLDOWN))
    if record.checked_at != before.checked_at:
        # The fold took the download for a probe. A change that the probe before it has found is no second change.
        has_changed = plan.has_changed if plan.has_new_version else _has_other_data(before, record)
        plan = replace(plan, probed_at=at, has_changed=has_changed, is_called=False)
    return replace(
        plan,
        parsed_at=at,
        reparse=Reparse.NO,
        has_new_version=record.awaits_deep,
        is_steady=verdict.validated_fingerprint == before.fingerprint or (plan.is_steady and not plan.has_new_version),
    )


def called(plan: Plan, at: float, interval_s: float, *, for_new_data: bool) -> Plan:
    """A sibling has failed or changed. However often that happens, this one follows at most once in an interval."""
    if not plan.is_called:
        called_at = at if plan.called_at is None else max(at, plan.called_at + interval_s)
        plan = replace(plan, is_called=True, called_at=called_at)
    return replace(plan, reparse=max(plan.reparse, Reparse.AFTER_COOLDOWN)) if for_new_data else plan


def _needed_of(declared: Declaration) -> Declaration:
    warnings = tuple(one for one in declared.warnings if one.code in _URL_WARNINGS) if declared.warnings else ()
    return replace(
        declared, datasets=(), iris=(), described_at=(), title=None, other_titles=(), succeeds=None, warnings=warnings
    )


def _dataset_of(declared: Declaration, host: str) -> int | None:
    names = [one.iri or f"{declared.source} {one.title}" for one in declared.datasets if one.iri or one.title]
    return int.from_bytes(blake2b(f"{host} {min(names)}".encode(), digest_size=7).digest()) if names else None


def _has_new_dates(plan: Plan, record: Record) -> bool:
    """An export has no date of its own, so the catalogue's dates are the only word of a change."""
    if not plan.record.is_export:
        return False
    before, after = plan.record.declaration, record.declaration
    # Earlier releases logged neither a dataset's date nor a file's contents, so after them a first date is no change.
    would_have_a_date = before.dataset_modified is not None or plan.record.contents is not None
    return before.modified != after.modified or (
        would_have_a_date and before.dataset_modified != after.dataset_modified
    )


def _differ_only_in_dates(record: Record, distribution: str, declared: Declaration) -> bool:
    old = next((one for one in record.declarations if one.source == declared.source), None)
    undone = old and replace(declared, modified=old.modified, size=old.size)
    return undone is not None and not after_registration(record, distribution, undone).redeclared


def _down_since(before: float | None, seen: Observation, at: float) -> float | None:
    if before is None or seen.is_off_limits or (seen.excused and seen.is_failure):
        return None
    if seen.outcome in HOST_FAILURES:
        return before or at
    return None if seen.is_failure else before


def _has_other_start(before: Observation, seen: Observation) -> bool:
    if before.start_digest and seen.start_digest:
        return before.start_digest != seen.start_digest
    return before.fingerprint != seen.fingerprint


def _has_other_data(before: Record, after: Record) -> bool:
    old, new = before.verdict_on_bytes, after.verdict_on_bytes
    if old and new and old.valid != new.valid:
        return True
    if before.contents and after.contents:
        return before.contents.digest != after.contents.digest
    return before.fingerprint != after.fingerprint


def _says_not_yet(seen: Observation) -> bool:
    return seen.reason in ("not-ready", "own-trouble")
