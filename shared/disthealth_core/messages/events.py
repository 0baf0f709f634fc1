"""The events of the log, as CloudEvents. Their JSON is a stored format: see docs/log-format.md."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from disthealth.documents import Change, Column, Kind, Notice, Time, Update
from disthealth.errors import DisthealthError
from disthealth.rule import Usability, ValidityVerdict, Value
from disthealth_core.messages import format1, format2
from disthealth_core.messages.declarations import Declaration
from disthealth_core.messages.observations import Observation, Seconds

LOG_FORMAT = 3
# The subject of an event about the log or the monitor, where other events name a distribution.
WHOLE_LOG = "log"

Count = Annotated[int, Meta(ge=0, le=2**53)]


class Withdrawal(Value, frozen=True, kw_only=True):
    source: str
    # The id of the distribution that took its place, under another URL.
    successor: str | None = None


class ProbeReport(Value, frozen=True, kw_only=True):
    observation: Observation
    # Travels with the observation, so that a new fingerprint never flickers through stale-verdict.
    verdict: ValidityVerdict | None = None
    # Travels in the event, so that the fold needs no settings.
    grace_s: Seconds
    job: str | None = None
    took_ms: Count = 0


class ImportReport(Value, frozen=True, kw_only=True):
    """Has a verdict, or says in `aborted` why there is none."""

    verdict: ValidityVerdict | None = None
    triple_count: Count | None = None
    aborted: str | None = None
    # The download met a 429, and the host asked for this pause.
    retry_after_s: Seconds | None = None
    # Set when the built-in importer made it.
    job: str | None = None
    # Rows, items or features, for a format that is not RDF.
    record_count: Count | None = None
    warnings: tuple[Notice, ...] = ()
    downloaded_bytes: Count | None = None
    # It was aborted because of the download, and not because of a limit or a gap in a reader.
    download_failed: bool = False
    # Of all the data in a valid file. The columns are left out when the job named the same digest.
    digest: str | None = None
    columns: tuple[Column, ...] | None = None


class Announced(Value, frozen=True, kw_only=True):
    """What subscribers last heard about a distribution."""

    id: str
    url: str
    media_type: str | None = None
    kind: Kind
    usability: Usability | None = None


class Gap(Value, frozen=True, kw_only=True):
    """The causes of changes `first_change` to `last_change` were lost. A long gap is recorded in parts."""

    first_change: Count
    last_change: Count
    # The position of this gap's first part, and whether this part is its last.
    start: Count
    final: bool
    # The number that this part's corrections count on from.
    sequence: Count
    announced: tuple[Announced, ...] = ()
    # The same for the updates, which need no corrections. The next one gets the number after `last_update`.
    first_update: Count = 1
    last_update: Count = 0


class Outage(Value, frozen=True, kw_only=True):
    # When the first probe that got no answer was handed out.
    since: Time
    # Of the hosts that were answering and were asked again, those that did not.
    silent_hosts: tuple[str, ...] = ()


class Interruption(Value, frozen=True, kw_only=True):
    """The monitor was not watching from `since` to the event's time.

    After a clock jump, `since` is what the clock would have read. It is later than the event when the
    clock was set back.
    """

    cause: Literal["offline", "stopped", "clock"]
    since: Time


class Tombstone(Value, frozen=True, kw_only=True):
    """What is left of an erased event, so that every checkpoint and every later number still holds."""

    # Its hash in the Merkle tree, and its format.
    leaf: Annotated[bytes, Meta(min_length=32, max_length=32)]
    logformat: Literal[1, 2, 3]
    # How many changes and updates it caused, which are erased with it.
    changes: Count = 0
    updates: Count = 0
    # The event's JSON without the erased texts, when a distribution that stays depends on it.
    kept: str | None = None


class Erasure(Value, frozen=True, kw_only=True):
    reason: str
    events: Count
    # The digest of all tombstones before it. A checkpoint covers this, and of a tombstone only its leaf.
    tombstones: str


class _Envelope(Value, frozen=True, kw_only=True, omit_defaults=False, tag_field="type"):
    kind: ClassVar[str]

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    subject: str
    time: Time
    logformat: Literal[1, 2, 3] = 3


class Registered(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.registered.v1"):
    """A source declares a distribution, or now declares it differently."""

    kind = "registered"
    data: Declaration


class Withdrawn(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.withdrawn.v1"):
    """A source no longer declares a distribution."""

    kind = "withdrawn"
    data: Withdrawal


class Probed(_Envelope, frozen=True, kw_only=True, tag="disthealth.reachability.observed.v1"):
    """A probe ended."""

    kind = "reachability"
    data: ProbeReport


class Imported(_Envelope, frozen=True, kw_only=True, tag="disthealth.verdict.reached.v1"):
    """An importer reported on a whole file."""

    kind = "verdict"
    data: ImportReport


class Repaired(_Envelope, frozen=True, kw_only=True, tag="disthealth.log.repaired.v1"):
    """An operator recorded that the log lost its tail."""

    kind = "gap"
    data: Gap


class WentOffline(_Envelope, frozen=True, kw_only=True, tag="disthealth.monitor.offline.v1"):
    """The monitor found that its own network is down. No failure is logged until it has resumed."""

    kind = "monitor"
    data: Outage


class Resumed(_Envelope, frozen=True, kw_only=True, tag="disthealth.monitor.resumed.v1"):
    """The monitor is watching again, after a time that counts neither as grace nor for availability."""

    kind = "monitor"
    data: Interruption

    @property
    def unwatched_s(self) -> float:
        return (self.time - self.data.since).total_seconds()


class Erased(_Envelope, frozen=True, kw_only=True, tag="disthealth.event.erased.v1"):
    """It stands in the place of an event that held personal data."""

    kind = "erased"
    data: Tombstone


class ErasureRecorded(_Envelope, frozen=True, kw_only=True, tag="disthealth.log.erased.v1"):
    """An operator erased some of the events before this one."""

    kind = "erasure"
    data: Erasure


Event = Registered | Withdrawn | Probed | Imported | Repaired | WentOffline | Resumed | Erased | ErasureRecorded
# What the fold publishes.
Published = Change | Update


class Undecodable(Value, frozen=True):
    reason: str


class NewerFormatError(DisthealthError):
    def __init__(self, found: object) -> None:
        super().__init__(
            f"This log is in format {found}, and this release reads up to format {LOG_FORMAT}. Upgrade disthealth."
        )


class _Versioned(Value, frozen=True):
    logformat: int = 1


_EVENT: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
_VERSION = msgspec.json.Decoder(_Versioned)
_CHANGE, _UPDATE = msgspec.json.Decoder(Change), msgspec.json.Decoder(Update)
# What msgspec raises for bytes that are not the JSON it was asked for.
DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
encode = msgspec.json.Encoder().encode


def decode_event(payload: bytes) -> Event | Undecodable:
    """Each event is held to the format that it names.

    Skipping an event from a newer format would give wrong answers, so that raises instead.
    """
    try:
        logformat = _VERSION.decode(payload).logformat
        if logformat > LOG_FORMAT:
            raise NewerFormatError(logformat)
        if logformat < LOG_FORMAT:
            payload = (format2 if logformat == 2 else format1).known_part(payload)
        return _EVENT.decode(payload)
    except DECODING_ERRORS as error:
        return Undecodable(str(error))


def decode_change(payload: bytes) -> Change | None:
    try:
        return _CHANGE.decode(payload)
    except DECODING_ERRORS:
        return None


def decode_update(payload: bytes) -> Update | None:
    try:
        return _UPDATE.decode(payload)
    except DECODING_ERRORS:
        return None


def decode_published(payload: bytes) -> Published | None:
    return decode_change(payload) or decode_update(payload)


def erased_output(caused_by: int) -> bytes:
    """What stands in the place of an erased change or update."""
    return b'{"type":"disthealth.erased.v1","data":{"causedBy":%d}}' % caused_by


def remains_of(event: Event | Undecodable) -> Event | Undecodable:
    """What was kept of an erased event, if anything was; and any other event as it is."""
    return decode_event(event.data.kept.encode()) if isinstance(event, Erased) and event.data.kept else event


def gap_in(payload: bytes) -> Gap | None:
    event = remains_of(decode_event(payload))
    return event.data if isinstance(event, Repaired) else None
