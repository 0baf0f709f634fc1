"""The one store of records: a key-value bucket that only the services can read. A backup takes all of it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec
from nats.js.errors import APIError

from disthealth_core.bus import names
from disthealth_core.bus.connection import WRONG_LAST_SEQUENCE, Bus
from disthealth_core.bus.follow import follow, read
from disthealth_core.bus.log import Entry, call, last_entry, store
from disthealth_core.bus.streams import RECORDS
from disthealth_core.messages.events import DECODING_ERRORS, encode

T = TypeVar("T")
_AT_ONCE = 200


class Records(Generic[T]):
    """The values of one type, under keys with one prefix. A key is letters, digits, `-` and `_`."""

    def __init__(self, prefix: str, value_type: type[T]) -> None:
        self._prefix = f"$KV.{names.RECORDS_BUCKET}.{prefix}."
        self._decoder = msgspec.json.Decoder(value_type)

    def subject(self, key: str) -> str:
        return self._prefix + key

    async def put(self, bus: Bus, key: str, value: T) -> None:
        await store(bus, self._prefix + key, encode(value))

    async def update(self, bus: Bus, key: str, change: Callable[[T | None], T | None]) -> T | None:
        """Store what `change` makes of the value, and give the old one. If another came between, it starts again."""
        while True:
            entry = await last_entry(bus, RECORDS, self._prefix + key)
            old = self._value(entry) if entry else None
            if (new := change(old)) == old:
                return old
            headers = {"Nats-Expected-Last-Subject-Sequence": str(entry.position if entry else 0)}
            headers |= {"KV-Operation": "DEL"} if new is None else {}
            try:
                await store(bus, self._prefix + key, b"" if new is None else encode(new), headers)
                return old
            except APIError as error:
                if error.err_code not in WRONG_LAST_SEQUENCE:
                    raise

    async def keys(self, bus: Bus) -> list[str]:
        about = await call(bus, f"STREAM.INFO.{RECORDS}", {"subjects_filter": self._prefix + "*"})
        return [subject.removeprefix(self._prefix) for subject in about["state"].get("subjects", ())]

    async def delete(self, bus: Bus, key: str) -> None:
        await store(bus, self._prefix + key, b"", {"KV-Operation": "DEL"})

    async def get(self, bus: Bus, key: str) -> T | None:
        entry = await last_entry(bus, RECORDS, self._prefix + key)
        return self._value(entry) if entry else None

    async def all(self, bus: Bus) -> dict[str, T]:
        entries = await latest_records(bus, self._prefix + "*")
        values = ((entry.subject.removeprefix(self._prefix), self._value(entry)) for entry in entries)
        return {key: value for key, value in values if value is not None}

    async def watch(self, bus: Bus) -> AsyncGenerator[tuple[str, T | None], None]:
        """Each key with its value, then each later change. A deleted key has the value None."""
        async with aclosing(follow(bus, RECORDS, subject=self._prefix + "*")) as batches:
            async for batch in batches:
                for entry in batch:
                    yield entry.subject.removeprefix(self._prefix), self._value(entry)

    def _value(self, entry: Entry) -> T | None:
        try:
            return self._decoder.decode(entry.payload)
        except DECODING_ERRORS:
            return None


async def latest_records(bus: Bus, subject: str = ">") -> list[Entry]:
    """Key by key: a reader of the stream never reaches its end while keys are being overwritten."""
    subjects: list[str] = []
    while True:
        about = await call(bus, f"STREAM.INFO.{RECORDS}", {"subjects_filter": subject, "offset": len(subjects)})
        subjects += (page := about["state"].get("subjects", ()))
        if not page or len(subjects) >= about.get("total", 0):
            break
    found: list[Entry | None] = []
    for start in range(0, len(subjects), _AT_ONCE):
        found += await asyncio.gather(*(last_entry(bus, RECORDS, one) for one in subjects[start : start + _AT_ONCE]))
    return [entry for entry in found if entry and entry.payload]


async def prune_deleted(bus: Bus, now_ns: int) -> None:
    """A deleted key leaves a marker, for those who watch it. Within an hour they have all seen it."""
    async for batch in read(bus, RECORDS, subject=f"$KV.{names.RECORDS_BUCKET}.>"):
        for entry in batch:
            if not entry.payload and now_ns - entry.stored_ns > 3600 * 10**9:
                await call(bus, f"STREAM.PURGE.{RECORDS}", {"filter": entry.subject, "seq": entry.position + 1})
