"""Where a catalogue is read from, and how the last reading went."""

import re
from hashlib import sha256
from pathlib import PurePath
from typing import Literal

from msgspec import field

from disthealth.documents import Notice, Time
from disthealth.rule import Value
from disthealth_core.secrets import split_secrets
from disthealth_core.urls import split_login

STANDARD_INPUT = "-"
# The limits of one push, and how long it may wait for its turn.
PUSH_BYTES, PUSH_DATASETS, PUSH_DISTRIBUTIONS, PUSH_QUEUE_S = 10_000_000, 1000, 10_000, 20.0
_NUMBER = re.compile(r"#key-([2-9]|[1-9][0-9]{1,5})\Z")


class Source(Value, frozen=True, kw_only=True):
    # A URL without its login and keys, an absolute path, or "-". It names the source in the log.
    # A URL ends in `#key-2` or the like when another source has the same one with other keys.
    location: str
    login: str | None = None
    # The URL with the keys in its query, when it has any. Like the login, it is never shown or logged.
    keyed_url: str | None = None
    # A SPARQL endpoint to query, rather than a document to fetch.
    is_endpoint: bool = False
    added_at: Time | None = None
    # Stays until the catalog service has withdrawn what the source declared.
    removed: bool = False

    @classmethod
    def at_url(cls, url: str, *, is_endpoint: bool = False) -> "Source":
        keyed_url, login = split_login(url)
        location, secrets = split_secrets(keyed_url)
        location += number[0] if (number := _NUMBER.search(url.strip())) else ""
        return cls(location=location, login=login, keyed_url=keyed_url if secrets else None, is_endpoint=is_endpoint)

    @property
    def key(self) -> str:
        return source_key(self.url) + self.location.removeprefix(self.url).removeprefix("#key")

    @property
    def url(self) -> str:
        """The location without its number."""
        return _NUMBER.sub("", self.location) if self.is_url else self.location

    @property
    def base(self) -> str:
        """What relative IRIs resolve against, unless it redirects."""
        return self.url if self.is_url else PurePath("/", self.location).as_uri()

    @property
    def is_numbered(self) -> bool:
        return self.url != self.location

    @property
    def is_url(self) -> bool:
        return self.location.startswith(("http://", "https://"))

    @property
    def shows_its_key(self) -> bool:
        return self.is_url and bool(split_secrets(self.url)[1])

    def numbered(self, number: int) -> str:
        return self.url if number == 1 else f"{self.url}#key-{number}"

    def has_keys_of(self, other: "Source") -> bool:
        own, theirs = (sorted(split_secrets(one.keyed_url or "")[1]) for one in (self, other))
        return own == theirs


class Shrinkage(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The source has shrunk so much that we wait for further readings before we withdraw anything."""

    since: Time
    # How many of the distributions in the log the last reading lacked.
    missing: int
    # How many readings in a row have lacked the same ones, and how many it takes.
    readings: int
    readings_needed: int


class Reading(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A source that fails keeps what it last declared."""

    location: str
    # Which adding of the source this reading followed. Comparing times would mean comparing machines' clocks.
    added_at: Time | None = None
    read_at: Time | None = None
    distributions: int = 0
    error: str | None = None
    failing_since: Time | None = None
    shrinkage: Shrinkage | None = field(default=None, name="inDoubt")
    # About the source as a whole, such as linked datasets that could not be read.
    warnings: tuple[Notice, ...] = ()


def source_key(location: str) -> str:
    return sha256(location.encode(errors="backslashreplace")).hexdigest()[:20]


class SourceRequest(Value, frozen=True, kw_only=True):
    """To the catalog service, since a client without credentials cannot reach the records."""

    action: Literal["add", "remove", "look", "list"]
    source: Source | None = None
    # For a list: the last location of the page before.
    after: str = ""


class SourceAnswer(Value, frozen=True, kw_only=True):
    # The name of the source that was meant.
    location: str = ""
    # Before the request: whether it was on the list, and whether it was only waiting to be withdrawn.
    was_listed: bool = False
    was_removed: bool = False
    # A page of all readings; or for one source, the first reading that began after it was last added.
    readings: tuple[Reading, ...] = ()


class Push(Value, frozen=True, kw_only=True):
    """To the active catalog service: a description of some datasets, compressed with zlib, or one dataset to remove."""

    source: str
    packed: bytes = b""
    media_type: str | None = None
    charset: str | None = None
    removed_dataset: str | None = None


class PushResult(Value, frozen=True, kw_only=True):
    # When there is one, nothing was changed.
    refusal: Literal["busy", "unknown-source", "unusable"] | None = None
    error: str | None = None
    # The distributions that the datasets now have, and those of them that the source did not declare before.
    ids: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    withdrawn: int = 0
    were_declared: bool = False
    # The log holds the edit up to here.
    position: int = 0
    warnings: tuple[Notice, ...] = ()
