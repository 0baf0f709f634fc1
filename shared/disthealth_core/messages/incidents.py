"""An incident is one trouble with one cause, however many distributions it touches. Its JSON is public."""

from typing import Annotated, Literal

from msgspec import Meta

from disthealth.documents import Outcome, Time
from disthealth.rule import Value

# A host that is down; our own network outage; a source that fails or is in doubt; storage that is nearly full;
# a monitor that makes no progress.
IncidentKind = Literal["host", "offline", "source", "storage", "stalled"]
IncidentPhase = Literal["opened", "updated", "closed"]


class Incident(Value, frozen=True, kw_only=True, omit_defaults=False):
    """One trouble with one cause. It is open while `closedAt` is null."""

    id: Annotated[str, Meta(description="A number that is higher for each later incident.")]
    kind: IncidentKind
    host: Annotated[str | None, Meta(description="For a host: its name and port, as in the summary.")] = None
    source: Annotated[str | None, Meta(description="For a source: its location.")] = None
    outcome: Annotated[Outcome | None, Meta(description="For a host or our own outage: how probes end.")] = None
    affected: Annotated[int, Meta(description="How many distributions it touches.")] = 0
    message: Annotated[str, Meta(description="What went wrong, for people.")]
    opened_at: Time
    closed_at: Time | None = None
    resolution: Annotated[str | None, Meta(description="Why it closed, if not because the trouble ended.")] = None


class IncidentEvent(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A CloudEvent: an incident opened, grew or shrank, or closed. `subject` is the incident's id."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/disthealth/notifier"
    subject: str
    time: Time
    type: Literal["disthealth.incident.opened.v1", "disthealth.incident.updated.v1", "disthealth.incident.closed.v1"]
    data: Incident

    @property
    def phase(self) -> str:
        return self.type.split(".")[2]


class Incidents(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Newest first. Pass `next` as the cursor to get the older ones."""

    items: list[Incident]
    next: str | None = None
