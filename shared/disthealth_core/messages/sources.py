"""Where a catalogue is read from, and how the last reading went."""

from hashlib import sha256
from typing import Literal

from disthealth.documents import Notice, Time
from disthealth.rule import Value
from disthealth_core.secrets import split_secrets
from disthealth_core.urls import split_login

STANDARD_INPUT = "-"


class Source(Value, frozen=True, kw_only=True):
    # A URL without its login and keys, an absolute path, or "-". It names the source in the log.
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
        return cls(location=location, login=login, keyed_url=keyed_url if secrets else None, is_endpoint=is_endpoint)

    @property
    def key(self) -> str:
        return source_key(self.location)

    @property
    def is_url(self) -> bool:
        return self.location.startswith(("http://", "https://"))

    @property
    def shows_its_key(self) -> bool:
        return self.is_url and bool(split_secrets(self.location)[1])


class Doubt(Value, frozen=True, kw_only=True, omit_defaults=False):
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
    in_doubt: Doubt | None = None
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
    # Before the request: whether it was on the list, and whether it was only waiting to be withdrawn.
    was_listed: bool = False
    was_removed: bool = False
    # A page of all readings; or for one source, the first reading that began after it was last added.
    readings: tuple[Reading, ...] = ()
