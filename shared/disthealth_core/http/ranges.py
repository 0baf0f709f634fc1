"""Asking for a part of a file, and making sure that it is a part of the same file. Header names are lower case."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from disthealth_core.http.answer import Answer
from disthealth_core.messages.fingerprint import content_length, http_date

_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18})")


class Part(NamedTuple):
    first: int
    last: int
    # Of the whole file.
    size: int


def takes_ranges(headers: Mapping[str, str]) -> bool:
    """Many servers that do so never say it. The offsets of a body that is compressed on the way are not the file's."""
    is_encoded = headers.get("content-encoding", "identity").strip().lower() != "identity"
    return not is_encoded and headers.get("accept-ranges", "").strip().lower() != "none"


def may_give_ranges(headers: Mapping[str, str]) -> bool:
    """A file without a length, a date or an ETag is made on request, and its server would make it all over again."""
    is_stored = any(name in headers for name in ("accept-ranges", "content-length", "last-modified", "etag"))
    return is_stored and takes_ranges(headers)


def validator_of(headers: Mapping[str, str]) -> str | None:
    """For If-Range, which takes only strong validators (RFC 9110, 13.1.5)."""
    if not takes_ranges(headers):
        return None
    if (etag := headers.get("etag")) and not etag.startswith("W/"):
        return etag if etag.isascii() and etag.isprintable() else None
    modified, now = http_date(headers.get("last-modified")), http_date(headers.get("date"))
    # A file can change twice within the second that its date names.
    is_settled = modified and (now is None or (now - modified).total_seconds() > 1)
    return headers["last-modified"] if is_settled and headers["last-modified"].isascii() else None


def part_in(answer: Answer, whole: Mapping[str, str]) -> Part | None:
    """The part that the answer holds, if that is a part of the file which came with the headers `whole`."""
    found = _CONTENT_RANGE.fullmatch(answer.headers.get("content-range", "").strip())
    if answer.status != 206 or not found or not takes_ranges(answer.headers):
        return None
    part = Part(*map(int, found.groups()))
    # Some servers honour Range and ignore If-Range.
    names = (name for name in ("etag", "last-modified") if name in whole and name in answer.headers)
    is_same = all(answer.headers[name] == whole[name] for name in names)
    return part if is_same and content_length(whole) in (None, part.size) else None


def continues(answer: Answer, whole: Mapping[str, str], offset: int) -> bool:
    part = part_in(answer, whole)
    return part is not None and (part.first, part.last) == (offset, part.size - 1)
