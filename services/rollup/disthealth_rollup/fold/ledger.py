"""The fold: events in log order give the state, every change and every update, with no clock and no settings.

The rollup, `replay`, `audit` and `repair` all run this. The rules of each format hold from the log's first
event of that format on. What the fold gives for a released format is fixed for good; tests/golden holds it to that.
"""

from collections.abc import Callable, MutableMapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from disthealth.documents import Change, ChangeData, Update, UpdateData
from disthealth.rule import NO_VERDICT, Usability
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import (
    Announced,
    Erased,
    Event,
    Imported,
    ImportReport,
    Probed,
    ProbeReport,
    Published,
    Registered,
    Repaired,
    Resumed,
    Tombstone,
    Undecodable,
    Withdrawn,
    decode_event,
)
from disthealth_rollup.fold import format1, format2, format3
from disthealth_rollup.fold.record import Record, after_registration, after_withdrawal, compact


class _Rules(NamedTuple):
    confirms: Callable[[Record, ProbeReport], bool]
    after_probe: Callable[[Record, datetime, ProbeReport, float, float], Record]
    after_import: Callable[[Record, datetime, ImportReport], Record]
    complaint: Callable[[Record], str | None]


_RULES = {
    1: _Rules(format1.confirms, format1.after_probe, format1.after_import, format1.complaint),
    2: _Rules(format2.confirms, format2.after_probe, format2.after_import, format2.complaint),
    3: _Rules(format2.confirms, format3.after_probe, format3.after_import, format2.complaint),
}


class Head(Struct, frozen=True, kw_only=True):
    """All that the fold knows apart from the records. With those, it can go on after `position`."""

    position: int = 0
    sequence: int = 0
    last_change: Change | None = None
    updates: int = 0
    last_update: Update | None = None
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
        self.updates, self.last_update, self.unwatched_s = head.updates, head.last_update, head.unwatched_s
        self._logformat, self._format_since = head.logformat, head.format_since
        self._confirms, self._after_probe, self._after_import, self._complaint = _RULES[head.logformat]
        self._grace_s = grace_s

    @property
    def head(self) -> Head:
        return Head(
            position=self.position,
            sequence=self.sequence,
            last_change=self.last_change,
            updates=self.updates,
            last_update=self.last_update,
            logformat=self._logformat,
            format_since=self._format_since,
            unwatched_s=self.unwatched_s,
        )

    def apply(self, position: int, event: Event | Undecodable) -> Sequence[Published]:
        """Take the next event, and give the changes and updates that it causes."""
        if position <= self.position:
            return ()
        self.position = position
        return self._take(event)

    def _take(self, event: Event | Undecodable) -> Sequence[Published]:
        if isinstance(event, Undecodable):
            return ()
        if isinstance(event, Erased):
            return self._pass_over(event.data)
        if event.logformat > self._logformat:
            self._go_on_under(event.logformat)
        if isinstance(event, Probed):
            record = self.records.get(event.subject)
            if record and self._confirms(record, event.data):
                self.records[record.id] = replace(record, checked_at=event.time)
            elif record:
                grace_s = event.data.grace_s if self._grace_s is None else self._grace_s
                probed = self._after_probe(record, event.time, event.data, grace_s, self.unwatched_s)
                return self._settle(probed, event.time)
        elif isinstance(event, Imported):
            return self._import(event)
        elif isinstance(event, Registered):
            self._register(event.subject, compact(event.data))
        elif isinstance(event, Withdrawn):
            return self._withdraw(event)
        elif isinstance(event, Repaired):
            return self._correct(event)
        elif isinstance(event, Resumed):
            self.unwatched_s += event.unwatched_s
        return ()

    def _go_on_under(self, logformat: int) -> None:
        self._logformat, self._format_since = logformat, self.position
        self._confirms, self._after_probe, self._after_import, self._complaint = _RULES[logformat]

    def _pass_over(self, erased: Tombstone) -> Sequence[Published]:
        """What an erased event caused is erased too, and keeps its numbers."""
        if erased.logformat > self._logformat:
            self._go_on_under(erased.logformat)
        given = self._take(decode_event(erased.kept.encode())) if erased.kept else ()
        if not (erased.changes or erased.updates):
            return given
        updates = sum(isinstance(one, Update) for one in given)
        self.sequence += erased.changes - (len(given) - updates)
        self.updates += erased.updates - updates
        self.last_change = self.last_update = None
        return ()

    def _register(self, distribution: str, declaration: Declaration) -> None:
        record = self.records.get(distribution)
        if record is None and declaration.succeeds and (predecessor := self.records.get(declaration.succeeds)):
            self.records[distribution] = format3.successor_of(predecessor, distribution, declaration)
        elif (declared := after_registration(record, distribution, declaration)) is not record:
            self.records[distribution] = declared

    def _import(self, event: Imported) -> Sequence[Published]:
        before = self.records.get(event.subject)
        if before is None:
            return ()
        record = self._after_import(before, event.time, event.data)
        changes, contents = self._settle(record, event.time), record.contents
        if contents is None or contents is before.contents or not contents.is_update:
            return changes
        self.updates += 1
        data = UpdateData(
            sequence=self.updates,
            url=record.declarations[0].url,
            media_type=record.declarations[0].media_type,
            record_count=contents.count,
            previous_record_count=contents.previous_count,
            added_columns=contents.added,
            removed_columns=contents.removed,
            fingerprint=event.data.verdict.validated_fingerprint if event.data.verdict else None,
            caused_by=self.position,
        )
        self.last_update = Update(id=f"update-{self.updates}", subject=record.id, time=event.time, data=data)
        return (*changes, self.last_update)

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
        self.updates, self.last_update = event.data.last_update, None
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
