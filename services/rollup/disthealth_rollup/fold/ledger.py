"""The fold: events in log order give the state and every change, with no clock and no settings.

The rollup, `replay`, `audit` and `repair` all run this. A log is folded by the rules of format 1 up to
its first event of format 2, and by those of format 2 from there on. What the fold gives for a
released format is fixed for good; tests/golden holds it to that.
"""

from collections.abc import Callable, MutableMapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Change, ChangeData, Label
from disthealth.rule import NO_VERDICT, Usability
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import (
    Announced,
    Event,
    Imported,
    ImportReport,
    Probed,
    ProbeReport,
    Registered,
    Repaired,
    Resumed,
    Undecodable,
    Withdrawn,
)
from disthealth_rollup.fold import format1, format2
from disthealth_rollup.fold.record import Record, after_registration, after_withdrawal, compact

_LABELS: dict[str | None, Label] = {
    None: "usable",
    "no-verdict": "reachable",
    "stale-verdict": "changed",
    "invalid": "invalid",
    "unreachable": "unreachable",
}


def label_of(usability: Usability | None) -> Label:
    """Only what was probed has a usability, so no-verdict means reachable."""
    return "unchecked" if usability is None else _LABELS[usability.cause]


class _Rules(NamedTuple):
    confirms: Callable[[Record, ProbeReport], bool]
    after_probe: Callable[[Record, datetime, ProbeReport, float, float], Record]
    after_import: Callable[[Record, datetime, ImportReport], Record]
    complaint: Callable[[Record], str | None]


_RULES = {
    1: _Rules(format1.confirms, format1.after_probe, format1.after_import, format1.complaint),
    2: _Rules(format2.confirms, format2.after_probe, format2.after_import, format2.complaint),
}


class Head(Struct, frozen=True, kw_only=True):
    """All that the fold knows apart from the records. With those, it can go on after `position`."""

    position: int = 0
    sequence: int = 0
    last_change: Change | None = None
    # The format whose rules hold, and the position from which they do.
    logformat: int = 1
    format_since: int = 1
    # All the time so far in which the monitor was not watching.
    unwatched_s: float = 0.0


class Ledger:
    def __init__(
        self,
        records: MutableMapping[str, Record] | None = None,
        head: Head | None = None,
        *,
        grace_s: float | None = None,
    ) -> None:
        """Of `records` it only gets, sets and deletes single keys, so they may be kept in a database.

        `grace_s` overrides the grace recorded in each event, to ask "what if".
        """
        head = head or Head()
        self.records: MutableMapping[str, Record] = {} if records is None else records
        self.position, self.sequence, self.last_change = head.position, head.sequence, head.last_change
        self._logformat, self._format_since, self._unwatched_s = head.logformat, head.format_since, head.unwatched_s
        self._confirms, self._after_probe, self._after_import, self._complaint = _RULES[head.logformat]
        self._grace_s = grace_s

    @property
    def head(self) -> Head:
        return Head(
            position=self.position,
            sequence=self.sequence,
            last_change=self.last_change,
            logformat=self._logformat,
            format_since=self._format_since,
            unwatched_s=self._unwatched_s,
        )

    def apply(self, position: int, event: Event | Undecodable) -> Sequence[Change]:
        """Take the next event, and give the changes that it causes."""
        if position <= self.position:
            return ()
        self.position = position
        if isinstance(event, Undecodable):
            return ()
        if event.logformat > self._logformat:
            self._logformat, self._format_since = event.logformat, position
            self._confirms, self._after_probe, self._after_import, self._complaint = _RULES[event.logformat]
        if isinstance(event, Probed):
            record = self.records.get(event.subject)
            if record and self._confirms(record, event.data):
                self.records[record.id] = replace(record, checked_at=event.time)
            elif record:
                grace_s = event.data.grace_s if self._grace_s is None else self._grace_s
                probed = self._after_probe(record, event.time, event.data, grace_s, self._unwatched_s)
                return self._settle(probed, event.time)
        elif isinstance(event, Imported):
            if record := self.records.get(event.subject):
                return self._settle(self._after_import(record, event.time, event.data), event.time)
        elif isinstance(event, Registered):
            record = self.records.get(event.subject)
            if (declared := after_registration(record, event.subject, compact(event.data))) is not record:
                self.records[event.subject] = declared
        elif isinstance(event, Withdrawn):
            return self._withdraw(event)
        elif isinstance(event, Repaired):
            return self._correct(event)
        elif isinstance(event, Resumed):
            self._unwatched_s += event.unwatched_s
        return ()

    def _withdraw(self, event: Withdrawn) -> Sequence[Change]:
        record = self.records.get(event.subject)
        if record is None:
            return ()
        if remaining := after_withdrawal(record, event.data.source):
            self.records[record.id] = remaining
            return ()
        del self.records[record.id]
        # No withdrawal is published for a distribution that was never announced.
        return (self._change(record, None, event.time),) if record.published else ()

    def _settle(self, record: Record, time: datetime) -> Sequence[Change]:
        previous = record.published
        # What was announced, and can no longer be checked, is unknown again.
        current = record.usability or (previous and NO_VERDICT)
        if current is previous or current == previous:
            self.records[record.id] = record
            return ()
        since = record.since if previous and current and previous.cause == current.cause else time
        self.records[record.id] = replace(record, published=current, since=since)
        return (self._change(record, current, time),)

    def _correct(self, event: Repaired) -> Sequence[Change]:
        """Carry on from what subscribers last heard, which the events that are left cannot explain."""
        self.sequence, self.last_change = event.data.sequence, None
        changes = []
        for heard in event.data.announced:
            record = self.records.get(heard.id)
            current = (record.usability or (NO_VERDICT if heard.usability else None)) if record else None
            if current != heard.usability:
                stand_in = replace(record or _unregistered(heard), published=heard.usability)
                changes.append(self._change(stand_in, current, event.time))
            if record:
                self.records[heard.id] = replace(record, published=current, since=event.time)
        return changes

    def _change(self, record: Record, current: Usability | None, time: datetime) -> Change:
        self.sequence += 1
        declaration = record.declarations[0]
        data = ChangeData(
            sequence=self.sequence,
            url=declaration.url,
            media_type=declaration.media_type,
            kind=record.kind,
            message=self._message(record, current),
            previous=record.published,
            current=current,
            fingerprint=record.fingerprint,
            caused_by=self.position,
        )
        self.last_change = Change(id=str(self.sequence), subject=record.id, time=time, data=data)
        return self.last_change

    def _message(self, record: Record, current: Usability | None) -> str | None:
        if current and current.state == "unusable":
            return self._complaint(record)
        is_unchecked = current is not None and record.usability is None
        return format2.why_unchecked(record) if is_unchecked and self._logformat > 1 else None


def _unregistered(heard: Announced) -> Record:
    declaration = Declaration(source="", url=heard.url, kind=heard.kind, media_type=heard.media_type)
    return Record(id=heard.id, declarations=(declaration,))
