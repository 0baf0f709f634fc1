"""Streams and subjects. Those of EVENTS, CHANGES, UPDATES, IMPORTS and INCIDENTS are public."""

from typing import Literal

from disthealth.documents import Update
from disthealth_core.messages.events import Event, Published

EVENTS = "DISTHEALTH_EVENTS"
CHANGES = "DISTHEALTH_CHANGES"
UPDATES = "DISTHEALTH_UPDATES"
IMPORTS = "DISTHEALTH_IMPORTS"
OWN_IMPORTS = "DISTHEALTH_OWN_IMPORTS"
INCIDENTS = "DISTHEALTH_INCIDENTS"
JOBS = "DISTHEALTH_JOBS"
SET_ASIDE = "DISTHEALTH_SET_ASIDE"
# It holds nothing, and is there for as long as an erasure is replacing the other streams.
ERASING = "DISTHEALTH_ERASING"
RECORDS_BUCKET = "DISTHEALTH"
# What the fold publishes, by the name that an export gives each.
Output = Literal["changes", "updates"]
OUTPUTS: dict[Output, str] = {"changes": CHANGES, "updates": UPDATES}

EVENT = "disthealth.event"
USABILITY = "disthealth.usability"
UPDATE = "disthealth.update"
IMPORT_OUTCOME = "disthealth.import.outcome"
OWN_OUTCOME = "disthealth.import.own"
INCIDENT = "disthealth.incident"
MONITOR = f"{EVENT}.monitor.log"
GAP = f"{EVENT}.gap.log"

JOB = "disthealth.job"
PROBE_JOB = f"{JOB}.probe"
IMPORT_JOB = f"{JOB}.import"
ASIDE = "disthealth.aside"
LEASE = "disthealth.lease"
HEARTBEAT = "disthealth.pulse"
HEALTH = "disthealth.health"
QUERY = "disthealth.query"
RECHECK = "disthealth.recheck"
SOURCES = "disthealth.sources"
# Unlike the subject that it extends, it is closed to clients without credentials.
PUSH = f"{SOURCES}.push"
FAILURE = "disthealth.failure"
NEXT_CHECK = "disthealth.next-check"
FINDINGS = "disthealth.findings"
# Before the subject of each message that a public stream has stored. Clients without credentials hear these copies.
REPUBLISHED = "disthealth.stored"

# A restored message keeps the time at which it was first stored, in nanoseconds.
STORED_HEADER = "Disthealth-Stored"
# On the first restored event: the position at which the log will be whole.
RESTORING_HEADER = "Disthealth-Restoring"


def lease_stream(role: str) -> str:
    return f"DISTHEALTH_LEASE_{role.upper()}"


def is_ours(stream: str) -> bool:
    return stream.removeprefix("KV_").partition("_")[0] == "DISTHEALTH"


def event_subject(event: Event) -> str:
    return f"{EVENT}.{event.kind}.{event.subject}"


def erased_subject(stream: str) -> str:
    """Of what takes the place of an erased change or update. It is outside the subjects that subscribers ask for."""
    return f"disthealth.erased.{stream.removeprefix('DISTHEALTH_').lower()}"


def output_of(published: Published) -> Output:
    return "updates" if isinstance(published, Update) else "changes"


def published_subject(change: Published) -> str:
    if isinstance(change, Update):
        return f"{UPDATE}.{change.subject}"
    current = change.data.current
    return f"{USABILITY}.{current.state if current else 'withdrawn'}.{change.subject}"
