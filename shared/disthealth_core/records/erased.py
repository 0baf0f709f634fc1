"""What an operator has erased, so that no catalogue brings it back. Only digests are kept."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal

from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records
from disthealth_core.secrets import masked
from disthealth_core.urls import normal_url, url_key

Kind = Literal["url", "dataset", "contact"]
ERASED = Records("erased", datetime)


@dataclass(frozen=True)
class ErasedSet:
    keys: frozenset[str] = frozenset()

    def has_url(self, url: str) -> bool:
        """Also with its keys masked, which is how the log has the URL of a private catalogue."""
        return bool(self.keys) and not self.keys.isdisjoint({key_of("url", url), key_of("url", masked(url))})

    def has_dataset(self, iri: str) -> bool:
        return bool(self.keys) and key_of("dataset", iri) in self.keys

    def has_contact(self, address: str) -> bool:
        return bool(self.keys) and key_of("contact", address) in self.keys


async def erased(bus: Bus) -> ErasedSet:
    return ErasedSet(frozenset(await ERASED.all(bus)))


def key_of(kind: Kind, name: str) -> str:
    usual = url_key(normal_url(name)) if kind == "url" else name.casefold() if kind == "contact" else name
    return sha256(f"{kind}\n{usual}".encode(errors="replace")).hexdigest()[:32]
