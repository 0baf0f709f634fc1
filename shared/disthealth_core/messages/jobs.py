"""What the scheduler and the other services tell each other: jobs, heartbeats, rechecks and findings."""

from disthealth.documents import Notice, Outcome
from disthealth.rule import Value
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import ImportReport, Outage

# A job not started in START_S is dropped. A worker out of contact for FENCE_S drops what it runs.
# So a job that no heartbeat has named for LOST_S makes no more requests, and its slot is free.
START_S = 2.0
FENCE_S = 5.0
LOST_S = 9.0


class Known(Value, frozen=True, kw_only=True):
    """What earlier probes saw. It spares an unchanged file its download."""

    fingerprint: str | None = None
    etag: str | None = None
    # The start of that version was read lately, so a HEAD that shows the same version is enough.
    judged: bool = False
    # What that read found, for such a HEAD to repeat.
    syntax: str | None = None
    shallow_only: bool = False
    warnings: tuple[Notice, ...] = ()
    # The Content-Type, if the bytes overruled it.
    served: str | None = None
    # The file is so small, or its headers say so little, that a GET would follow a HEAD anyway.
    skips_head: bool = False
    # The URL itself has once given something. For a data service, a 404 there then means that it is gone.
    has_answered: bool = False


class Job(Value, frozen=True, kw_only=True):
    """Disposable: the scheduler issues a new one for each that goes unanswered."""

    id: str
    distribution: str
    declaration: Declaration
    # It starts when the job before it in its batch has made its requests, and shares that one's slots.
    follows: bool = False


class ProbeJob(Job, frozen=True, kw_only=True):
    known: Known
    grace_s: float


class ImportJob(Job, frozen=True, kw_only=True):
    syntax: str
    # Of the data as it was last parsed. If it is still the same, the log need not hold its columns again.
    known_digest: str | None = None


class Claim(Value, frozen=True, kw_only=True):
    """A job that a worker is busy with."""

    job: str
    distribution: str
    host: str


class Heartbeat(Value, frozen=True, kw_only=True):
    """Sent every second by each instance of each service."""

    service: str
    instance: str
    # Why it is not doing its work.
    trouble: str | None = None
    # How many jobs a worker runs at once, and those it is running.
    capacity: int = 0
    claims: tuple[Claim, ...] = ()
    # Jobs that it will not start, since the one that they follow was slow or met trouble.
    dropped: tuple[str, ...] = ()
    # From the active scheduler: work that is due and not handed out yet, by the service that will do it.
    backlog: dict[str, int] | None = None
    # The sender's monotonic clock, which `send_heartbeat` fills in. Deadlines for a worker are given on its own clock.
    clock: float = 0.0
    # From a service that follows the log: the last event that it has applied.
    position: int | None = None
    # The trouble is that the broker refuses its writes.
    cannot_store: bool = False


class Recheck(Value, frozen=True, kw_only=True):
    """Asks the active scheduler to probe these distributions now."""

    ids: tuple[str, ...]
    # Start from nothing: read the file's start, and then parse it whole. Otherwise it is an ordinary probe.
    thorough: bool = True


class JobResult(Value, frozen=True, kw_only=True):
    """From the built-in importer, which knows the distribution, to the listener."""

    distribution: str
    report: ImportReport


class OpenIncident(Value, frozen=True, kw_only=True, array_like=True):
    """The notifier asks for the findings with one of these for each host that has an incident."""

    open_for_s: float
    affected: int


class HostDown(Value, frozen=True, kw_only=True):
    host: str
    affected: int
    outcome: Outcome | None
    message: str


class Findings(Value, frozen=True, kw_only=True):
    """Where the active scheduler's view of the hosts differs from their incidents, and whether we are offline."""

    down: tuple[HostDown, ...] = ()
    # Each host that is down no longer, with the reason unless it is that the host works again.
    well: tuple[tuple[str, str | None], ...] = ()
    outage: Outage | None = None
    # How many distributions an outage of our own touches.
    reachable: int = 0
    # The last event that it has applied, and whether it is probing a host that may turn out to be down.
    position: int = 0
    is_inquiring: bool = False
