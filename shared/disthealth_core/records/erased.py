"""What an operator has erased, so that no catalogue brings it back. Only digests are kept."""

import re
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal

from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records
from disthealth_core.secrets import is_secret, masked
from disthealth_core.urls import normal_url, url_key

# A link is a URL without its signature.
Kind = Literal["url", "link", "dataset", "contact"]
ERASED = Records("erased", datetime)
# Beside the signature itself, what S3, CloudFront, Google's and Azure's storage put into a signed link.
_SIGNING = re.compile(r"x-(?:amz|goog)-.*|expires?|exp|policy|key-pair-id|googleaccessid|s[et]|sk[et]|timestamp")


@dataclass(frozen=True)
class ErasedSet:
    keys: frozenset[str] = frozenset()

    def has_url(self, url: str) -> bool:
        """Also with its keys masked, which is how the log has the URL of a private catalogue."""
        return bool(self.keys) and not self.keys.isdisjoint(
            (key_of("url", url), key_of("url", masked(url)), key_of("link", unsigned(url)))
        )

    def has_dataset(self, iri: str) -> bool:
        return bool(self.keys) and key_of("dataset", iri) in self.keys

    def has_contact(self, address: str) -> bool:
        return bool(self.keys) and key_of("contact", address) in self.keys


async def erased(bus: Bus) -> ErasedSet:
    return ErasedSet(frozenset(await ERASED.all(bus)))


def unsigned(url: str) -> str:
    """What the URLs of a link that is signed anew at each reading have in common."""
    address, _, query = url_key(normal_url(url)).partition("?")
    parts = ((part.partition("=")[0].lower(), part) for part in query.split("&"))
    return f"{address}?{'&'.join(part for name, part in parts if not (is_secret(name) or _SIGNING.fullmatch(name)))}"


def key_of(kind: Kind, name: str) -> str:
    usual = url_key(normal_url(name)) if kind == "url" else name.casefold() if kind == "contact" else name
    return sha256(f"{kind}\n{usual}".encode(errors="replace")).hexdigest()[:32]
