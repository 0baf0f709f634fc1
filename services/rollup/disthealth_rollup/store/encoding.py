"""Values as the database holds them."""

from datetime import UTC, datetime, timedelta
from typing import TypeVar
from zlib import crc32

import msgspec

from disthealth_core.caches import DamagedError
from disthealth_core.messages.events import DECODING_ERRORS, encode
from disthealth_rollup.fold.record import Record

T = TypeVar("T")
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
RECORD = msgspec.json.Decoder(Record)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def with_checksum(value: object) -> tuple[str, int]:
    """SQLite does not notice a changed byte inside a value, and the fold would publish changes that follow from it."""
    json = encode(value)
    return json.decode(), crc32(json)


def checked(json: str, checksum: int, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        if isinstance(json, str) and crc32(data := json.encode()) == checksum:
            return decoder.decode(data)
    except DECODING_ERRORS as error:
        raise DamagedError(str(error)) from error
    raise DamagedError("a checksum is wrong")


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def time_at(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND
