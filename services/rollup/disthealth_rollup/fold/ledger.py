"""The fold: events in log order give the state and every change, with no clock and no settings.

The rollup, the scheduler, `replay` and `audit` all run this. What it gives for a format 1 log is
fixed for good; tests/golden holds it to that.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from disthealth.documents import Change, ChangeData, Dataset, Label
from disthealth.rule import NO_VERDICT, Usability
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.events import (
    Announced,
    Event,
    Imported,
    Probed,
    Registered,
    Repaired,
    Undecodable,
    Withdrawn,
)
from disthealth_rollup.fold.record import Record, after_import, after_probe, confirms

TREND_HOURS = 24 * 90
_LABELS: dict[str | None, Label] = {
    None: "usable",
    "no-verdict": "reachable",
    "stale-verdict": "changed",
    "invalid": "invalid",
    "unreachable": "unreachable",
}


def label_of(published: Usability | None) -> Label:
    """A usability is published only after a probe, so a published no-verdict means reachable."""
    return "unchecked" if published is None else _LABELS[published.cause]


class Ledger:
    def __init__(self, grace_s: float | None = None) -> None:
        """`grace_s` overrides the grace recorded in each event, to ask "what if"."""
        self.records: dict[str, Record] = {}
        self.position = 0
        self.sequence = 0
        self.last_change: Change | None = None
        # Distributions by published label at the end of each hour (since the epoch) that had a change.
        self.trend: dict[int, Counter[Label]] = {}
        self._grace_s = grace_s
        self._texts: dict[str, str] = {}
        self._datasets: dict[tuple[Dataset, ...], tuple[Dataset, ...]] = {}

    def apply(self, position: int, event: Event | Undecodable) -> Sequence[Change]:
        """Take the next event, and give the changes that it causes."""
        if position <= self.position:
            return ()
        self.position = position
        if isinstance(event, Probed):
            record = self.records.get(event.subject)
            if record and confirms(record, event.data):
                self.records[record.id] = replace(record, checked_at=event.time)
            elif record:
                grace_s = event.data.grace_s if self._grace_s is None else self._grace_s
                return self._settle(after_probe(record, event.time, event.data, grace_s), event.time)
        elif isinstance(event, Imported):
            if record := self.records.get(event.subject):
                return self._settle(after_import(record, event.time, event.data), event.time)
        elif isinstance(event, Registered):
            self._register(event.subject, self.shared(event.data))
        elif isinstance(event, Withdrawn):
            return self._withdraw(event)
        elif isinstance(event, Repaired):
            return self._correct(event)
        return ()

    def shared(self, declaration: Declaration) -> Declaration:
        """An equal declaration that reuses what others repeat: a third less memory at a million records."""
        media_type = declaration.media_type
        return replace(
            declaration,
            source=self._texts.setdefault(declaration.source, declaration.source),
            media_type=media_type and self._texts.setdefault(media_type, media_type),
            datasets=self._datasets.setdefault(declaration.datasets, declaration.datasets),
        )

    def _register(self, subject: str, declaration: Declaration) -> None:
        record = self.records.get(subject)
        if record is None:
            self.records[subject] = Record(id=subject, declarations=(declaration,))
        elif declaration not in record.declarations:
            others = (other for other in record.declarations if other.source != declaration.source)
            self._redeclare(record, tuple(sorted((declaration, *others), key=lambda one: one.source)))

    def _withdraw(self, event: Withdrawn) -> Sequence[Change]:
        record = self.records.get(event.subject)
        if record is None:
            return ()
        if remaining := tuple(one for one in record.declarations if one.source != event.data.source):
            self._redeclare(record, remaining)
            return ()
        del self.records[record.id]
        # Subscribers who never heard of it need no farewell.
        return (self._change(record, None, event.time),) if record.published else ()

    def _redeclare(self, record: Record, declarations: tuple[Declaration, ...]) -> None:
        updated = replace(record, declarations=declarations)
        matters = _as_probed(updated.declaration) != _as_probed(record.declaration)
        self.records[record.id] = replace(updated, redeclared=record.redeclared or matters)

    def _settle(self, record: Record, time: datetime) -> Sequence[Change]:
        current, previous = record.usability, record.published
        if current is None or current is previous or current == previous:
            self.records[record.id] = record
            return ()
        since = record.since if previous and previous.cause == current.cause else time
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
        published = (label_of(record.published) for record in self.records.values() if record.published)
        counts = self._counts_at(event.time)
        counts.clear()
        counts.update(published)
        return changes

    def _change(self, record: Record, current: Usability | None, time: datetime) -> Change:
        counts = self._counts_at(time)
        if record.published:
            counts[label_of(record.published)] -= 1
        if current:
            counts[label_of(current)] += 1
        self.sequence += 1
        declaration = record.declarations[0]
        data = ChangeData(
            sequence=self.sequence,
            url=declaration.url,
            media_type=declaration.media_type,
            kind=record.kind,
            message=record.complaint if current and current.state == "unusable" else None,
            previous=record.published,
            current=current,
            fingerprint=record.fingerprint,
            caused_by=self.position,
        )
        self.last_change = Change(id=str(self.sequence), subject=record.id, time=time, data=data)
        return self.last_change

    def _counts_at(self, time: datetime) -> Counter[Label]:
        hour, latest = int(time.timestamp()) // 3600, next(reversed(self.trend), None)
        if latest is not None and hour <= latest:
            return self.trend[latest]
        self.trend[hour] = Counter() if latest is None else self.trend[latest].copy()
        if len(self.trend) > TREND_HOURS:
            del self.trend[next(iter(self.trend))]
        return self.trend[hour]


def _as_probed(declaration: Declaration) -> Declaration:
    return replace(declaration, source="", datasets=(), warnings=())


def _unregistered(heard: Announced) -> Record:
    declaration = Declaration(source="", url=heard.url, kind=heard.kind, media_type=heard.media_type)
    return Record(id=heard.id, declarations=(declaration,))
