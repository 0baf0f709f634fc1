"""Messages into a stream, and single messages out of it."""

import asyncio
import time
from base64 import b64decode
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any, TypedDict

import msgspec
from msgspec import Struct
from nats.js.errors import APIError
from nats.nuid import NUID

from disthealth.errors import BusError
from disthealth_core.bus import names
from disthealth_core.bus.connection import BUS_ERRORS, NO_MESSAGE, REQUEST_TIMEOUT_S, WRONG_LAST_SEQUENCE, Bus, explain
from disthealth_core.bus.group_commit import MAX_BATCH, Outgoing
from disthealth_core.checkpoints import leaf_hash
from disthealth_core.messages.events import Erased, Event, decode_event, encode

# nats-server gives no answer at all to a write that its disk refuses.
_UNCONFIRMED = "it confirms no write, as when its disk is full or a file has reached a size limit"
_ERASED = b'{"type":"disthealth.event.erased.v1"'
_ids = NUID()


class Entry(Struct, frozen=True, gc=False):
    position: int
    stored_ns: int
    subject: str
    payload: bytes
    # On the first event of a restored log: the position at which that log is whole.
    restoring: int = 0
    # When a restore or an erasure wrote it again, in microseconds.
    rewritten_us: int = 0


def as_hashed(entry: Entry) -> bytes:
    """An event as the digest and the Merkle tree take it: with its position, and the time at which it was stored."""
    return b"%d %d %d\n%b" % (entry.position, entry.stored_ns // 1000, len(entry.payload), entry.payload)


def leaf_of(entry: Entry) -> bytes:
    """An erased event keeps the hash that it had."""
    if entry.payload.startswith(_ERASED) and isinstance(event := decode_event(entry.payload), Erased):
        return event.data.leaf
    return leaf_hash(as_hashed(entry))


class Mark(Struct, frozen=True):
    """A position and what stood there: a log that lost its tail may have another event there now.

    A log that was written anew has other marks throughout, so that no cache keeps what was erased.
    """

    position: int
    digest: bytes

    @classmethod
    def of(cls, entry: Entry) -> "Mark":
        return cls(entry.position, sha256(b"%d %b" % (entry.rewritten_us, entry.payload)).digest())


class Stamp(TypedDict):
    id: str
    source: str
    time: datetime


def stamp(service: str, event_id: str | None = None) -> Stamp:
    """The attributes of a new event. They are fixed once, so that a retry is the same event."""
    return Stamp(id=event_id or _ids.next().decode(), source=f"/disthealth/{service}", time=datetime.now(UTC))


async def append(bus: Bus, *events: Event) -> None:
    """Returns once the broker has stored the events, however long that takes."""
    for start in range(0, len(events), MAX_BATCH):
        messages = [
            Outgoing(names.event_subject(one), encode(one), {"Nats-Msg-Id": one.id})
            for one in events[start : start + MAX_BATCH]
        ]
        # A batch that failed may have been stored all the same. The broker then knows the ids, and drops the repeats.
        if not await bus.group_commit.offer(messages, partial(_try_batch, bus)):
            await asyncio.gather(*(store(bus.patient, *one) for one in messages))


async def append_at(bus: Bus, position: int, subject: str, payload: bytes, **headers: str) -> bool:
    """Store a message at this position of its stream or nowhere. After an error, it may have been stored."""
    try:
        await store(bus, subject, payload, {"Nats-Expected-Last-Sequence": str(position - 1), **headers})
    except APIError as error:
        if error.err_code in WRONG_LAST_SEQUENCE:
            return False
        raise
    return True


async def append_all_at(bus: Bus, stream: str, position: int, messages: Sequence[Outgoing]) -> bool:
    """As `append_at` for each in turn, but with one sync for many where the broker can.

    After False or an error, a first part of them may have been stored.
    """
    step = MAX_BATCH if len(messages) > 1 and await takes_batches(bus, stream) else 1
    for start in range(0, len(messages), step):
        first, *rest = messages[start : start + step]
        expecting = first.headers | {"Nats-Expected-Last-Sequence": str(position + start - 1)}
        try:
            await _store_atomically(bus, [first._replace(headers=expecting), *rest])
        except APIError as error:
            if error.err_code in WRONG_LAST_SEQUENCE:
                return False
            raise
    return True


async def store(bus: Bus, subject: str, payload: bytes, headers: dict[str, str] | None = None) -> None:
    """Every write goes through here, so that the heartbeat can tell when the broker keeps refusing them."""
    await bus.attempt("store a message", partial(_store, bus, subject, payload, headers))


async def _store(bus: Bus, subject: str, payload: bytes, headers: dict[str, str] | None) -> None:
    try:
        reply = await bus.nats.request(subject, payload, REQUEST_TIMEOUT_S, headers=headers)
        if b'"error"' in reply.data:
            _decoded(reply.data)
    except BUS_ERRORS as error:
        if getattr(error, "err_code", None) not in WRONG_LAST_SEQUENCE:
            reason = _UNCONFIRMED if isinstance(error, TimeoutError) else explain(error)
            bus.refusals.note_failure(subject, reason, time.monotonic())
        raise
    bus.refusals.note_success(subject)


async def last_position(bus: Bus, stream: str) -> int:
    return int((await call(bus, f"STREAM.INFO.{stream}"))["state"]["last_seq"])


async def entry_at(bus: Bus, stream: str, position: int) -> Entry | None:
    return await _get(bus, stream, {"seq": position}) if position else None


async def last_entry(bus: Bus, stream: str, subject: str) -> Entry | None:
    return await _get(bus, stream, {"last_by_subj": subject})


async def one_by_one(bus: Bus, stream: str) -> list[Entry]:
    """Every message of a small stream. Unlike `follow.read`, it works on a work queue, which takes no second reader."""
    found: list[Entry] = []
    while one := await _get(bus, stream, {"seq": found[-1].position + 1 if found else 1, "next_by_subj": ">"}):
        found.append(one)
    return found


def entry(position: int, stored_ns: int, subject: str, payload: bytes, headers: dict[str, str]) -> Entry:
    first_stored, restoring = headers.get(names.STORED_HEADER, ""), headers.get(names.RESTORING_HEADER, "")
    if not first_stored.isdecimal():
        return Entry(position, stored_ns, subject, payload)
    whole_at = int(restoring) if restoring.isdecimal() else 0
    return Entry(position, int(first_stored), subject, payload, whole_at, stored_ns // 1000)


async def call(bus: Bus, operation: str, request: object = None) -> dict[str, Any]:
    """One call of the JetStream API."""
    body = b"" if request is None else encode(request)

    async def once() -> dict[str, Any]:
        return _decoded((await bus.nats.request(f"$JS.API.{operation}", body, REQUEST_TIMEOUT_S)).data)

    return await bus.attempt("read from the broker", once)


async def _try_batch(bus: Bus, messages: Sequence[Outgoing]) -> bool:
    try:
        if not await takes_batches(bus, names.EVENTS):
            return False
        await _store_atomically(bus, messages)
    except BUS_ERRORS:
        return False
    return True


async def takes_batches(bus: Bus, stream: str) -> bool:
    """A node too old for batches would store their parts unchecked. With several copies, it might become leader."""
    if (takes := bus.takes_batches.get(stream)) is None:
        config = (await call(bus, f"STREAM.INFO.{stream}"))["config"]
        takes = bus.takes_batches[stream] = bool(config.get("allow_atomic")) and config["num_replicas"] == 1
    return takes


async def _store_atomically(bus: Bus, messages: Sequence[Outgoing]) -> None:
    """All or none. The broker answers only the last message, and refuses a batch of which a part is missing."""
    *first, last = messages
    if not first:
        return await _store(bus, *last)
    batch = {"Nats-Batch-Id": _ids.next().decode()}
    for number, (subject, payload, headers) in enumerate(first, 1):
        await bus.nats.publish(subject, payload, headers=headers | batch | {"Nats-Batch-Sequence": str(number)})
    commit = {"Nats-Batch-Sequence": str(len(messages)), "Nats-Batch-Commit": "1"}
    return await _store(bus, last.subject, last.payload, last.headers | batch | commit)


async def _get(bus: Bus, stream: str, request: dict[str, object]) -> Entry | None:
    try:
        message = (await call(bus, f"STREAM.MSG.GET.{stream}", request))["message"]
    except APIError as error:
        if error.err_code == NO_MESSAGE:
            return None
        raise
    lines = b64decode(message.get("hdrs", "")).decode(errors="replace").splitlines()
    headers = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    stored_ns = nanoseconds(datetime.fromisoformat(message["time"]))
    return entry(message["seq"], stored_ns, message["subject"], b64decode(message.get("data", "")), headers)


def nanoseconds(at: datetime) -> int:
    return (int(at.replace(microsecond=0).timestamp()) * 10**6 + at.microsecond) * 1000


def moment(stored_ns: int) -> datetime:
    return datetime.fromtimestamp(stored_ns // 10**9, UTC).replace(microsecond=stored_ns // 1000 % 10**6)


def _decoded(reply: bytes) -> dict[str, Any]:
    try:
        answer = msgspec.json.decode(reply, type=dict[str, Any])
    except msgspec.DecodeError:
        raise BusError("Something other than JetStream answered.") from None
    if error := answer.get("error"):
        raise APIError(code=error.get("code"), description=error.get("description"), err_code=error.get("err_code"))
    return answer
