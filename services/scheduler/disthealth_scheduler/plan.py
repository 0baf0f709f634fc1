"""What scheduling needs to know of one distribution, and how an event changes that.

What an event means for verdicts and grace is left to the fold, so the scheduler cannot disagree with
the rollup. Times are seconds on the scheduler's own clock, which is never set.
"""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ImportReport, Probed, ProbeReport
from disthealth_core.messages.observations import NOT_READY, OWN_TROUBLE, Observation
from disthealth_core.urls import host_of
from disthealth_rollup.fold import format3
from disthealth_rollup.fold.record import Record, after_registration

# The probe answers `invalid-url` from these warnings of the catalogue.
_URL_WARNINGS = ("no-url", "bad-url")


class Plan(Struct, frozen=True, kw_only=True, gc=False, array_like=True):
    # Without datasets, messages and evidence.
    record: Record
    host: str
    # The host that its redirects last ended at, if that is another.
    final_host: str | None = None

    probed_at: float | None = None
    # Probes since the start of the file was read.
    unread_probes: int = 0
    # Probes in a row that ended in "not yet".
    postponements: int = 0
    # The last attempt at a deep parse, and the last that gave a verdict on the current file.
    imported_at: float | None = None
    parsed_at: float | None = None
    # A probe has found a version that no download has tried yet.
    has_new_version: bool = False
    # Two requests in a row have got the same version. A file that differs at each request never shows that.
    is_steady: bool = True
    # When it was last logged as not requested, because of its host's pause. A probe clears this.
    passed_over_at: float | None = None

    probe_due: float = 0.0
    import_due: float | None = None

    @property
    def hosts(self) -> tuple[str, ...]:
        """Every host that a request for it loads. The last is the one that really answers."""
        return (self.host, self.final_host) if self.final_host else (self.host,)

    @property
    def newest(self) -> Observation | None:
        return self.record.deferred or self.record.latest


def registered(plan: Plan | None, distribution: str, declared: Declaration) -> Plan:
    warnings = tuple(warning for warning in declared.warnings if warning.code in _URL_WARNINGS)
    needed = replace(declared, datasets=(), iris=(), described_at=(), warnings=warnings)
    record = after_registration(plan.record if plan else None, distribution, needed)
    return replace(plan, record=record) if plan else Plan(record=record, host=host_of(declared.url))


def probed(plan: Plan, report: ProbeReport, time: datetime, unwatched_s: float, at: float) -> Plan:
    """`time` is the event's own, and `at` the same moment on the scheduler's clock."""
    seen = report.observation
    if seen.message or seen.evidence:
        report = replace(report, observation=replace(seen, message=None, evidence=None))
    final_host = host_of(seen.final_url) if seen.final_url else None if seen.status_code else plan.final_host
    is_ok, is_new = seen.outcome == "ok", seen.outcome == "ok" and _is_other_version(plan.record.last_ok, seen)
    return replace(
        plan,
        record=format3.after_probe(plan.record, time, report, report.grace_s, unwatched_s),
        has_new_version=plan.has_new_version or is_new,
        is_steady=plan.is_steady or (is_ok and not is_new),
        passed_over_at=None,
        final_host=None if final_host == plan.host else final_host,
        probed_at=at,
        unread_probes=0 if seen.start_digest else plan.unread_probes + 1,
        postponements=plan.postponements + 1 if _says_not_yet(seen) else 0,
    )


def is_without_request(event: Probed) -> bool:
    """A probe's event names the probe as its source, also when the scheduler logs it."""
    return event.source == "/disthealth/scheduler"


def passed_over(plan: Plan, report: ProbeReport, time: datetime, unwatched_s: float, at: float) -> Plan:
    """No request was made, so it is as due as it was."""
    record = format3.after_probe(plan.record, time, report, report.grace_s, unwatched_s)
    return replace(plan, record=replace(record, redeclared=plan.record.redeclared), passed_over_at=at)


def imported(plan: Plan, report: ImportReport, time: datetime, at: float) -> Plan:
    record = format3.after_import(plan.record, time, replace(report, warnings=(), columns=None))
    # The fold passes over an outside importer's word on another version.
    counts = record.imported_at == time
    is_parsed = report.verdict is not None and (counts or plan.parsed_at is None)
    if counts:
        got_the_same = report.verdict is not None and report.verdict.validated_fingerprint == plan.record.fingerprint
        plan = replace(plan, is_steady=got_the_same, has_new_version=report.verdict is not None and record.awaits_deep)
    return replace(
        plan,
        record=record,
        imported_at=at if counts else plan.imported_at,
        parsed_at=at if is_parsed else plan.parsed_at,
    )


def _is_other_version(before: Observation | None, seen: Observation) -> bool:
    if before is None or before.fingerprint != seen.fingerprint:
        return True
    return None not in (before.start_digest, seen.start_digest) and before.start_digest != seen.start_digest


def _says_not_yet(seen: Observation) -> bool:
    return seen.outcome == "not-checked" and any(warning.code in (NOT_READY, OWN_TROUBLE) for warning in seen.warnings)
