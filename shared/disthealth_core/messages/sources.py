"""Where a catalogue is read from, and how the last reading went."""

from hashlib import sha256

from disthealth.documents import Notice, Time
from disthealth.rule import Value
from disthealth_core.urls import split_login

STANDARD_INPUT = "-"


class Source(Value, frozen=True, kw_only=True):
    # A URL without its login, an absolute path, or "-". It names the source in the log.
    location: str
    login: str | None = None
    # A SPARQL endpoint to query, rather than a document to fetch.
    is_endpoint: bool = False
    added_at: Time | None = None
    # Stays until the catalog service has withdrawn what the source declared.
    removed: bool = False

    @classmethod
    def at_url(cls, url: str, *, is_endpoint: bool = False) -> "Source":
        location, login = split_login(url)
        return cls(location=location, login=login, is_endpoint=is_endpoint)

    @property
    def key(self) -> str:
        return source_key(self.location)

    @property
    def is_url(self) -> bool:
        return self.location.startswith(("http://", "https://"))


class Doubt(Value, frozen=True, kw_only=True, omit_defaults=False):
    """The source has shrunk so much that we wait for further readings before we withdraw anything."""

    since: Time
    # How many of the distributions in the log the last reading lacked.
    missing: int
    # How many readings in a row have lacked the same ones, and how many it takes.
    readings: int
    readings_needed: int
    # Of the ids of the missing distributions, to tell whether the next reading agrees.
    digest: str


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
