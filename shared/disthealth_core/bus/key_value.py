"""Settings that are not history, in one key-value bucket: sources, passwords, webhooks. Never exported."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec

from disthealth_core.bus import names
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.follow import follow
from disthealth_core.bus.log import Entry, call, last_entry, store
from disthealth_core.bus.streams import SETTINGS
from disthealth_core.messages.events import DECODING_ERRORS, encode

T = TypeVar("T")


class KeyValueStore(Generic[T]):
    """The values of one type, under keys with one prefix. A key is letters, digits, `-` and `_`."""

    def __init__(self, prefix: str, value_type: type[T]) -> None:
        self._prefix = f"$KV.{names.SETTINGS_BUCKET}.{prefix}."
        self._decoder = msgspec.json.Decoder(value_type)

    async def put(self, bus: Bus, key: str, value: T) -> None:
        await store(bus, self._prefix + key, encode(value))

    async def delete(self, bus: Bus, key: str) -> None:
        await store(bus, self._prefix + key, b"", {"KV-Operation": "DEL"})

    async def get(self, bus: Bus, key: str) -> T | None:
        entry = await last_entry(bus, SETTINGS, self._prefix + key)
        return self._value(entry) if entry else None

    async def all(self, bus: Bus) -> dict[str, T]:
        # Key by key: a reader of the stream never reaches its end while keys are being overwritten.
        about = await call(bus, f"STREAM.INFO.{SETTINGS}", {"subjects_filter": self._prefix + "*"})
        keys = [subject.removeprefix(self._prefix) for subject in about["state"].get("subjects", ())]
        values = await asyncio.gather(*(self.get(bus, key) for key in keys))
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    async def watch(self, bus: Bus) -> AsyncGenerator[tuple[str, T | None], None]:
        """Each key with its value, then each later change. A deleted key has the value None."""
        async with aclosing(follow(bus, SETTINGS, subject=self._prefix + "*")) as batches:
            async for batch in batches:
                for entry in batch:
                    yield entry.subject.removeprefix(self._prefix), self._value(entry)

    def _value(self, entry: Entry) -> T | None:
        try:
            return self._decoder.decode(entry.payload)
        except DECODING_ERRORS:
            return None


# The `user:password` of a distribution's URL, by the distribution's id.
LOGINS = KeyValueStore("login", str)
