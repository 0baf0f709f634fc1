"""Which of each host's distributions answer, from the events of the log. It does no I/O.

Only distributions that were reachable count. A link that has long been dead, or that gives a 404, is neither for
nor against its host.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from disthealth.documents import Outcome, Status
from disthealth_core.messages.events import Event, Outage, Probed, Registered, Resumed, WentOffline, Withdrawn
from disthealth_core.messages.observations import Observation
from disthealth_core.urls import host_of

HOST_FAILURES: frozenset[Outcome] = frozenset({"network-error", "server-error"})


@dataclass
class HostSample:
    """What probes of one host have shown since some moment."""

    # Of the distributions that were up at that moment.
    fell: int = 0
    held: set[str] = field(default_factory=set)
    # Failed probes, also of those that were down already; and how many of the down ones came back.
    failures: int = 0
    recovered: int = 0
    # Whether the host answered at each distribution's latest probe. None when the probe did not tell.
    answers: dict[str, bool | None] = field(default_factory=dict)
    longest_fall: int = 0


@dataclass(eq=False)
class Host:
    name: str
    up: set[str] = field(default_factory=set)
    # They were up, and now give no answer or a 5xx. With the Unix time of the first failure.
    down: dict[str, float] = field(default_factory=dict)
    last_failure: Observation | None = None
    failed_at: float = 0.0
    # Distributions that went down since this was last set to 0, and how many did so with no answer between.
    falls: int = 0
    falls_in_a_row: int = 0
    samples: list[HostSample] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.up) + len(self.down)

    def hear(self, distribution: str, seen: Observation, time: float) -> None:
        if seen.is_off_limits or (seen.excused and seen.is_failure):
            self._answered(distribution, None)
            self.forget(distribution)
        elif seen.outcome in HOST_FAILURES:
            self._failed(distribution, seen, time)
        elif seen.outcome == "ok":
            self._succeeded(distribution)
        elif seen.outcome == "not-checked":
            self._answered(distribution, None)
        else:
            self._answered(distribution, True)
            if seen.outcome != "rate-limited":
                self.forget(distribution)

    def forget(self, distribution: str) -> None:
        self.up.discard(distribution)
        self.down.pop(distribution, None)

    def forget_dead_links(self, memory_s: float) -> None:
        self.down = {key: since for key, since in self.down.items() if self.failed_at - since <= memory_s}

    def presume_well(self) -> None:
        """The host answers, so failures that no probe has repeated yet are out of date."""
        self.up.update(self.down)
        self.down, self.falls, self.falls_in_a_row = {}, 0, 0

    def _failed(self, distribution: str, seen: Observation, time: float) -> None:
        self._answered(distribution, False)
        if is_fall := distribution in self.up:
            self.up.remove(distribution)
            self.down[distribution] = time
            self.falls, self.falls_in_a_row = self.falls + 1, self.falls_in_a_row + 1
        elif distribution not in self.down:
            return
        self.last_failure, self.failed_at = seen, time
        for sample in self.samples:
            sample.failures += 1
            if is_fall:
                sample.fell += 1
                sample.held.discard(distribution)
                sample.longest_fall = max(sample.longest_fall, self.falls_in_a_row)

    def _succeeded(self, distribution: str) -> None:
        was_down = self.down.pop(distribution, None) is not None
        self.up.add(distribution)
        self.falls_in_a_row = 0
        for sample in self.samples:
            sample.answers[distribution] = True
            sample.held.add(distribution)
            sample.recovered += was_down

    def _answered(self, distribution: str, answer: bool | None) -> None:
        for sample in self.samples:
            sample.answers[distribution] = answer


class _Place(NamedTuple):
    host: Host
    sources: frozenset[str]


class Hosts:
    def __init__(self) -> None:
        self.by_name: dict[str, Host] = {}
        # Our own outage, while it lasts.
        self.outage: Outage | None = None
        self._places: dict[str, _Place] = {}
        # Most distributions share their host and sources with many others.
        self._place = lru_cache(maxsize=1024)(_Place)

    def start_from(self, status: Status, now: float, memory_s: float, opened_at: Mapping[str, float]) -> None:
        """Take a distribution as the rollup has it, in place of its past. `opened_at` has the open incidents' hosts."""
        host, probe = self._host_at(status.url), status.reachability
        self._places[status.id] = self._place(host, frozenset(status.sources))
        if probe is None:
            return
        if probe.outcome == "ok":
            host.up.add(status.id)
        elif probe.outcome in HOST_FAILURES and probe.failing_since and status.label != "unchecked":
            since = probe.failing_since.timestamp()
            # Once grace is over, only a fingerprint, a verdict or an incident shows that it ever was reachable.
            was_reachable = bool(probe.fingerprint or status.verdicts) or host.name in opened_at
            if probe.reachable or (was_reachable and opened_at.get(host.name, now) - since <= memory_s):
                host.down[status.id] = since
                host.last_failure = Observation(outcome=probe.outcome, message=probe.message)
                host.failed_at = max(host.failed_at, probe.checked_at.timestamp())

    def apply(self, event: Event) -> Host | None:
        """Gives the host that the event is about."""
        place = self._places.get(event.subject)
        if isinstance(event, Probed) and place:
            place.host.hear(event.subject, event.data.observation, event.time.timestamp())
        elif isinstance(event, Registered):
            sources = place.sources if place else frozenset()
            self._places[event.subject] = self._place(self._host_at(event.data.url), sources | {event.data.source})
        elif isinstance(event, Withdrawn) and place:
            if sources := place.sources - {event.data.source}:
                self._places[event.subject] = self._place(place.host, sources)
            else:
                del self._places[event.subject]
                place.host.forget(event.subject)
        elif isinstance(event, WentOffline):
            self.outage = event.data
        elif isinstance(event, Resumed):
            self.outage = None
        return place.host if place else None

    def _host_at(self, url: str) -> Host:
        name = host_of(url)
        return self.by_name.get(name) or self.by_name.setdefault(name, Host(name))
