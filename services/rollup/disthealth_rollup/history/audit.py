"""Recomputing every change from the events, and comparing it with the one that was stored."""

from collections import deque
from hashlib import sha256

from disthealth.documents import Change
from disthealth.rule import Value
from disthealth_core.bus.log import Entry
from disthealth_core.messages.events import Repaired, Undecodable, decode_change, decode_event, encode
from disthealth_core.text import tidy
from disthealth_rollup.fold.ledger import Ledger
from disthealth_rollup.history.log import Extent, Span, Stream
from disthealth_rollup.views.status import in_words


class Mismatch(Value, frozen=True, kw_only=True):
    # The first change that the events do not explain.
    change: int
    message: str


class Findings(Value, frozen=True, kw_only=True, omit_defaults=False):
    events: int
    changes: int
    # Changes that the events give and the rollup has not stored yet.
    pending: int
    malformed_events: int
    gaps: tuple[Span, ...]
    # The format whose rules hold at the end of the log, and the position from which they do.
    logformat: int
    format_since: int
    difference: Mismatch | None
    # Of the events up to `until`, with their positions and the times at which they were stored.
    digest: str
    until: int


class Auditor:
    def __init__(self, extent: Extent, until: int | None = None) -> None:
        self.ledger, self._extent = Ledger(), extent
        self._until = extent.events if until is None else until
        self._digest = sha256()
        self._computed: deque[Change] = deque()
        self._stored: deque[Entry] = deque()
        self._gaps_seen: list[Span] = []
        self._malformed = self._pending = 0
        self._difference: Mismatch | None = None

    def take(self, stream: Stream, entry: Entry) -> None:
        if stream == "events":
            self._take_event(entry)
        elif self._difference is None and not self._is_excused(entry.position):
            self._stored.append(entry)
        while self._computed and self._stored:
            self._compare(self._computed.popleft(), self._stored.popleft())

    def findings(self) -> Findings:
        if self._stored:
            first = self._stored[0]
            self._differ(
                first.position, f"Change {first.position} is stored, and no event causes it: {_stored_words(first)}."
            )
        if self._computed:
            first_missing = self._computed[0].data.sequence
            self._differ(first_missing, f"Change {first_missing} is missing: {_words(self._computed[0])}.")
        if self._gaps_seen != list(self._extent.gaps):
            self._differ(1, "The repairs that the first line names are not those in the log.")
        if self._gaps_seen and self._gaps_seen[-1].last_change > self._extent.changes:
            self._differ(self._extent.changes + 1, "Changes from before the last repair are missing.")
        return Findings(
            events=self._extent.events,
            changes=self._extent.changes,
            pending=self._pending,
            malformed_events=self._malformed,
            gaps=self._extent.gaps,
            logformat=self.ledger.head.logformat,
            format_since=self.ledger.head.format_since,
            difference=self._difference,
            digest=f"sha256:{self._digest.hexdigest()}",
            until=self._until,
        )

    def _take_event(self, entry: Entry) -> None:
        if entry.position != self.ledger.position + 1:
            self._differ(self.ledger.sequence + 1, f"Event {self.ledger.position + 1} is missing.")
        if entry.position <= self._until:
            self._digest.update(
                b"%d %d %d\n%b" % (entry.position, entry.stored_ns // 1000, len(entry.payload), entry.payload)
            )
        event = decode_event(entry.payload)
        self._malformed += isinstance(event, Undecodable)
        if isinstance(event, Repaired) and event.data.final:
            self._gaps_seen.append(Span.of(event.data))
        for change in self.ledger.apply(entry.position, event):
            sequence = change.data.sequence
            is_void = any(entry.position < gap.start and sequence >= gap.first_change for gap in self._extent.gaps)
            if is_void or self._difference or self._is_excused(sequence):
                continue
            if sequence > self._extent.changes:
                self._pending += 1
            else:
                self._computed.append(change)

    def _is_excused(self, sequence: int) -> bool:
        return any(gap.first_change <= sequence <= gap.last_change for gap in self._extent.gaps)

    def _compare(self, computed: Change, stored: Entry) -> None:
        sequence, cause = computed.data.sequence, computed.data.caused_by
        if stored.position > sequence:
            self._differ(sequence, f"Change {sequence} is missing. Event {cause} causes it: {_words(computed)}.")
        elif stored.position < sequence or stored.payload != encode(computed):
            found, due = _stored_words(stored), _words(computed)
            detail = (
                f"Stored: {found}. Event {cause} gives: {due}." if found != due else f"It is {due}, in other words."
            )
            self._differ(stored.position, f"Change {stored.position} is not what the events give. {detail}")

    def _differ(self, sequence: int, message: str) -> None:
        self._difference = self._difference or Mismatch(change=sequence, message=tidy(message, 3000))
        self._computed.clear()
        self._stored.clear()


def _stored_words(entry: Entry) -> str:
    change = decode_change(entry.payload)
    return _words(change) if change else "something that is not a change"


def _words(change: Change) -> str:
    data = change.data
    return f"{data.url} from {in_words(data.previous, absent='new')} to {in_words(data.current, absent='withdrawn')}"
