"""Pages that fit in one message, and the cursors between them."""

import binascii
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Raw

from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_core.messages.queries import BadQueryError, Page

T = TypeVar("T")
# A message is at most 1 MiB.
PAGE_BYTES = 900_000
# What SQLite can bind.
Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


def page_of(
    rows: Sequence[T], limit: int, item: Callable[[T], bytes], place: Callable[[T], object], total: int | None
) -> Page[Raw]:
    """`rows` has one more than `limit` if there is more. A cursor holds a row's `place`, which every replica shares."""
    items: list[Raw] = []
    size = 0
    for row in rows[:limit]:
        json = item(row)
        size += len(json)
        if items and size > PAGE_BYTES:
            break
        items.append(Raw(json))
    cursor = None
    if len(items) < len(rows):
        cursor = urlsafe_b64encode(encode(place(rows[len(items) - 1]))).decode().rstrip("=")
    return Page(items=items, next=cursor, total=total)


def place_in(cursor: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=shape)
    except (binascii.Error, ValueError, *DECODING_ERRORS):
        raise BadQueryError("The cursor is not one that a page of this list gave.") from None
