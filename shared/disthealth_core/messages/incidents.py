"""An incident is one trouble with one cause, however many distributions it touches. Its JSON is public."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from disthealth.documents import Outcome, Time
from disthealth.rule import Value
from disthealth_core.backoff import backoff_s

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


@dataclass(frozen=True)
class Timing:
    """How long the monitor waits before it believes that a trouble is there, or is over."""

    interval_s: float
    grace_s: float
    # No trouble is taken to be over sooner than this, however short the interval.
    least_step_s: float = 4.0

    @property
    def step_s(self) -> float:
        """Between the checks that show a trouble to be over: three minutes at a daily interval."""
        return min(max(self.interval_s / 480, self.least_step_s), 300.0)

    @property
    def longest_step_s(self) -> float:
        """An hour at a daily interval, which is when the scheduler first tries a failing distribution again."""
        return max(self.interval_s / 24, self.step_s)

    @property
    def memory_s(self) -> float:
        """A distribution that has failed for longer is a dead link, and says nothing new about its host."""
        return max(self.grace_s, 2 * self.interval_s, 600.0)

    def patience_s(self, pause_s: float) -> float:
        """The wait for probes that were asked for. A host may have a slow pace, or have asked for a pause."""
        return max(self.longest_step_s, 60.0) + max(pause_s, 0.0)

    def step_after(self, relapses: int) -> float:
        """A host that has come back and failed again must stay well for longer."""
        return backoff_s(relapses + 1, self.step_s, self.longest_step_s)

    def wait_while_down(self, down_for_s: float) -> float:
        """A host that has been down for a month is asked four times a day, and not every few minutes."""
        return max(min(down_for_s / 8, self.interval_s / 4), self.step_s)
