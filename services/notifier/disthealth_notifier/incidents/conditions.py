"""The incidents that need no probes: our own outage, a source in trouble, storage that runs out, a stalled monitor.

Each is a condition that holds now or does not. Its incident opens when it has held for a while, and closes when it
has been gone for a while.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from disthealth_core.bus.connection import Bus
from disthealth_core.messages.health import SystemHealth
from disthealth_core.messages.incidents import Incident, IncidentKind
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.sources import READINGS
from disthealth_core.text import counted
from disthealth_notifier.incidents.book import IncidentBook, Symptoms, Trouble
from disthealth_notifier.incidents.following import HostFollower
from disthealth_notifier.incidents.hosts import Hosts
from disthealth_notifier.incidents.timing import Timing

# A service that is restarted is back well within this.
STALLED_AFTER_S = 30.0
_TICK_S, _STORING_S = 0.25, 3.0
# A message may hold figures that change all the time, and each update is stored.
_STEPS_BETWEEN_UPDATES = 15

Present = Mapping[Trouble, Symptoms]


@dataclass
class Debouncer:
    """Decides what to report and what to close. Times are on the monotonic clock."""

    opens_after_s: float
    closes_after_s: float
    # Since when each trouble has been present without an incident, or gone while it has one.
    _present_since: dict[Trouble, float] = field(default_factory=dict)
    _gone_since: dict[Trouble, float] = field(default_factory=dict)

    def due(self, present: Present, recorded: Mapping[Trouble, Incident], now: float) -> list[Trouble]:
        self._present_since = {one: self._present_since.get(one, now) for one in present if one not in recorded}
        self._gone_since = {one: self._gone_since.get(one, now) for one in recorded if one not in present}
        return [
            *(trouble for trouble, since in self._present_since.items() if now - since >= self.opens_after_s),
            *(trouble for trouble, since in self._gone_since.items() if now - since >= self.closes_after_s),
        ]


async def keep_recorded(
    book: IncidentBook,
    timing: Timing,
    kind: IncidentKind,
    look: Callable[[], Present | None],
    opens_after_s: float = 0.0,
) -> None:
    """`look` gives the troubles of one kind that hold now, or None when it cannot tell."""
    debouncer, updated_at = Debouncer(opens_after_s, timing.step_s), time.monotonic()
    while True:
        if (present := look()) is not None:
            recorded = {trouble: incident for trouble, incident in book.open.items() if trouble.kind == kind}
            due = debouncer.due(present, recorded, now := time.monotonic())
            if now - updated_at >= _STEPS_BETWEEN_UPDATES * timing.step_s:
                due, updated_at = [*due, *(recorded.keys() & present.keys())], now
            for trouble in due:
                # A trouble that cannot be stored now must not be announced when it is long over.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STORING_S):
                        await (book.report(trouble, present[trouble]) if trouble in present else book.close(trouble))
        await asyncio.sleep(_TICK_S)


def own_outage(hosts: Hosts | None) -> Present | None:
    if hosts is None:
        return None
    if hosts.outage is None:
        return {}
    silent = len(hosts.outage.silent_hosts)
    message = f"{counted(silent, 'host') if silent else 'The hosts'} stopped answering at once, so the fault is ours."
    return {Trouble("offline"): Symptoms(message, sum(host.size for host in hosts.by_name.values()), "network-error")}


def storage_running_out(health: SystemHealth) -> Present:
    messages = [one.message for one in (*health.faults, *health.warnings) if one.topic in ("disk", "store")]
    return {Trouble("storage"): Symptoms(" ".join(messages))} if messages else {}


def no_progress(health: SystemHealth, *, is_offline: bool) -> Present:
    # While we are offline the scheduler reports trouble, and that has an incident already.
    messages = [one.message for one in health.faults if not (is_offline and one.topic == "service")]
    return {Trouble("stalled"): Symptoms(" ".join(messages))} if messages else {}


def sources_in_trouble(readings: Iterable[Reading]) -> Iterator[tuple[Reading, Trouble, Symptoms]]:
    for reading in readings:
        trouble = Trouble("source", source=reading.location)
        if reading.error:
            yield reading, trouble, Symptoms(reading.error, reading.distributions)
        elif doubt := reading.in_doubt:
            message = (
                f"It suddenly lacks {counted(doubt.missing, 'distribution')}. "
                f"They are withdrawn only when {doubt.readings_needed} readings in a row agree."
            )
            yield reading, trouble, Symptoms(message, doubt.missing)


class SourceWatch:
    """A source that could not be fetched during our own outage is not to blame, until it fails again."""

    def __init__(self, bus: Bus, book: IncidentBook, follower: HostFollower, timing: Timing) -> None:
        self._bus, self._book, self._follower = bus, book, follower
        self._readings: dict[str, Reading] | None = None
        self._excused: set[Reading] = set()
        # The scheduler needs a moment to find that we are offline.
        self._unfetched = Debouncer(timing.step_s, 0.0)

    async def run(self) -> None:
        self._readings = readings = await READINGS.all(self._bus.patient)
        async with aclosing(READINGS.watch(self._bus)) as edits:
            async for key, reading in edits:
                if reading:
                    readings[key] = reading
                else:
                    readings.pop(key, None)

    def look(self) -> Present | None:
        if self._readings is None:
            return None
        found = list(sources_in_trouble(self._readings.values()))
        self._excused &= {reading for reading, _, _ in found}
        present, unfetched = {}, {}
        for reading, trouble, symptoms in found:
            if trouble in self._book.open or not (reading.error and Source(location=reading.location).is_url):
                present[trouble] = symptoms
            elif self._follower.is_offline:
                self._excused.add(reading)
            elif reading not in self._excused:
                unfetched[trouble] = symptoms
        return present | {
            trouble: unfetched[trouble] for trouble in self._unfetched.due(unfetched, {}, time.monotonic())
        }
