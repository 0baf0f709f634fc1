"""The one store of records: a key-value bucket that only the services can read. A backup takes all of it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import follow, read
from disthealth_core.bus.log import Entry, call, last_entry, store
from disthealth_core.bus.streams import RECORDS
from disthealth_core.messages.events import DECODING_ERRORS, encode

T = TypeVar("T")


class Records(Generic[T]):
    """The values of one type, under keys with one prefix. A key is letters, digits, `-` and `_`."""

    def __init__(self, prefix: str, value_type: type[T]) -> None:
        self._prefix = f"$KV.{names.RECORDS_BUCKET}.{prefix}."
        self._decoder = msgspec.json.Decoder(value_type)

    async def put(self, bus: Bus, key: str, value: T) -> None:
        await store(bus, self._prefix + key, encode(value))

    async def delete(self, bus: Bus, key: str) -> None:
        await store(bus, self._prefix + key, b"", {"KV-Operation": "DEL"})

    async def get(self, bus: Bus, key: str) -> T | None:
        entry = await last_entry(bus, RECORDS, self._prefix + key)
        return self._value(entry) if entry else None

    async def all(self, bus: Bus) -> dict[str, T]:
        # Key by key: a reader of the stream never reaches its end while keys are being overwritten.
        about = await call(bus, f"STREAM.INFO.{RECORDS}", {"subjects_filter": self._prefix + "*"})
        keys = [subject.removeprefix(self._prefix) for subject in about["state"].get("subjects", ())]
        values = await asyncio.gather(*(self.get(bus, key) for key in keys))
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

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


async def prune_deleted(bus: Bus, now_ns: int) -> None:
    """A deleted key leaves a marker, for those who watch it. Within an hour they have all seen it."""
    async for batch in read(bus, RECORDS, subject=f"$KV.{names.RECORDS_BUCKET}.>"):
        for entry in batch:
            if not entry.payload and now_ns - entry.stored_ns > 3600 * 10**9:
                await call(bus, f"STREAM.PURGE.{RECORDS}", {"filter": entry.subject, "seq": entry.position + 1})
