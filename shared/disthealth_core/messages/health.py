"""Whether the monitor itself is doing its work, and if not, why."""

from typing import Literal

from disthealth.documents import Time
from disthealth.rule import Value

Topic = Literal["broker", "store", "disk", "replicas", "service"]


class Concern(Value, frozen=True, kw_only=True):
    """The message may hold figures that change. The topic stays the same for as long as the concern lasts."""

    topic: Topic
    message: str


class ServiceHealth(Value, frozen=True, kw_only=True):
    service: str
    state: Literal["working", "starting", "failing"]
    instances: int
    trouble: str | None = None


class Space(Value, frozen=True, kw_only=True):
    """The disk of the data folder, or what the broker may store."""

    of: Literal["disk", "store"]
    used_bytes: int
    limit_bytes: int


class SystemHealth(Value, frozen=True, kw_only=True):
    # Why work is not being done, with the deepest cause first.
    faults: tuple[Concern, ...] = ()
    # What will stop the work unless somebody acts.
    warnings: tuple[Concern, ...] = ()
    services: tuple[ServiceHealth, ...] = ()
    failing_since: Time | None = None
    # When the newest event was stored. No answer can be fresher than this.
    last_event_at: Time | None = None
    spaces: tuple[Space, ...] = ()
    # Work that is due and not handed out yet, by the service that will do it.
    backlog: dict[str, int] | None = None

    @property
    def is_working(self) -> bool:
        return not self.faults

    @property
    def cause(self) -> str:
        return " ".join(fault.message for fault in self.faults)
