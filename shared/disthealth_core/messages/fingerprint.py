"""Which version of a file this is. The probe and the deep parse must give the same answer."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from hashlib import sha256

from disthealth.rule import Value
from disthealth_core.messages.declarations import Declaration
from disthealth_core.secrets import MASK, secrets_in
from disthealth_core.text import tidy

# A Last-Modified this close to the response's Date is the time of the request, not of the file.
_JUST_NOW_S = 5
# A shorter one would be found in an ETag by chance.
_SHORTEST_KEY = 5


class Version(Value, frozen=True, kw_only=True):
    """What a response and its declaration say about the file, short of reading it."""

    date: datetime | None = None
    size: int | None = None
    etag: str | None = None
    # The server's own date, when it is believable.
    last_modified: datetime | None = None

    def fingerprint(self, digest: str | None = None) -> str | None:
        """`date|size`, with the ETag or else the digest when one of the two is missing; None without either."""
        known = f"{_spelt(self.date) if self.date else ''}|{'' if self.size is None else self.size}"
        if self.date and self.size is not None:
            return known
        if self.etag:
            return f"{known}|etag:{self.etag}"
        return digest and f"{known}|sha256:{digest}"


def version_of(declaration: Declaration, headers: Mapping[str, str]) -> Version:
    """Header names are lower case."""
    served, now = http_date(headers.get("last-modified")), http_date(headers.get("date"))
    if served and now and abs((now - served).total_seconds()) <= _JUST_NOW_S:
        served = None
    date = max(filter(None, (served, declaration.modified)), default=None)
    length, etag = content_length(headers), headers.get("etag")
    # Some servers make their ETag of the request's query.
    for secret in secrets_in(declaration.url) if etag and "?" in declaration.url else ():
        etag = etag and (etag.replace(secret, MASK) if len(secret) >= _SHORTEST_KEY else etag)
    return Version(
        date=date and date.astimezone(UTC),
        size=declaration.size if length is None else length,
        etag=tidy(etag, 200) if etag else None,
        last_modified=served,
    )


def date_in(fingerprint: str | None) -> datetime | None:
    try:
        date = datetime.fromisoformat(_date_and_size(fingerprint)[0])
    except ValueError:
        return None
    return date if date.tzinfo else None


def size_in(fingerprint: str | None) -> int | None:
    _, size = _date_and_size(fingerprint)
    return int(size) if size.isdecimal() else None


def needs_bytes(fingerprint: str | None) -> bool:
    """The headers were not enough for it."""
    return fingerprint is None or "|sha256:" in fingerprint


def lde_form(fingerprint: str | None) -> str | None:
    """The date and size alone, which is all that lde's fingerprint holds. It has none when both are missing."""
    date, size = _date_and_size(fingerprint)
    return f"{date}|{size}" if date or size else None


def _date_and_size(fingerprint: str | None) -> tuple[str, str]:
    date, _, rest = (fingerprint or "").partition("|")
    return date, rest.partition("|")[0]


@lru_cache(maxsize=256)
def _spelt(date: datetime) -> str:
    return date.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def digest_of(decoded_start: bytes) -> str:
    return sha256(decoded_start).hexdigest()[:32]


def content_length(headers: Mapping[str, str]) -> int | None:
    length = headers.get("content-length", "")
    return int(length) if length.isascii() and length.isdigit() and len(length) < 19 else None


@lru_cache(maxsize=256)
def http_date(text: str | None) -> datetime | None:
    try:
        date = parsedate_to_datetime(text or "")
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
