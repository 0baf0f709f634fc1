"""What an operator has erased, so that no catalogue brings it back. Only digests are kept."""

import re
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import Literal
from urllib.parse import unquote

from disthealth_core.bus.connection import Bus
from disthealth_core.records.store import Records
from disthealth_core.secrets import is_part_of_signature, masked
from disthealth_core.urls import normal_url, url_key

# A link is a URL without its signature.
Kind = Literal["url", "link", "dataset", "contact"]
ERASED = Records("erased", datetime)
BLANK = "[erased]"
_WORD_WITH_A_NAME = re.compile(r"(?<![^\s<>\"])(?=[^\s<>\"]*?[:@%])[^\s<>\"]++")
_IRI_START = re.compile(r"(?i)https?://|urn:")
_ADDRESS = re.compile(r"(?<![\w.+'-])[\w.+'-]++@[\w-]++(?:\.[\w-]++)+")
# A viewer of a viewer has two, and a hostile URL thousands.
_MOST_NESTED = 5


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

    def is_named_in(self, word: str) -> bool:
        """Whether it is an erased URL, IRI or address, or holds one, as a viewer's URL does."""
        # After a question mark of its own, an ampersand goes on with the inner URL.
        values = (pair.partition("=")[2] for pair in word.partition("?")[2].split("&") if "?" not in pair)
        names = set[str]()
        for text in {word, unquote(word), *map(unquote, values)} if self.keys else ():
            if "@" in text and any(map(self.has_contact, _ADDRESS.findall(text))):
                return True
            for start in islice(_IRI_START.finditer(text), _MOST_NESTED):
                names |= {rest := text[start.start() :], rest.rstrip(".,;:!?)]'")}
        return any(self.has_url(name) or self.has_dataset(name) for name in names)

    def blanked(self, text: str) -> str:
        return _WORD_WITH_A_NAME.sub(lambda found: self._blanked_word(found[0]), text)

    def _blanked_word(self, word: str) -> str:
        """A fragment stays, since it may be all that tells two IRIs apart."""
        if not self.is_named_in(word):
            return word
        _, mark, fragment = word.partition("#")
        return BLANK if self.has_dataset(word) or self.is_named_in(fragment) else BLANK + mark + fragment


async def erased(bus: Bus) -> ErasedSet:
    return ErasedSet(frozenset(await ERASED.all(bus)))


def unsigned(url: str) -> str:
    """What the URLs of a link that is signed anew at each reading have in common."""
    address, _, query = url_key(normal_url(url)).partition("?")
    parts = ((part.partition("=")[0].lower(), part) for part in query.split("&"))
    return f"{address}?{'&'.join(part for name, part in parts if not is_part_of_signature(name))}"


def key_of(kind: Kind, name: str) -> str:
    usual = url_key(normal_url(name)) if kind == "url" else name.casefold() if kind == "contact" else name
    return sha256(f"{kind}\n{usual}".encode(errors="replace")).hexdigest()[:32]
