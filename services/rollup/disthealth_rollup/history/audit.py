"""Recomputing every change and update from the events, and comparing it with the one that was stored."""

from collections import Counter, deque
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from disthealth.documents import Time, Update
from disthealth.rule import Value
from disthealth_core.bus import names
from disthealth_core.bus.log import Entry, as_hashed, leaf_of
from disthealth_core.checkpoints import Checkpoint, Tree, Verifier
from disthealth_core.messages.events import (
    Erased,
    ErasureRecorded,
    Event,
    Published,
    Registered,
    Repaired,
    Resumed,
    Undecodable,
    decode_event,
    decode_published,
    encode,
    erased_output,
    remains_of,
)
from disthealth_core.messages.labels import in_words
from disthealth_core.messages.queries import SignedCheckpoint
from disthealth_core.records.erased import BLANK
from disthealth_core.text import counted, tidy
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history.log import Extent, Span, Stream

_OWN = "in the export"


class Mismatch(Value, frozen=True, kw_only=True):
    # The first change that the events do not explain.
    change: int
    message: str


class RecordedErasure(Value, frozen=True, kw_only=True):
    position: int
    time: Time
    events: int
    reason: str


class CheckedCheckpoint(Value, frozen=True, kw_only=True, omit_defaults=False):
    name: str
    size: int
    # None when its key was not at hand, and the signature went unchecked.
    key: str | None = None
    fault: str | None


class Findings(Value, frozen=True, kw_only=True, omit_defaults=False):
    events: int
    changes: int
    updates: int
    # Changes and updates that the events give and the rollup has not stored yet.
    pending: int
    malformed_events: int
    gaps: tuple[Span, ...]
    erasures: tuple[RecordedErasure, ...]
    # By URL, how many events of a distribution that stays were erased in part. No hash covers what was kept of them.
    rewritten: dict[str, int]
    # The format whose rules hold at the end of the log, and the position from which they do.
    logformat: int
    format_since: int
    difference: Mismatch | None
    # Of the events up to `until`, with their positions and the times at which they were stored. There is none when one
    # of them is erased, and `first_erased` then says which.
    digest: str | None
    until: int
    first_erased: int | None


class Auditor:
    def __init__(self, extent: Extent, until: int | None = None, tree_sizes: Collection[int] = ()) -> None:
        """`roots` gets the Merkle root at each of the `tree_sizes` that the log reaches."""
        self.ledger, self._extent = Ledger(), extent
        self._until = extent.events if until is None else until
        self._digest, self._tree, self._tree_sizes = sha256(), Tree(), tree_sizes
        self._tree_until, self.roots = max(tree_sizes, default=0), {0: self._tree.root()}
        self.outputs = {output: _Comparison(output, extent) for output in names.OUTPUTS}
        self._gaps_seen: list[Span] = []
        self._erasures: list[RecordedErasure] = []
        self._rewritten, self._tombstones = Counter[str](), sha256()
        # Only the last record speaks for the tombstones, since each erasure may take more out of the earlier ones.
        self._are_tombstones_changed = False
        self._malformed = self._erased = self._recorded = 0
        self._first_erased: int | None = None

    def take(self, stream: Stream, entry: Entry) -> Sequence[Published]:
        """Tells what an event gives."""
        if stream == "events":
            return self._take_event(entry)
        self.outputs[stream].take_stored(entry)
        return ()

    def findings(self) -> Findings:
        changes, head = self.outputs["changes"], self.ledger.head
        for comparison in self.outputs.values():
            comparison.finish(self._gaps_seen)
        if self._gaps_seen != list(self._extent.gaps):
            changes.differ(1, "The repairs that the first line names are not those in the log.")
        if self._erased != self._recorded:
            unrecorded = f"{counted(self._erased, 'erased event')}, and its records of erasures account for"
            changes.differ(1, f"The log has {unrecorded} {self._recorded:,}.")
        if self._are_tombstones_changed:
            changes.differ(
                1, f"Erased events were changed after the erasure at position {self._erasures[-1].position}."
            )
        of_updates = self.outputs["updates"].difference
        has_digest = self._first_erased is None or self._first_erased > self._until
        return Findings(
            events=self._extent.events,
            changes=self._extent.changes,
            updates=self._extent.updates,
            pending=sum(comparison.pending for comparison in self.outputs.values()),
            malformed_events=self._malformed,
            gaps=self._extent.gaps,
            erasures=tuple(self._erasures),
            rewritten=dict(self._rewritten),
            logformat=head.logformat,
            format_since=head.format_since,
            difference=changes.difference
            or (of_updates and Mismatch(change=self._extent.changes + 1, message=of_updates.message)),
            digest=f"sha256:{self._digest.hexdigest()}" if has_digest else None,
            until=self._until,
            first_erased=self._first_erased,
        )

    def _take_event(self, entry: Entry) -> Sequence[Published]:
        ledger, position, event = self.ledger, entry.position, decode_event(entry.payload)
        if position != ledger.position + 1:
            self.outputs["changes"].differ(ledger.sequence + 1, f"Event {ledger.position + 1} is missing.")
        if position <= self._until:
            self._digest.update(as_hashed(entry))
        if self._tree.size < self._tree_until:
            self._tree.add(leaf_of(entry))
            if self._tree.size in self._tree_sizes:
                self.roots[self._tree.size] = self._tree.root()
        self._malformed += isinstance(event, Undecodable)
        if isinstance(kept := remains_of(event), Repaired) and kept.data.final:
            self._gaps_seen.append(Span.of(kept.data))
        if isinstance(event, Erased) and event.data.kept:
            self._take_kept(position, kept, event.data.kept)
        for one in (given := ledger.apply(position, event)):
            self.outputs[names.output_of(one)].take_due(_Due(one.data.sequence, position, encode(one)))
        if isinstance(event, Erased):
            self._erased, self._first_erased = self._erased + 1, self._first_erased or position
            self._tombstones.update(as_hashed(entry))
            self.outputs["changes"].take_erased(position, ledger.sequence, event.data.changes)
            self.outputs["updates"].take_erased(position, ledger.updates, event.data.updates)
        elif isinstance(event, ErasureRecorded):
            self._take_erasure(position, event)
        return given

    def _take_erasure(self, position: int, event: ErasureRecorded) -> None:
        reason, events = event.data.reason, event.data.events
        self._erasures.append(RecordedErasure(position=position, time=event.time, events=events, reason=reason))
        self._are_tombstones_changed = event.data.tombstones != self._tombstones.hexdigest()
        self._recorded += events
        if self._recorded > self._erased:
            self.outputs["changes"].differ(1, f"Event {position} records more than was erased before it.")

    def _take_kept(self, position: int, kept: Event | Undecodable, json: str) -> None:
        """An erasure only takes texts out. What was found about a distribution that stays has a blank for them."""
        if not isinstance(kept, Undecodable | Erased | ErasureRecorded | Resumed):
            record = self.ledger.records.get(kept.subject)
            declared = kept.data if isinstance(kept, Registered) else record.declarations[0] if record else None
            stays = declared is not None and declared.url != BLANK
            self._rewritten.update([declared.url] if declared else [])
            if not stays or BLANK in json or isinstance(kept, Registered):
                return
        self.outputs["changes"].differ(1, f"Event {position} was replaced by something that no erasure leaves.")


def checked_against(
    auditor: Auditor, held: Mapping[str, Checkpoint], own: SignedCheckpoint | None, pinned: Verifier | None
) -> list[CheckedCheckpoint]:
    """`held` are the auditor's checkpoints, by name, and `own` is the export's. Unless pinned, its key is believed."""
    signer = pinned or (Verifier.parse(own.key) if own else None)

    def key_for(one: Checkpoint) -> Verifier | None:
        """A log that was restored from an export goes on under another key."""
        return signer if pinned or (signer and signer.name in dict(one.signatures)) else None

    checked = [_checked(name, one, auditor.roots, key_for(one)) for name, one in held.items()]
    if own:
        whole = {auditor.ledger.position: auditor.roots.get(auditor.ledger.position, b"")}
        checked.append(_checked(_OWN, Checkpoint.parse(own.note), whole, signer))
    elif pinned and not held:
        checked.append(CheckedCheckpoint(name=_OWN, size=0, fault="is missing"))
    return checked


def _checked(name: str, one: Checkpoint, roots: Mapping[int, bytes], signer: Verifier | None) -> CheckedCheckpoint:
    fault = None
    if signer and not one.is_signed_by(signer):
        fault = f"is not signed with the key {signer}"
    elif one.size not in roots:
        fault = f"states {counted(one.size, 'event')}, and this log has {max(roots):,}"
    elif roots[one.size] != one.root:
        fault = f"states other events than the first {one.size:,} of this log"
    return CheckedCheckpoint(name=name, size=one.size, key=str(signer) if signer else None, fault=fault)


class _Due(NamedTuple):
    sequence: int
    cause: int
    payload: bytes


class _Comparison:
    """What the events give, beside what is stored, for the changes or for the updates."""

    def __init__(self, output: names.Output, extent: Extent) -> None:
        self._output, self._noun, self._end = output, output[:-1].title(), getattr(extent, output)
        self._gaps = extent.gaps
        self._due: deque[_Due] = deque()
        self._stored: deque[Entry] = deque()
        self.pending = 0
        self.difference: Mismatch | None = None

    def take_due(self, due: _Due) -> None:
        is_void = any(gap.voids(self._output, due.sequence, due.cause) for gap in self._gaps)
        if is_void or self.difference or self._is_excused(due.sequence):
            return
        if due.sequence > self._end:
            self.pending += 1
        else:
            self._due.append(due)
            self._compare()

    def take_erased(self, cause: int, last: int, count: int) -> None:
        for sequence in range(last - count + 1, min(last, self._end + 1) + 1):
            self.take_due(_Due(sequence, cause, erased_output(cause)))

    def take_stored(self, entry: Entry) -> None:
        if self.difference is None and not self._is_excused(entry.position):
            self._stored.append(entry)
            self._compare()

    def finish(self, gaps: list[Span]) -> None:
        if self._stored:
            first = self._stored[0]
            unexplained = f"is stored, and no event causes it: {_words(first.payload)}"
            self.differ(first.position, f"{self._noun} {first.position} {unexplained}.")
        if self._due:
            due = self._due[0]
            self.differ(due.sequence, f"{self._noun} {due.sequence} is missing: {_words(due.payload)}.")
        if gaps and gaps[-1].numbers(self._output)[1] > self._end:
            self.differ(self._end + 1, f"{self._noun}s from before the last repair are missing.")

    def differ(self, sequence: int, message: str) -> None:
        self.difference = self.difference or Mismatch(change=sequence, message=tidy(message, 3000))
        self._due.clear()
        self._stored.clear()

    def _is_excused(self, sequence: int) -> bool:
        return any(gap.covers(self._output, sequence) for gap in self._gaps)

    def _compare(self) -> None:
        while self._due and self._stored:
            (sequence, cause, payload), stored = self._due.popleft(), self._stored.popleft()
            if stored.position > sequence:
                missing = f"is missing. Event {cause} causes it: {_words(payload)}"
                self.differ(sequence, f"{self._noun} {sequence} {missing}.")
            elif stored.position < sequence or stored.payload != payload:
                found, due = _words(stored.payload), _words(payload)
                detail = (
                    f"Stored: {found}. Event {cause} gives: {due}" if found != due else f"It is {due}, in other words"
                )
                self.differ(stored.position, f"{self._noun} {stored.position} is not what the events give. {detail}.")


def _words(payload: bytes) -> str:
    found: Published | None = decode_published(payload)
    if found is None:
        return "something that is not a change"
    if isinstance(found, Update):
        return f"{found.data.url} from {found.data.previous_record_count} to {found.data.record_count} records"
    data = found.data
    return f"{data.url} from {in_words(data.previous, absent='new')} to {in_words(data.current, absent='withdrawn')}"
