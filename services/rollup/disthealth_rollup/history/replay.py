"""The state at a past moment, recomputed from the log, and the events that explain it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from disthealth.documents import Change, Status, Time, Verdict
from disthealth.rule import ValidityVerdict, Value
from disthealth_core.bus import names
from disthealth_core.bus.follow import read
from disthealth_core.bus.log import Entry, moment, nanoseconds
from disthealth_core.formats import Format
from disthealth_core.messages.events import (
    WHOLE_LOG,
    Event,
    Imported,
    Probed,
    Published,
    Registered,
    Resumed,
    Undecodable,
    Withdrawn,
    decode_event,
    remains_of,
)
from disthealth_core.messages.filters import dataset_key, spellings_of
from disthealth_core.urls import url_key
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history.log import LiveLog, Log
from disthealth_rollup.views.data_warnings import overdue_among, with_overdue
from disthealth_rollup.views.status import status_of

_LATEST_PROBE, _FIRST_FAILURE = "the latest probe", "the first failure in a row"
_INTERRUPTIONS = {
    "offline": "The monitor was offline",
    "stopped": "The monitor was stopped",
    "clock": "The clock jumped",
}


class ExplainingEvent(Value, frozen=True, kw_only=True):
    position: int
    stored_at: Time
    # In words: what it says, and why it is listed.
    says: str
    roles: tuple[str, ...]
    event: Event


class Replay:
    """With `url`, it keeps the events about that URL."""

    def __init__(self, at: datetime | None, grace_s: float | None, url: str | None) -> None:
        self.ledger, self._url = Ledger(grace_s=grace_s), spellings_of(url) if url else set()
        self._at = at
        self._until_ns = None if at is None else nanoseconds(at) + 999
        self._events: dict[str, list[tuple[Entry, Event]]] = {}
        self._last_cause: dict[str, int] = {}
        self._interruptions: list[tuple[Entry, Event]] = []

    async def read(self, log: Log, advance: Callable[[int], None], *, to_its_end: bool) -> None:
        """An archive is read to its end even past the moment, to know that it is whole."""
        is_past = False
        async for batch in log.events():
            is_past = is_past or not self._apply(batch)
            advance(len(batch))
            if is_past and not to_its_end:
                return

    async def read_one_url(self, log: LiveLog, advance: Callable[[int], None]) -> None:
        """The broker can pick events by their subject, so this reads the registrations, and then only what it needs."""
        end, declared = await log.position_at(self._at) if self._at else log.extent.events, []
        async for batch in read(log.bus, names.EVENTS, until=end, subject=f"{names.EVENT}.{Registered.kind}.*"):
            declared += [_Link.of(one) for entry in batch if isinstance(one := _kept(entry), Registered)]
            advance(len(batch))
        entries: list[Entry] = []
        for subject in {WHOLE_LOG, *_needed_for(self._url, declared)}:
            async for batch in read(log.bus, names.EVENTS, until=end, subject=f"{names.EVENT}.*.{subject}"):
                entries += batch
        self._apply(sorted(entries, key=lambda entry: entry.position))
        self.ledger.position = end

    def statuses(self) -> Iterator[Status]:
        records = self.ledger.records.values()
        overdue = overdue_among(records)
        chosen = (one for one in records if not self._url or url_key(one.declarations[0].url) in self._url)
        in_order = sorted(chosen, key=lambda record: (record.declarations[0].url, record.id))
        return (with_overdue(status_of(record, self.ledger.unwatched_s), overdue) for record in in_order)

    def evidence(self) -> list[ExplainingEvent]:
        found = [one for distribution in self._events for one in self._evidence_for(distribution)]
        return sorted(found, key=lambda one: one.position)

    def _apply(self, batch: list[Entry]) -> bool:
        apply, until_ns, url, followed = self.ledger.apply, self._until_ns, self._url, self._events
        for entry in batch:
            if until_ns is not None and entry.stored_ns > until_ns:
                return False
            event = decode_event(entry.payload)
            changes = apply(entry.position, event)
            # Nearly every event is a probe of another URL that changes nothing.
            if url and (changes or not isinstance(event, Probed) or event.subject in followed):
                self._keep(entry, remains_of(event), changes)
        return True

    def _keep(self, entry: Entry, event: Event | Undecodable, changes: Sequence[Published]) -> None:
        if isinstance(event, Undecodable):
            return
        if isinstance(event, Resumed):
            self._interruptions.append((entry, event))
        elif isinstance(event, Registered) and url_key(event.data.url) in self._url:
            self._events.setdefault(event.subject, [])
        for change in changes:
            if isinstance(change, Change) and change.subject in self._events:
                self._last_cause[change.subject] = entry.position
                if change.subject != event.subject:
                    self._events[change.subject].append((entry, event))
        if event.subject in self._events:
            self._events[event.subject].append((entry, event))

    def _evidence_for(self, distribution: str) -> list[ExplainingEvent]:
        record, events = self.ledger.records.get(distribution), self._events[distribution]
        verdict = record.verdict if record else None
        latest: dict[str, int] = {}
        for entry, event in events:
            if isinstance(event, Registered | Withdrawn):
                latest[f"the last word of {event.data.source}"] = entry.position
            elif isinstance(event, Probed):
                latest[_LATEST_PROBE] = entry.position
                if record and event.time == record.failing_since:
                    latest[_FIRST_FAILURE] = entry.position
            if (
                isinstance(event, Probed | Imported)
                and isinstance(verdict, Verdict)
                and event.time == verdict.judged_at
            ):
                latest["the verdict that counts"] = entry.position
        if distribution in self._last_cause:
            latest["the cause of the last change"] = self._last_cause[distribution]
        found = [
            _evidence(entry, event, roles)
            for entry, event in events
            if (roles := tuple(role for role, position in latest.items() if position == entry.position))
        ]
        if first_failure := latest.get(_FIRST_FAILURE):
            since = (pair for pair in self._interruptions if first_failure < pair[0].position < latest[_LATEST_PROBE])
            found += (_evidence(entry, event, ("not counted as grace",)) for entry, event in since)
        return found


class _Link(NamedTuple):
    """What a registration ties a distribution to."""

    id: str
    url_key: str
    predecessor: str | None
    # Whether these are overdue depends on all their files.
    datasets: tuple[str | None, ...]

    @classmethod
    def of(cls, event: Registered) -> "_Link":
        due = tuple(dataset_key(one) for one in event.data.datasets if one.frequency_days)
        return cls(event.subject, url_key(event.data.url), event.data.succeeds, due)


def _needed_for(url_keys: set[str], links: list[_Link]) -> set[str]:
    needed = {link.id for link in links if link.url_key in url_keys}
    datasets = {key for link in links if link.id in needed for key in link.datasets}
    needed |= {link.id for link in links if not datasets.isdisjoint(link.datasets)}
    for link in reversed(links):
        if link.predecessor and link.id in needed:
            needed.add(link.predecessor)
    return needed


def _kept(entry: Entry) -> Event | Undecodable:
    return remains_of(decode_event(entry.payload))


def _evidence(entry: Entry, event: Event, roles: tuple[str, ...]) -> ExplainingEvent:
    return ExplainingEvent(
        position=entry.position, stored_at=moment(entry.stored_ns), says=_says(event), roles=roles, event=event
    )


def _says(event: Event) -> str:
    if isinstance(event, Registered):
        return f"Declared as {str(Format(event.data.declared_type, event.data.compression)) or event.data.kind}."
    if isinstance(event, Withdrawn):
        return "Withdrawn."
    if isinstance(event, Probed):
        seen = event.data.observation
        return f"Probed: {seen.outcome}. {seen.message or ''}{_verdict_words(event.data.verdict)}".strip()
    if isinstance(event, Imported):
        found = _verdict_words(event.data.verdict) or f"The deep parse was aborted. {event.data.aborted}"
        return found if event.data.job else f"From an outside importer. {found}"
    if isinstance(event, Resumed):
        since, until = (f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z" for time in (event.data.since, event.time))
        return f"{_INTERRUPTIONS[event.data.cause]} from {since} to {until}."
    return "The log was repaired."


def _verdict_words(verdict: ValidityVerdict | None) -> str:
    if verdict is None:
        return ""
    judged = f"{verdict.depth.title()} verdict on {verdict.validated_fingerprint}: {verdict.reason or 'valid'}."
    return f"{judged} {verdict.message or ''}".strip()
