"""A page on our disk, and how a later reading can tell that it is still the same."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from disthealth_core.messages.fingerprint import http_date

# A page of the source, or what it links to: the first page of another catalogue, or the description of a dataset.
Role = Literal["page", "catalogue", "dataset", "file"]
_GZIP, _GZIP_HEADER_BYTES = b"\x1f\x8b", 10


class Download(NamedTuple):
    path: Path
    base: str
    served: str | None = None
    hint: str | None = None
    charset: str | None = None
    link_context: str | None = None
    next_page: str | None = None
    # The headers that ask for it only if it has changed.
    conditions: tuple[tuple[str, str], ...] = ()
    # Set when the file is the user's own, and not our copy: its `stamp_of` when it was opened.
    stamp: tuple[int, ...] | None = None

    @property
    def place(self) -> str:
        """Where its redirects ended, without the query, which may be signed anew each time."""
        return self.base.partition("?")[0]


class Version(NamedTuple):
    role: Role
    place: str
    conditions: tuple[tuple[str, str], ...]
    digest: bytes


@dataclass
class Snapshot:
    """What one reading was made from. While all of it stays the same, another reading would give the same."""

    # By URL or path.
    pages: dict[str, Version] = field(default_factory=dict)
    contexts: dict[str, bytes | str] = field(default_factory=dict)
    is_private: bool = False
    # All that the reading found, in short. Other bytes often give the same, as when they tell the time of the export.
    result: tuple[object, ...] = ()


def version_of(download: Download, role: Role) -> Version:
    """It reads the whole file."""
    about = (download.place, download.hint, download.charset, download.link_context, download.next_page)
    digest = hashlib.sha256(repr(about).encode(errors="replace"))
    with download.path.open("rb") as file:
        # A server that packs the same bytes again writes another time into the header.
        file.seek(_GZIP_HEADER_BYTES if file.read(len(_GZIP)) == _GZIP else 0)
        hashlib.file_digest(file, lambda: digest)
    return Version(role, download.place, download.conditions, digest.digest())


def stamp_of(path: Path) -> tuple[int, ...]:
    about = path.stat()
    return about.st_ino, about.st_size, about.st_ctime_ns


def conditions_in(headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """A date of the last minute is not used: the page may change again within its second, or be made on request."""
    modified, sent = http_date(headers.get("last-modified")), http_date(headers.get("date"))
    if modified and sent and sent - modified < timedelta(minutes=1) and "etag" not in headers:
        return ()
    name, value = ("If-None-Match", "etag") if "etag" in headers else ("If-Modified-Since", "last-modified")
    return ((name, headers[value]),) if headers.get(value, "").isascii() and headers.get(value) else ()
