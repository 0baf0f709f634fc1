"""What a backup holds beside the log. It walks the broker's streams, so a new kind of record needs no line here."""

import time
from collections.abc import Iterable
from typing import Any

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.log import Entry, append_at, call, one_by_one, store
from disthealth_core.bus.streams import RECORDS, own_streams
from disthealth_core.messages.events import encode
from disthealth_core.records.signing import signer_of
from disthealth_core.records.store import latest_records
from disthealth_rollup.history.log import Other

TOKEN, _CONSUMER = "token", "consumer"
_LOG = (names.EVENTS, *names.OUTPUTS.values())
_SUBSCRIBED_TO = (*_LOG, names.INCIDENTS)
# Jobs are handed out again, and leases taken anew.
_PASSING = (names.JOBS, names.lease_stream(""), names.ERASING)


async def others_of(bus: Bus) -> list[Other]:
    """Call it before the log is opened: whatever has a place in a stream must be older than that stream's end."""
    # A log of an earlier release has no key yet, and its backup must hold the one that signs it.
    await signer_of(bus)
    others = [Other(RECORDS, entry) for entry in await latest_records(bus)]
    for stream in await own_streams(bus):
        if stream in _SUBSCRIBED_TO:
            others += [noted(_CONSUMER, stream, encode(config)) for config in await _durables(bus, stream)]
        if stream not in (RECORDS, *_LOG) and not stream.startswith(_PASSING):
            others += [Other(stream, entry) for entry in await one_by_one(bus, stream)]
    return others


def noted(name: str, subject: str, payload: bytes) -> Other:
    return Other(name, Entry(0, time.time_ns(), subject, payload))


async def put_back(bus: Bus, others: Iterable[Other]) -> None:
    """Doing it twice does no harm. Subscribers' places come last, since they need their streams filled."""
    for name, entry in sorted(others, key=lambda other: other.name == _CONSUMER):
        if name == _CONSUMER:
            config = msgspec.json.decode(entry.payload)
            request = {"stream_name": entry.subject, "config": config}
            await call(bus, f"CONSUMER.DURABLE.CREATE.{entry.subject}.{config['durable_name']}", request)
        elif name == names.INCIDENTS:
            # An incident's id is its position.
            await append_at(bus, entry.position, entry.subject, entry.payload)
        elif name != TOKEN:
            await store(bus, entry.subject, entry.payload)


async def _durables(bus: Bus, stream: str) -> list[dict[str, Any]]:
    """Each is set to go on with the first message that it has not acknowledged."""
    found: list[dict[str, Any]] = []
    while page := (await call(bus, f"CONSUMER.LIST.{stream}", {"offset": len(found)}))["consumers"]:
        found += page
    return [
        {
            key: value
            for key, value in one["config"].items()
            if key not in ("opt_start_time", "num_replicas", "metadata")
        }
        | {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": one["ack_floor" if one["num_ack_pending"] else "delivered"]["stream_seq"] + 1,
        }
        for one in found
        if one["config"].get("durable_name")
    ]
