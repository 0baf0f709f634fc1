"""The digest of all the data in a file, which tells an update from a new export of the same data."""

import re
from collections.abc import Callable

from xxhash import xxh3_128, xxh3_128_digest

from disthealth_core.content.chunks import Chunks, peek
from disthealth_core.content.signatures import START_BYTES

# Ten times as fast as SHA-256. Only a file's own publisher could gain from a collision, by hiding an update.
Hash = xxh3_128
# More parts than this are taken together in the order in which they come.
_SORTED_PARTS = 10_000
_LEADING_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:#[^\r\n]*+[\r\n]++)*+")
_TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}")


class DataDigest:
    """Takes the members of an archive in the order of their names. The names are left out, as they may hold a date."""

    def __init__(self) -> None:
        self._parts: list[tuple[str, bytes]] = []

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, name: str | None, digest: bytes) -> None:
        if len(self._parts) == _SORTED_PARTS:
            self._parts = [("", self.digest())]
        self._parts.append((name or "", digest))

    def digest(self) -> bytes:
        return xxh3_128_digest(b"".join(digest for _, digest in sorted(self._parts)))


def hashed(chunks: Chunks, into: Hash, without_timestamp: Callable[[bytes], bytes] = bytes) -> Chunks:
    _, chunks = peek(chunks, START_BYTES)
    for number, chunk in enumerate(chunks):
        into.update(chunk if number else without_timestamp(chunk[:START_BYTES]) + chunk[START_BYTES:])
        yield chunk


def without_dated_comments(start: bytes) -> bytes:
    """Such as "# Exported on 2026-03-01", above a table or a dump."""
    end = found.end() if (found := _LEADING_COMMENTS.match(start)) else 0
    return b"".join(line for line in start[:end].splitlines(True) if not _TIMESTAMP.search(line)) + start[end:]
