"""Streams and subjects. Those of EVENTS, CHANGES, IMPORTS and INCIDENTS are public."""

from disthealth.documents import Change
from disthealth_core.messages.events import Event

EVENTS = "DISTHEALTH_EVENTS"
CHANGES = "DISTHEALTH_CHANGES"
IMPORTS = "DISTHEALTH_IMPORTS"
INCIDENTS = "DISTHEALTH_INCIDENTS"
JOBS = "DISTHEALTH_JOBS"
SET_ASIDE = "DISTHEALTH_SET_ASIDE"
SETTINGS_BUCKET = "DISTHEALTH"

EVENT = "disthealth.event"
USABILITY = "disthealth.usability"
IMPORT_OUTCOME = "disthealth.import.outcome"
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


def change_subject(change: Change) -> str:
    current = change.data.current
    return f"{USABILITY}.{current.state if current else 'withdrawn'}.{change.subject}"
