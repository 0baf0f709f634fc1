"""What becomes an incident: the scheduler's findings, a source in trouble, storage that runs out, a stalled monitor.

Each is a condition that holds now or does not. Its incident opens when it has held for a while, and closes when it
has been gone for a while. For a host, the scheduler has done that waiting.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, Bus
from disthealth_core.bus.log import last_position
from disthealth_core.messages.events import encode
from disthealth_core.messages.health import SystemHealth
from disthealth_core.messages.incidents import Incident, IncidentKind, Timing
from disthealth_core.messages.jobs import Findings, OpenIncident
from disthealth_core.messages.sources import Reading, Source
from disthealth_core.records.sources import READINGS
from disthealth_core.text import counted
from disthealth_notifier.incidents.book import IncidentBook, Symptoms, Trouble

# A service that is restarted is back well within this.
STALLED_AFTER_S = 30.0
_TICK_S, _STORING_S, _ASKING_S = 0.25, 3.0, 2.0
# A digest waits at most this long for the probes that may turn its changes into an incident.
_SETTLING_S = 30.0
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


class FindingsWatch:
    """Asks the scheduler which hosts are down, and whether we are offline. Without an answer, nothing changes."""

    def __init__(self, bus: Bus, book: IncidentBook) -> None:
        self._bus, self._book = bus, book
        # The last findings, once they are recorded.
        self._latest: Findings | None = None

    @property
    def is_offline(self) -> bool:
        return bool(self._latest and self._latest.outage)

    async def run(self) -> None:
        while True:
            with suppress(*BUS_ERRORS):
                await self._record(await self._ask())
            await asyncio.sleep(_TICK_S)

    def own_outage(self) -> Present | None:
        if self._latest is None:
            return None
        if self._latest.outage is None:
            return {}
        silent = len(self._latest.outage.silent_hosts)
        hosts = counted(silent, "host") if silent else "The hosts"
        message = f"{hosts} stopped answering at once, so the fault is ours."
        return {Trouble("offline"): Symptoms(message, self._latest.reachable, "network-error")}

    async def settled(self) -> list[Incident]:
        """Every incident, once no host is about to get one for what the log holds now."""
        end, deadline = await last_position(self._bus.patient, names.EVENTS), time.monotonic() + _SETTLING_S
        while time.monotonic() < deadline:
            if self._latest and self._latest.position >= end and not self._latest.is_inquiring:
                break
            await asyncio.sleep(_TICK_S / 4)
        return await self._book.all()

    async def _ask(self) -> Findings:
        now = datetime.now(UTC)
        incidents = {
            one.host: OpenIncident(open_for_s=max((now - one.opened_at).total_seconds(), 0), affected=one.affected)
            for one in self._book.open.values()
            if one.host
        }
        reply = await self._bus.nats.request(names.FINDINGS, encode(incidents), _ASKING_S)
        return msgspec.json.decode(reply.data, type=Findings)

    async def _record(self, findings: Findings) -> None:
        for down in findings.down:
            # An incident keeps the words that it opened with.
            first = self._book.open.get(trouble := Trouble("host", down.host)) or down
            await self._book.report(trouble, Symptoms(first.message, down.affected, first.outcome))
        for host, resolution in findings.well:
            await self._book.close(Trouble("host", host), resolution)
        self._latest = findings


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
        elif doubt := reading.shrinkage:
            message = (
                f"It suddenly lacks {counted(doubt.missing, 'distribution')}. "
                f"They are withdrawn only when {doubt.readings_needed} readings in a row agree."
            )
            yield reading, trouble, Symptoms(message, doubt.missing)


class SourceWatch:
    """A source that could not be fetched during our own outage is not to blame, until it fails again."""

    def __init__(self, bus: Bus, book: IncidentBook, findings: FindingsWatch, timing: Timing) -> None:
        self._bus, self._book, self._findings = bus, book, findings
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
            elif self._findings.is_offline:
                self._excused.add(reading)
            elif reading not in self._excused:
                unfetched[trouble] = symptoms
        return present | {
            trouble: unfetched[trouble] for trouble in self._unfetched.due(unfetched, {}, time.monotonic())
        }
