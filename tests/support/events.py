"""Events made up for tests, as the services would publish them."""

from datetime import UTC, datetime, timedelta

from disthealth import ValidityVerdict
from disthealth.documents import Column, Notice
from disthealth_core.bus.log import stamp
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Imported,
    ImportReport,
    Interruption,
    Probed,
    ProbeReport,
    Registered,
    Resumed,
    Withdrawal,
    Withdrawn,
)
from disthealth_core.messages.observations import Observation

NT = "application/n-triples"
START = datetime(2026, 3, 1, tzinfo=UTC)
DAY_S = 86_400


def declaration(url="http://127.0.0.1/dump", **fields):
    return Declaration(**{"source": "/catalog.ttl", "url": url, "kind": "rdf", "media_type": NT, **fields})


def registered(declared, at_s=None):
    return Registered(**_about(declared, at_s), data=declared)


def withdrawn(declared, at_s=None):
    return Withdrawn(**_about(declared, at_s), data=Withdrawal(source=declared.source))


def probed(declared, outcome="ok", *, fingerprint="v1", valid=None, at_s=None, grace_s=7 * DAY_S, job=None, **seen):
    """`valid` gives it a shallow verdict. `at_s` counts from START; without it the time is now."""
    if outcome == "ok":
        syntax = NT if declared.kind == "rdf" else None
        seen = {"status_code": 200, "fingerprint": fingerprint, "syntax": syntax, **seen}
    else:
        seen = {"message": f"It ended in {outcome}.", **seen}
    verdict = None if valid is None else _verdict(valid, fingerprint, "shallow", "Broken on line 2.")
    report = ProbeReport(observation=Observation(outcome=outcome, **seen), verdict=verdict, grace_s=grace_s, job=job)
    return Probed(**_about(declared, at_s), data=report)


def not_checked(declared, code, **more):
    return probed(declared, "not-checked", warnings=(Notice(code=code, message=f"It met {code}."),), **more)


def resumed(cause, since_s, at_s):
    since, time = (START + timedelta(seconds=seconds) for seconds in (since_s, at_s))
    return Resumed(**stamp("test") | {"time": time}, subject=WHOLE_LOG, data=Interruption(cause=cause, since=since))


def imported(declared, *, fingerprint="v1", valid=True, at_s=None, message="Broken on line 9.", **more):
    """With `valid` None, the import was aborted."""
    if valid is None:
        report = ImportReport(aborted="The download broke off.", **more)
    else:
        report = ImportReport(
            verdict=_verdict(valid, fingerprint, "deep", message), triple_count=12 if valid else None, **more
        )
    return Imported(**_about(declared, at_s), data=report)


def parsed(declared, rows, columns="id", *, digest, fingerprint="v1", at_s=None):
    """Our own deep parse of a valid table."""
    report = ImportReport(
        verdict=_verdict(True, fingerprint, "deep", None),
        record_count=rows,
        job="ours",
        digest=digest,
        columns=tuple(Column(name=name, type="string") for name in columns.split()),
    )
    return Imported(**_about(declared, at_s), data=report)


def _verdict(valid, fingerprint, depth, message):
    fault = {} if valid else {"reason": "parse-error", "message": message}
    return ValidityVerdict(valid=valid, validated_fingerprint=fingerprint, depth=depth, **fault)


def _about(declared, at_s):
    return {**stamp("test"), "subject": declared.id} | (
        {} if at_s is None else {"time": START + timedelta(seconds=at_s)}
    )
