"""Where a catalogue is read from, and how the last reading went."""

from hashlib import sha256

from disthealth.documents import Time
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
        return sha256(self.location.encode(errors="backslashreplace")).hexdigest()[:20]

    @property
    def is_url(self) -> bool:
        return self.location.startswith(("http://", "https://"))


class Reading(Value, frozen=True, kw_only=True, omit_defaults=False):
    """A source that fails keeps what it last declared."""

    location: str
    # Which adding of the source this reading followed. Comparing times would mean comparing machines' clocks.
    added_at: Time | None = None
    read_at: Time | None = None
    distributions: int = 0
    error: str | None = None
    failing_since: Time | None = None
